/* A tunnel through an upstream proxy. */
#pragma once

#include "netfilter/gateway/connection.h"

bool tunnel_ask(const struct proxy *proxy, const struct connection *connection, int fd);
int tunnel_hear(int fd, char *problem, size_t room); /* 1 once it is open, 0 for not yet, or -1 */
