/* Paths that may be hostile. */
#pragma once

#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

#include "base/buffer.h"
#include "base/text.h"

/*
 * What is left of a clean absolute path below a directory: "" for the directory itself, otherwise
 * text that starts with a slash. NULL if it lies elsewhere.
 */
const char *path_below(const char *path, const char *dir);

/* Whether it lies in one of a list of directories, or is one. */
bool path_in_any(const struct buffer *dirs, const char *path);

/* Adds those of some paths that lie beneath a directory to a list, as paths from there. */
void path_list_within(const struct buffer *paths, const char *dir, struct buffer *within);

/* What follows the last slash, or all of a path that has none. */
const char *path_name(const char *path);

/* Removes ".", ".." and extra slashes from an absolute path, as text. */
void path_clean(char *path);

/* With the current directory in front if it is relative, for the caller to free. */
char *path_absolute(const char *path);

/* Opens a path only if it has no symlink. With O_PATH | O_NOFOLLOW, its last part may be one. */
int path_open_direct(int dir, const char *path, int flags);

/* The target of a symlink, in `target`; or NULL. */
char *path_read_symlink(int dir, const char *path, char target[PATH_MAX]);

#define KEPT_MARK ".sbx-"

/* Renames an absolute path that has no symlink to NAME.sbx-…, which it gives in `aside`. */
int path_set_aside(const char *path, struct short_text *aside);

struct resolved {
	char path[PATH_MAX];    /* clean, and free of symlinks */
	struct stat status;     /* zeroed if nothing is there */
	struct buffer symlinks; /* where each symlink that was followed lies */
};

/* Follows an absolute path, which need not exist, and tells which symlinks led the way. */
int path_resolve(const char *path, struct resolved *out);

static inline void resolved_free(struct resolved *resolved)
{
	buffer_free(&resolved->symlinks);
}

#define auto_resolved CLEANUP(resolved_free) struct resolved

/* A path in an XDG base directory, or in the `usual` one below `home`. False with neither. */
bool path_in_xdg(char path[PATH_MAX], const char *variable, const char *home, const char *usual,
		 const char *name);

#define HELPERS "libexec/sbx"

/* Where sbx is installed: the directory above the `bin` or `libexec` that holds this program. */
int path_of_prefix(char prefix[PATH_MAX], struct sbx_error *err);
int path_of_helper(const char *name, char path[PATH_MAX], struct sbx_error *err);
