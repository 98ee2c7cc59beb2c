/* What git knows of the workspace, through libgit2, which runs none of a repository's programs. */
#pragma once

#include "store/changes/changes.h"

/* A file as it was staged when the sandbox began. Its mode is 0 if it was not, or that is not
 * known. */
struct buffer history_read(struct changes *changes, const char *path, mode_t *mode);

/*
 * The outermost directory at or above a change that is a git directory, or that the host's own
 * rules ignore and that has nothing tracked in it; or NULL.
 */
const char *history_find_fold(struct changes *changes, const struct change *change);

/* Withholds the hooks that the host has now, which it may have set up since the sandbox began. */
void history_withhold_hooks(struct changes *changes);

/* Merges text as git does. After a conflict the result has no data. */
struct buffer history_merge(struct changes *changes, struct buffer base, struct buffer ours,
			    struct buffer theirs);
void history_close(struct changes *changes);
