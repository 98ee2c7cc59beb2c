/* The git repositories that a sandbox sees. */
#pragma once

#include "runtime/plan/view.h"

/*
 * Puts a mirror over each git directory that could be written, hides the credentials of the rest,
 * and has what their settings name reviewed. It follows filesystem.protect and filesystem.hide.
 * `gitdir` is the workspace's, or NULL.
 */
void git_protect(struct view *view, const char *gitdir);
