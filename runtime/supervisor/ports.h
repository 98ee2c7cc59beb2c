/* The listeners that the gateway serves. */
#pragma once

#include "runtime/supervisor/sandbox.h"

int ports_add(struct sandbox *sandbox, struct gateway_listener listener, int *socket,
	      struct sbx_error *err);
int ports_publish(struct sandbox *sandbox, struct sbx_error *err);
bool ports_have_traffic(const struct sandbox *sandbox);
void ports_hand_over(struct sandbox *sandbox);
void ports_close(struct sandbox *sandbox);
