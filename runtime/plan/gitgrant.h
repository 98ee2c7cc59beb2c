/* The workspace's own repository, which may lie outside it. */
#pragma once

#include "runtime/plan/view.h"

/* Returns its git directory, or NULL. That of a linked worktree or a submodule is mounted too. */
const char *git_grant(struct view *view);

/* The directory that holds the objects, config and hooks. Never taken from a `commondir` file. */
const char *git_common_dir(struct view *view, const char *gitdir);

/* Notes the option that would bring in what git needs. `enclosing` is a work tree above it. */
void git_hint(struct view *view, const char *gitdir, const char *enclosing);
