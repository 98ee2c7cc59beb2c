/* Paths that someone hostile may have had a hand in. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <sys/stat.h>

#include "base/buffer.h"

/*
 * What is left of a clean absolute path below a directory: "" for the directory itself, otherwise
 * text that starts with a slash. NULL if it lies elsewhere.
 */
const char *path_below(const char *path, const char *dir);

/* Removes ".", ".." and extra slashes from an absolute path, as text. */
void path_clean(char *path);

/* With the current directory in front if it is relative, for the caller to free. */
char *path_absolute(const char *path);

/* Opens a path only if no part of it is a link. With O_PATH | O_NOFOLLOW the last part may be. */
int path_open_direct(int dir, const char *path, int flags);

struct resolved {
	char path[PATH_MAX]; /* clean, and free of links */
	struct stat status;  /* zeroed if nothing is there */
	struct buffer links; /* where each link that was followed lies */
};

/* Follows an absolute path, which need not exist, and tells which links led the way. */
int path_resolve(const char *path, struct resolved *out);

static inline void resolved_free(struct resolved *resolved)
{
	buffer_free(&resolved->links);
}

#define auto_resolved CLEANUP(resolved_free) struct resolved

#define HELPERS "libexec/sbx"

/* Where sbx is installed: the directory above the `bin` or `libexec` that holds this program. */
int path_of_prefix(char prefix[PATH_MAX], struct sbx_error *err);
int path_of_helper(const char *name, char path[PATH_MAX], struct sbx_error *err);
