/* Moves a connection's bytes. */
#pragma once

#include "netfilter/gateway/connection.h"

void pump(struct connection *connection);
void pump_end_cleanly(const struct endpoint *side); /* closing it will no longer reset it */
bool pump_is_uploading(const struct connection *connection);
