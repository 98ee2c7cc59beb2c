/* Gives a running sandbox what its policy has gained. */
#pragma once

#include "runtime/supervisor/sandbox.h"

/* A network, if it began with none, and the listeners for new host ports. */
int widen_network(struct sandbox *sandbox, struct sbx_error *err);

/* The paths that the old policy did not grant. */
int widen_paths(struct sandbox *sandbox, const struct sbx_policy *old, struct sbx_error *err);
