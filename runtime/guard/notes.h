/* What the user should know of, though nothing is refused. */
#pragma once

#include "runtime/guard/guard.h"

/* Tells of new programs on the caller's PATH; or, while the guard is not active, notes the old. */
void notes_check_search_path(struct guard *guard);

/* Tells of commits that would have been signed outside. */
void notes_check_commits(struct guard *guard);
