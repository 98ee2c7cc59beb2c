/* Requests about a sandbox as a whole, and its record and clocks. */
#pragma once

#include "runtime/server/server.h"

request_handler manage_hello, manage_policy, manage_update, manage_pause, manage_kill;

/* Gives a persistent sandbox its labels and its clocks. */
int manage_begin(struct server *server, const struct buffer *labels, struct sbx_error *err);

/* Shows its record to clients, and listens for them. With NULL, a failure is only noted. */
int manage_publish(struct server *server, struct sbx_error *err);
void manage_note_activity(struct server *server);
