/* Repositories that have no mirror, because they were made after the sandbox started. */
#pragma once

#include "runtime/guard/guard.h"

/*
 * While the guard is active, takes out of a git directory all that git might run and that was not
 * there before. At other times, notes what is there. Adds its submodules' work trees to a list.
 */
void survey_gitdir(struct guard *guard, const char *gitdir, const char *worktree,
		   struct buffer *submodules);
