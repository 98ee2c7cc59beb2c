/* What each file in a git directory is for, after gitrepository-layout(5) and git's source. */
#pragma once

#include <limits.h>

#include "base/buffer.h"

enum git_part {
	/* These reach the host only through review. */
	PART_UNKNOWN,
	PART_PROGRAM, /* git would run it, or be led elsewhere by it */
	/* These are not mirrored. */
	PART_IGNORED, /* locks, temporary files and samples */
	PART_OBJECTS, /* directories that are shared with the sandbox as they are */
	PART_BETWEEN, /* a directory on the way to a submodule's or a worktree's git directory */
	/* These cross, once they have been checked. */
	PART_STATE,
	PART_SCRATCH, /* the next command overwrites it, so losing one is no loss */
	PART_LOG,
	PART_REF,
	PART_PACKED_REFS,
	PART_INDEX,
	PART_CONFIG,
	PART_WORKTREE_PATH, /* `gitdir`, which names a linked worktree */
};

struct git_rule {
	const char *dir, *names; /* patterns for text_matches, of what follows `dir` */
	enum git_part part;
	bool per_worktree;
	/* Whether a file may cross. It may first take out what may not. */
	bool (*check)(struct buffer *text);
};

enum git_unit { UNIT_TOP, UNIT_MODULE, UNIT_WORKTREE };

/* A path in a git directory. That of a directory ends with a slash. */
struct git_path {
	const struct git_rule *rule;
	enum git_unit unit; /* the innermost git directory that holds it */
	size_t unit_length; /* of that one's path, with its slash */
};

/*
 * A submodule's name may hold slashes, so its git directory is known only by its HEAD. That is
 * looked for in `real`; and where that has nothing, in `other` unless it is -1.
 */
struct git_path gitdir_classify(const char *path, int real, int other);

/* Whether a path is worth looking at. Of objects, only directories where git writes known names
 * are. */
bool gitdir_is_tracked(const char *path, struct git_path where);

/* Whether sbx has given a file this name, as it set it aside. */
bool gitdir_is_set_aside(const char *name);

/* Whether git would take a directory for a git directory, or could once its modes are mended. */
bool gitdir_is_one(int parent, const char *path);

/* Follows a one-line file, such as a worktree's .git, as text. False if there is no such file. */
bool gitdir_read_pointer(const char *file, const char *prefix, char target[PATH_MAX]);

/* Whether the .git file of a work tree leads to this git directory. */
bool gitdir_is_named_by(const char *gitdir, const char *worktree);

/* Appends a reflog with the lines of ours, and then those that only theirs has. */
void gitdir_merge_log(struct buffer ours, struct buffer theirs, struct buffer *out);

/* Whether a path, as in an index, stays in the work tree and out of every .git. */
bool gitdir_is_tree_path(const char *path);
