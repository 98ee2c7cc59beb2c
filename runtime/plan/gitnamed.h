/* The files that git's settings name, and that the host's git would therefore read or run. */
#pragma once

#include "runtime/plan/gitconfig.h"

struct git_named {
	struct git_reader reader;
	struct buffer hooks, programs; /* as they are written: most start at a work tree */
	const char *worktree;          /* core.worktree */
	const char *ignored;           /* core.excludesFile */
	bool is_callers;
};

/* Both also have the files that they read reviewed, and their credentials hidden. */
struct git_named gitnamed_of_caller(struct view *view);
struct git_named gitnamed_of_repository(struct view *view, const char *gitdir, const char *common);

/* Has them reviewed, as git would find them from this work tree. */
void gitnamed_review(const struct git_named *named, const char *worktree);
void gitnamed_free(struct git_named *named);

#define auto_git_named CLEANUP(gitnamed_free) struct git_named
