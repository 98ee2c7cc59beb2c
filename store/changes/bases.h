/*
 * The base of a change is what the host had there before. With it, the sandbox's change can be told
 * from a later one of the host's, and merged with that.
 */
#pragma once

#include "store/layer.h"
#include "store/registry.h"

/*
 * Keeps each base that is not kept yet, and that the host has left alone so far. It runs in the
 * supervisor, and what it cannot keep only costs a merge. `index` is git's from the start, or -1.
 */
void bases_capture(const struct registry_entry *entry, int index);

/* Keeps an open file as a path's base: a copy of text, and for anything else only a mark. */
void bases_keep(struct layer bases, const char *path, int file);

/* Whether a ctime or an mtime is from after the sandbox began. */
bool bases_is_recent(const struct record *record, struct timespec time);

/* Whether a directory at the workspace's top is the one that was there then. */
bool bases_know_dir(const struct record *record, const char *path, const struct stat *status);

/* Where a file system counts whole seconds, the latest time that it may mean. */
static inline json_int_t time_in_ns(struct timespec time)
{
	return NANOSECONDS(time) + (time.tv_nsec ? 0 : 999999999);
}
