/* The sandbox's home directory, and what lasts in it. */
#pragma once

#include "runtime/plan/view.h"

/* Before the overmounts. */
int home_add(struct view *view, const char *gitdir, struct sbx_error *err);

/* After them, since they hide the store: the home that lasts, and the layers to write to. */
void home_finish(struct view *view);
