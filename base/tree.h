/* Whole trees that someone hostile has written. No link in them is followed. All set errno. */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

enum {
	TREE_MAX_DEPTH = 512
};

/* Whatever its modes and depth. Nothing may be writing to it. One that is not there is fine. */
int tree_remove(int parent, const char *name);

/* With modes, times, owners, hard links, and the marks of an overlay's upper layer. */
int tree_copy(int from_parent, const char *from, int to_parent, const char *to);

int tree_copy_contents(int from, int to, const struct stat *status);

/* Makes a directory and its parents. */
int tree_make_dirs(const char *path, mode_t mode);
