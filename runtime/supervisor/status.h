/* What a sandbox can read of its own policy and denials, and what `watch` shows. */
#pragma once

#include "runtime/supervisor/sandbox.h"

void status_write(struct sandbox *sandbox);
void status_note_denial(struct sandbox *sandbox, const struct denial *denial);

/* Makes an event of some fields, which it takes. */
json_t *status_event(const struct sandbox *sandbox, const char *event, json_t *fields);

/* Takes an event, and returns whether anyone is watching. */
bool status_tell(struct sandbox *sandbox, json_t *event);

/* With no network, only a counter shows an attempt. Returns whether to look again later. */
bool status_check_network(struct sandbox *sandbox);
