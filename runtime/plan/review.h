/* Paths that the host runs without anybody reading them. */
#pragma once

#include "runtime/plan/view.h"

enum review_kind {
	REVIEW_ORDINARY,
	REVIEW_WITHHELD, /* `apply` takes its changes only if it is named */
};

/* Has a host path's changes kept aside, and those of all that its symlinks lead to. */
void review_add(struct view *view, const char *path, enum review_kind kind);

/* The same for what the symlinks in a directory lead to, but not for the directory. */
void review_add_targets(struct view *view, const char *dir);

/* filesystem.review, with its defaults. */
void review_add_listed(struct view *view);

/* Keeps sbx's own programs from being shadowed in a writable directory on the caller's PATH. */
void review_search_path(struct view *view);
