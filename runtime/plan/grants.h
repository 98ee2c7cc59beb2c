/* The host's paths that a policy grants. The workspace is the first mount in the list. */
#pragma once

#include "runtime/plan/view.h"

int grant_workspace(struct view *view, struct sbx_error *err);
int grant_list(struct view *view, enum key key, struct sbx_error *err);
