/* The whole list of mounts. */
#pragma once

#include "runtime/plan/plan.h"

int plan_layout(struct plan *plan, struct sbx_error *err);
