/* The sandbox's name server. */
#pragma once

#include "netfilter/gateway/connection.h"

void answer_datagram(struct gateway *gateway, int socket);
bool answer_stream(struct connection *connection);       /* false when it is to be closed */
void answer_forget(const struct connection *connection); /* as it closes */
