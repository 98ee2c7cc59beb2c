/* Writes single paths into a tree of a sandbox's directory in the store. All set errno. */
#pragma once

#include <sys/stat.h>

#include "base/buffer.h"

struct layer {
	int dir;          /* the sandbox's */
	const char *name; /* STORE_CHANGES or STORE_BASES */
	const char *host; /* the directory that it lies over, whose modes new directories take */
};

/* Opens the directory that holds a path, and makes what is missing. Paths start with a slash. */
int layer_open_parent(struct layer layer, const char *path);

/* Replaces a path with a file, a symlink or a directory. A zeroed status marks it as deleted. */
int layer_put(struct layer layer, const char *path, const struct stat *status, struct buffer bytes);

/* Removes a path, and the directories above it that are then empty. */
int layer_remove(struct layer layer, const char *path);
