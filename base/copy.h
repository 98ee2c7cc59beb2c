/*
 * All copying of trees. A reader walks a tree and hands each item to a writer, directly or through
 * a channel. Times, modes, hard links, holes, FIFOs and user attributes are kept. The tree, the
 * destination and the other end of a channel may all be hostile.
 */
#pragma once

#include <sys/stat.h>

#include "base/buffer.h"

enum copy_flags {
	/* Within the store: also owners, set-id bits, sockets, and an overlay's own marks. */
	COPY_EXACT = 1 << 0,
	/* The destination is in a sandbox: its symlinks to directories are followed, and a regular
	 * file replaces only a regular file. */
	COPY_INSIDE = 1 << 1,
	COPY_SKIP_SOCKETS = 1 << 2, /* otherwise a socket or a device is an error */
	COPY_KEEP_MODE = 1 << 3,    /* for copy_metadata: the file has its mode already */
};

#define ACL_ATTRIBUTE "system.posix_acl_access"
#define DEFAULT_ACL_ATTRIBUTE "system.posix_acl_default"

struct copy_item {
	const char *name; /* NULL ends the directory that began last */
	struct stat status;
	const char *target;       /* of a symlink */
	int file;                 /* a regular file, opened; otherwise -1 */
	struct buffer attributes; /* each is a name with its NUL, a 32-bit size, and the value */
};

/* Takes items in order: a directory, what it holds, and its end. */
struct copy_sink {
	int (*take)(struct copy_sink *sink, const struct copy_item *item, struct sbx_error *err);
};

/* Walks a tree, and follows no symlink. With a NULL name, `parent` is the tree itself. */
int copy_read(int parent, const char *name, struct copy_sink *sink, struct sbx_error *err);

/* Adds the attributes of an open file that a copy keeps. Sets errno. */
int copy_read_attributes(int file, struct buffer *attributes);

/*
 * Writes a tree as `name` in `parent`. Directories are merged into those that exist, and other
 * files are replaced atomically. Messages call the tree `shown`.
 */
struct copy_sink *copy_writer_new(int parent, const char *name, const char *shown, unsigned flags);
void copy_writer_free(struct copy_sink *sink);

DEFINE_CLEANUP(struct copy_sink, copy_writer_free)
#define auto_copy_writer CLEANUP(copy_writer_free_at) struct copy_sink *

/* Makes one item other than a directory, under a name that is free. Sets errno. */
int copy_make(int dir, const char *name, const struct copy_item *item, unsigned flags);

/* Gives a file that the caller has made the item's attributes, mode and times. Sets errno. */
int copy_metadata(int file, const struct copy_item *item, unsigned flags);

/* As renameat. A file that is a mount point cannot be replaced, so it is written in place. */
int copy_rename_over(int dir, const char *temp, const char *name);

/* A reader and a writer in one process. */
int copy_tree(int from_parent, const char *from, int to_parent, const char *to, unsigned flags,
	      struct sbx_error *err);

/* The two ends of a channel. Each returns once both know how the copy went. */
int copy_send(int tree, int channel, struct sbx_error *err);
int copy_receive(int channel, struct copy_sink *sink, struct sbx_error *err);

/* Joins a channel that has a sender to one that has a receiver. */
int copy_forward(int from, int to, struct sbx_error *err);
