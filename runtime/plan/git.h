/* The workspace's git repository. */
#pragma once

#include "runtime/plan/view.h"

/* Returns the git directory, or NULL. That of a linked worktree is mounted too. */
const char *git_grant(struct view *view);

/* Overmounts what the host's git would run. */
void git_protect(struct view *view, const char *gitdir);

/* A ~/.gitconfig with the caller's name and address, or NULL. */
const char *git_identity(struct view *view, const char *gitdir);
