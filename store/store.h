/*
 * The store: what sbx keeps on disk, in $XDG_DATA_HOME/sbx. No sandbox sees it. docs/store.md has
 * the formats. Every path into it is built here.
 */
#pragma once

#include <limits.h>

#include "base/json.h"

enum { STORE_FORMAT = 1 };

#define STORE_SANDBOXES "sandboxes" /* a locked directory for each sandbox; see registry.h */
#define STORE_IMAGES "images"       /* a record for each image */
#define STORE_LAYERS "layers"       /* unpacked layers, which any number of images share */
#define STORE_TURNS "turns"         /* an empty file, whose locks order applies */
#define STORE_HOMES "homes"         /* see lasting.h */
#define STORE_CACHES "caches"
#define STORE_REGISTRIES "registries" /* the hosts that each probe has found */

/* In a home's directory. */
#define STORE_FILES "files"
#define STORE_TOOLS "tools" /* the upper layer of the toolchains */

/* In a sandbox's directory. */
#define STORE_EMPTY "empty" /* the lower layer of a cache that the host does not have */
#define STORE_RECORD "record.json"
#define STORE_POLICY "policy"
#define STORE_PACKAGES "packages"
#define STORE_CHANGES "changes" /* the upper layer of a cow workspace */
#define STORE_ROOT "root"       /* and of an image */
#define STORE_BASES "bases"     /* what the host had at the paths that have changes */
#define STORE_REFS "refs"       /* and its refs, when the sandbox began */
#define STORE_INDEX "index"     /* and its index then, which has the base of each other file */

struct store {
	char path[PATH_MAX];
};

/* Where the environment says that it is. False without a home directory. */
bool store_locate(struct store *store);

/* As store_locate, with symlinks resolved. `create` makes it, and checks its owner. */
int store_find(struct store *store, bool create, struct sbx_error *err);

/* The path of a part, or of what lies up to two levels inside it. Unused levels are NULL. */
struct store store_path(const struct store *store, const char *part, const char *name,
			const char *inner);

/* Opens a part, which it makes if need be. Sets errno. */
int store_open(const struct store *store, const char *part);

/* Opens a directory, which it makes if need be, and checks that it is this user's alone. */
int store_open_private(const char *path, struct sbx_error *err);

/* Removes a tree in the store, whichever of the caller's ids own it. */
int store_remove(int parent, const char *name, struct sbx_error *err);

/* A new object; NULL with ENOENT if there is none, and ENOTSUP if a later sbx wrote it. */
json_t *store_read(int dir, const char *name, struct sbx_error *err);

/* Replaces a JSON file atomically, and with `durable` waits until it is on the disk. */
int store_write(int dir, const char *name, json_t *record, bool durable, struct sbx_error *err);

/* Paths need not be UTF-8, so JSON has them with %XX for each odd byte. NULL is null. */
json_t *store_encode(const char *bytes);
/* A new array of those in a list of paths that lie beneath a directory, from there. */
json_t *store_encode_below(const struct buffer *paths, const char *dir);
/* For the caller to free. NULL if it is no string. */
char *store_decode(const json_t *text);

/* The name of the file that holds an image's record: one for all the ways to write its name. */
int store_name_image(const char *name, char file[NAME_MAX + 1], struct sbx_error *err);

/* An image's record, by its name; NULL with ENOENT if there is none. */
json_t *store_read_image(const struct store *store, const char *name, struct sbx_error *err);
