/* A tunnel through an upstream proxy. */
#pragma once

#include "netfilter/gateway/connection.h"

struct tunnel {
	const struct proxy *proxy;
	const struct connection *connection;
	int fd;
	enum { SOCKS_GREETED, SOCKS_LOGGING_IN, SOCKS_CONNECTING } step;
	unsigned status; /* of an HTTP proxy's refusal */
	char problem[64];
};

bool tunnel_ask(struct tunnel *tunnel);
int tunnel_hear(struct tunnel *tunnel); /* 1 once it is open, 0 for not yet, or -1 */

/* Appends the field that logs in to an HTTP proxy, if it has credentials. */
void tunnel_add_login(const struct proxy *proxy, struct buffer *head);
