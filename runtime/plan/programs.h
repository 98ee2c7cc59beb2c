/* Which programs may run. */
#pragma once

#include "runtime/plan/view.h"

int plan_programs(struct view *view, struct sbx_error *err);
