/*
 * The base of a change is what the host had there before. With it, the sandbox's change can be told
 * from a later one of the host's, and merged with that.
 */
#pragma once

#include "store/layer.h"
#include "store/registry.h"

/* One of git's indexes, held open since the sandbox began. */
struct held_index {
	const char *path; /* "/" and its path in the workspace */
	int fd;
};

/*
 * Keeps each base that is not kept yet, and that the host has left alone so far. It runs in the
 * supervisor, and what it cannot keep only costs a merge. `indexes` is an array of held_index.
 */
void bases_capture(const struct registry_entry *entry, const struct buffer *indexes);

/*
 * Keeps what a path in `top` is now as its base: a copy of text or of a symlink, a whiteout for
 * nothing, and for anything else a FIFO, which says that it is not known.
 */
void bases_keep(struct layer bases, int top, const char *path);

/* As that, unless it has a base; but if the host may have changed it, says that it is not known. */
void bases_keep_unchanged(const struct record *record, struct layer bases, int top,
			  const char *path);

/* On a directory among the bases, this says that its mode is not known. */
#define BASE_MODE_UNKNOWN S_ISUID

/* Whether a ctime or an mtime is from after the sandbox began. */
bool bases_is_recent(const struct record *record, struct timespec time);

/* Whether a directory at the workspace's top is the one that was there then. */
bool bases_know_dir(const struct record *record, const char *path, const struct stat *status);

/* Where a file system counts whole seconds, the latest time that it may mean. */
static inline json_int_t time_in_ns(struct timespec time)
{
	return NANOSECONDS(time) + (time.tv_nsec ? 0 : 999999999);
}
