/* Accepts clients, and hands each of their requests to its handler. */
#pragma once

#include "runtime/server/server.h"

int requests_add_client(struct server *server, int fd, struct sbx_error *err);
watch_handler requests_accept;

/* Call after each event. If work has ended, retries waiting requests and resets the idle clock. */
void requests_resume(struct server *server);
void requests_close(struct server *server);
