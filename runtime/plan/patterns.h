/* The paths that a policy hides, by name or by pattern. */
#pragma once

#include "runtime/plan/view.h"

int patterns_hide(struct view *view, const char *gitdir, struct sbx_error *err);
