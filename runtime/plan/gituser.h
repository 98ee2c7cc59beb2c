/* The caller's own git settings. */
#pragma once

#include "runtime/plan/view.h"

/*
 * Puts the harmless ones in the private home directory, with the ignore and attributes files that
 * they name. `gitdir` is the workspace's, or NULL.
 */
void gituser_show(struct view *view, const char *gitdir, const char *home);
