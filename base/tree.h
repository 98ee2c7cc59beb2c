/* Removes trees that may be hostile. No symlink is followed. All set errno. */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

enum { TREE_MAX_DEPTH = 512 };

/* Removes a tree of any modes and depth, if it exists. Nothing may be writing to it. */
int tree_remove(int parent, const char *name);

/* Makes a directory and its parents. */
int tree_make_dirs(const char *path, mode_t mode);
