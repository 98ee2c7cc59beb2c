/* Allows the hosts that the caller's package tools use. */
#pragma once

#include "runtime/plan/plan.h"

/* Adds them to the policy of a plan that has been made. A dry run adds only those that are known.
 */
int registries_allow(struct plan *plan, struct sbx_error *err);

/* Adds a HOST:PORT to a policy. One on the host's loopback becomes a host port. */
int registries_allow_host(struct sbx_policy *policy, const char *host, struct sbx_error *err);
