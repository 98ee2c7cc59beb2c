/* The listeners that the gateway serves. */
#pragma once

#include "runtime/supervisor/sandbox.h"

/* Takes those of INIT_HOST_PORT or INIT_NETWORK. */
int ports_take(struct sandbox *sandbox, struct message *message, struct sbx_error *err);
bool ports_lead_to_host(const struct sandbox *sandbox, uint16_t number);
void ports_drop_unlisted(struct sandbox *sandbox); /* of those that do */
int ports_publish(struct sandbox *sandbox, struct sbx_error *err);
bool ports_have_traffic(const struct sandbox *sandbox);
void ports_hand_over(struct sandbox *sandbox);
void ports_close(struct sandbox *sandbox);
