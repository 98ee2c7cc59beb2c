/* Which limits can be enforced here, and how. */
#pragma once

#include "runtime/plan/plan.h"

int plan_limits(struct plan *plan, struct sbx_error *err);

/* Goes on without these controls where the policy permits that. The error says why it must. */
int plan_do_without(struct plan *plan, unsigned controls, struct sbx_error *err);
