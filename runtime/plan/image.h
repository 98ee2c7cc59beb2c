/* A sandbox whose root is an image. */
#pragma once

#include "runtime/plan/view.h"

int image_plan_account(struct plan *plan, struct sbx_error *err);
void image_add_root(struct view *view);
