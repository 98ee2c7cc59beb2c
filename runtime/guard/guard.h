/*
 * The guard looks after the user's own things in the trees that a sandbox writes: repositories,
 * reviewed paths, hard links and PATH. It runs in the supervisor.
 *
 * It cannot tell who made a change to the host's files. So it is *active* only while something in
 * the sandbox may be writing. What it finds at other times is the host's, and is trusted.
 */
#pragma once

#include "base/loop.h"
#include "runtime/mirror/mirror.h"
#include "runtime/plan/plan.h"

/* A mirror, of a repository or of a watched path. */
struct guarded {
	struct mirror mirror;
	struct guard *guard;
	const struct watched *watched; /* or NULL */
	uint64_t exported;             /* a hash of what has been kept for review */
	struct sandbox_id kept_as;
	uint64_t noticed_us;  /* when a watched path was first seen to have come or gone */
	uint64_t trusted_way; /* a hash of where symlinks of the host's lead it */
	bool awake;           /* its mounts are not dormant */
	bool foreign;         /* it appeared while the guard was active */
	bool placeholder;     /* and is then only a mount point */
	bool untold;          /* it has changes for review that no result has named yet */
	bool was_stuck;
};

/* Runs a sweep on each signal, but no more often than its cost allows. */
struct pacer {
	struct watch signals, pause;
	struct guard *guard;
};

struct guard {
	/* Given by the supervisor. */
	struct plan *plan;
	struct registry_entry *entry;
	void (*tell)(struct guard *guard, enum reason reason, const char *target,
		     const char *detail);
	int (*remount)(struct guard *guard, struct sbx_error *err);
	void (*give_up)(struct guard *guard, const struct sbx_error *why); /* ends the sandbox */
	void (*ask_if_idle)(struct guard *guard);

	struct guarded *repositories, *watched;
	struct buffer in_place;  /* as in mirror_terms */
	struct buffer protected; /* as in settings_place */
	bool active, armed, fresh;
	bool alone; /* nothing else runs in the sandbox at this moment */
	struct timespec since;
	int start_dir, backing;
	json_t *trusted;   /* what repositories that have no mirror held while it was not active */
	json_t *indexes;   /* the submodules that those name, by the stamp of each index */
	json_t *repairs;   /* how often each path has been set aside */
	json_t *programs;  /* the names in each directory on PATH */
	json_t *watches;   /* a descriptor for each directory of the tree that is watched */
	json_t *unsettled; /* the last stamp of each tree that has new packages */
	int room;          /* for more watches */
	int stamps;        /* the directory of hardlinks.c, or -1 */
	const char *other_group;
	struct pacer git_pacer, tree_pacer;
	struct watch clock;
};

#define for_each_repository(item, guard)         \
	for_each_of(item, (guard)->repositories, \
		    (guard)->repositories ? (guard)->plan->repository_count : 0)
#define for_each_watched(item, guard) \
	for_each_of(item, (guard)->watched, (guard)->watched ? (guard)->plan->watched_count : 0)

/* However the rest goes, guard_close is due. */
void guard_prepare(struct guard *guard, int loop);

/* The steps of a start: before init has its plan, while it builds the root, and afterwards. */
int guard_open(struct guard *guard, struct sbx_error *err);
int guard_fill(struct guard *guard, struct sbx_error *err);
int guard_attach(struct guard *guard, int backing, struct sbx_error *err);

/*
 * After plan_absorb, which found this many of each. It takes what it has not seen for the host's
 * own, so guard_settle must come first.
 */
int guard_extend(struct guard *guard, size_t repositories, size_t watched, struct sbx_error *err);

/* Before the sandbox reads; and before it may write, which makes the guard active. */
int guard_refresh(struct guard *guard, struct sbx_error *err);
int guard_begin(struct guard *guard, struct sbx_error *err);

/* Before a result is given. With `alone`, nothing runs in the sandbox, and the guard rests. */
void guard_settle(struct guard *guard, bool alone);

/* Tells what may explain a command's failure. */
void guard_hint(struct guard *guard);

/* Once nothing runs in the sandbox any more. */
void guard_close(struct guard *guard);

/* For the guard's own parts. */

#define GUARD_GIT_SIGNAL SIGURG
#define GUARD_TREE_SIGNAL SIGPWR
