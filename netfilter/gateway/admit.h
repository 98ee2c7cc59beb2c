/* Lets connections in. */
#pragma once

#include "netfilter/gateway/gateway.h"

struct listener {
	LIST_ENTRY(listener) siblings;
	struct gateway *gateway;
	struct gateway_listener what;
	struct event event;
};

/* False when none was waiting. */
bool admit_next(struct listener *listener);

struct connection;

/* Dials or refuses one that is new, or that has been held. */
void admit_decide(struct connection *connection, bool allowed);
