/* Reads and writes the files of a mirror. No symlink is followed. All set errno. */
#pragma once

#include "runtime/mirror/mirror.h"

enum { STAMP_ABSENT = 2, HASH_DIR = 1 };

struct location {
	char path[PATH_MAX];
};

/* From the side's directory, and without the slash at a directory's end. */
struct location side_locate(const struct mirror *mirror, enum side side, const char *path);

static inline bool names_dir(const char *path)
{
	return *path && path[strlen(path) - 1] == '/';
}

uint64_t side_stamp(const struct mirror *mirror, enum side side, const char *path);
int side_open(const struct mirror *mirror, enum side side, const char *path, int flags);
#define side_open_dir(mirror, side, path) side_open(mirror, side, path, O_RDONLY | O_DIRECTORY)
uint64_t version_hash(mode_t mode, struct buffer bytes);

/* A root supervisor makes files as the user who is to own them. */
struct side_user {
	bool changed;
};
struct side_user side_become(const struct mirror *mirror, enum side side);
void side_unbecome(struct side_user *user);

#define as_side_user(mirror, side) \
	CLEANUP(side_unbecome) UNUSED struct side_user side_user = side_become(mirror, side)

/* Git's own lock on a file. EAGAIN if somebody holds it. */
struct side_lock {
	int dir;
	char name[NAME_MAX + 1];
};
int side_lock(const struct mirror *mirror, enum side side, const char *path,
	      struct side_lock *lock);
void side_unlock(struct side_lock *lock);

#define auto_side_lock(name) CLEANUP(side_unlock) struct side_lock name = { -1 }

/* Removes a lock that a killed supervisor left. Those have a mode that git's never do. */
void side_break_lock(int dir, const char *name);

/* Writes a file under a temporary name. That takes time, so it comes before the lock. */
int side_draft(const struct mirror *mirror, enum side side, const struct version *version);

/* Puts the draft in place; or for a version that is nothing, removes the path. */
int side_commit(const struct mirror *mirror, enum side side, const char *path,
		const struct version *version);

/* What a path is taken to hold; and unless it is 0, the stamp that it had then. */
struct expectation {
	uint64_t hash, stamp;
};

/* Both, under the lock of `locked` unless that is NULL. EAGAIN unless it still holds `expected`. */
int side_replace(const struct mirror *mirror, enum side side, const char *path, const char *locked,
		 struct expectation expected, const struct version *version);

/* After a crash: if the host's side holds what the mirror was writing, that is no change of the
 * host's. */
#define WRITES "writes"
void side_recall_write(const struct mirror *mirror, struct mirrored *entry);

int side_make_dir(const struct mirror *mirror, enum side side, const char *path);
