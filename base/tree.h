/* Removes and copies trees that may be hostile. No symlink is followed. All set errno. */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

enum { TREE_MAX_DEPTH = 512 };

/* Removes a tree of any modes and depth, if it exists. Nothing may be writing to it. */
int tree_remove(int parent, const char *name);

/* Copies modes, times, owners, hard links, and the attributes of an overlay's upper layer. */
int tree_copy(int from_parent, const char *from, int to_parent, const char *to);

int tree_copy_contents(int from, int to, const struct stat *status);

/* Makes a directory and its parents. */
int tree_make_dirs(const char *path, mode_t mode);
