/* The directories in which the host's git looks for a repository. */
#pragma once

#include "runtime/guard/guard.h"

/*
 * Sees to it that each leads to a mirror, or to a repository that has been surveyed. The host's git
 * enters the children of a grant only when the user does, so those need not be in every sweep.
 */
void entrances_check(struct guard *guard, bool with_children);

/* For one that is about to become a submodule. Its path ends with a slash. */
void entrances_check_submodule(struct guard *guard, const char *dir);
