/* Reaches the other end of a connection. */
#pragma once

#include "netfilter/gateway/connection.h"

#define DIAL_NOT_REFUSED REFUSAL_KINDS

/* Gets the socket; or -1, and why the dial was refused or failed. Must call dial_cancel. */
typedef void dial_handler(struct connection *connection, int fd, enum refusal why,
			  const char *detail);

void dial_start(struct connection *connection, dial_handler *done);
void dial_cancel(struct connection *connection);
