/*
 * What sbx keeps on disk, in $XDG_DATA_HOME/sbx. No sandbox sees it. docs/store.md has the formats.
 *
 *   sandboxes/ID/   locked by its supervisor. Once unlocked, it holds kept changes or is left over
 *   images/NAME     a record of an image
 *   layers/DIGEST/  an unpacked layer, which any number of images share
 */
#pragma once

#include <jansson.h>

#include "base/arena.h"
#include "base/buffer.h"

enum {
	STORE_FORMAT = 1
};

/* In a sandbox's directory. */
#define STORE_RECORD "record.json"
#define STORE_POLICY "policy"
#define STORE_PACKAGES "packages"
#define STORE_CHANGES "changes" /* the upper layer of a cow workspace */
#define STORE_ROOT "root"       /* and of an image */

/* Its path, free of links. Makes it if need be. */
const char *store_locate(struct arena *arena, struct sbx_error *err);

/* Opens `sandboxes`, `images` or `layers`. */
int store_open(const char *store, const char *part);

/* Makes a sandbox's directory, and returns the descriptor that holds its lock. */
int store_claim(const char *store, const char *id, struct sbx_error *err);

/* Removes a tree in the store, whichever of the caller's ids own it. */
int store_remove(int parent, const char *name, struct sbx_error *err);

/* Removes a sandbox's directory, and lets go of it. */
int store_release(const char *store, const char *id, int *dir, struct sbx_error *err);

/* Whether a sandbox's directory holds changes to a workspace. */
bool store_has_changes(int dir);

/* Removes the directories of supervisors that died, unless they hold changes. */
void store_sweep(const char *store);

/* A new object; NULL with ENOENT if there is none, and ENOTSUP if a later sbx wrote it. */
json_t *store_read(int dir, const char *name, struct sbx_error *err);

/* Replaces a record atomically, and with `durable` waits until it is on the disk. */
int store_write(int dir, const char *name, json_t *record, bool durable, struct sbx_error *err);

/* A new array of the sandboxes' records, each with "live" and "changed". Empty without a store. */
json_t *store_list(struct sbx_error *err);

/* Paths need not be UTF-8, so records have them with %XX for each odd byte. */
json_t *store_encode(const char *bytes);
char *store_decode(const json_t *text, struct arena *arena);

/* The file that holds an image's record: one for all the ways to write its name. */
const char *store_image_file(const char *name, struct arena *arena, struct sbx_error *err);
