/*
 * A mirror keeps a directory of the host's in step with the private copy that a sandbox has in its
 * place. All that the host changes goes in. What the sandbox changes goes out only from the copy of
 * a git directory, and only if git/layout.h allows it; the rest is held for review.
 *
 * It runs in the supervisor. The copy is hostile, and both sides may change at any moment. Each
 * file is compared three ways, with what the two sides held when they last agreed, so the host's
 * change is never undone. docs/git.md has the rules.
 */
#pragma once

#include <sys/stat.h>

#include "git/index.h"
#include "git/layout.h"

enum side { REAL, COPY, SIDES };

enum { BOTH_SIDES = 1 << REAL | 1 << COPY };

#define for_each_side(side) for (enum side side = REAL; (side) < SIDES; (side)++)
#define other_side(side) ((side) == REAL ? COPY : REAL)

struct mirror_side {
	int dir;
	const char *root; /* from there */
	uid_t uid;        /* that a root supervisor writes here as */
	gid_t gid;
};

/* One path, on both sides. Each array has a hash for each side, which is 0 for nothing. */
struct mirrored {
	struct mirrored_facts {
		uint64_t stamp[SIDES]; /* of its status when it was last read; 0 to read it again */
		uint64_t seen[SIDES];  /* of what it held then */
		uint64_t base[SIDES];  /* of what it held when the sides last agreed */
		uint64_t digest;       /* of what an index staged then */
		uint32_t part;         /* an enum git_part */
		uint32_t synced;       /* whether they have ever agreed */
	} facts;
	/*
	 * For a config, the base as the sandbox saw it. For an index, the work trees that it names.
	 * For a directory of objects, one of its files.
	 */
	struct buffer extra;
	bool due;     /* for this sweep */
	bool held;    /* the sandbox's change may not cross */
	bool waiting; /* nor is it for review: it may cross later, or else is dropped */
	bool dropped;
	int base_index;     /* the host's index when the sides last agreed, or -1 */
	int watches[SIDES]; /* of a directory, or -1 */
	char path[];        /* "/" and the rest; a directory's also ends with a slash */
};

enum mirror_event {
	MIRROR_KEPT_BOTH, /* both sides changed it; the detail says where the sandbox's version is
			   */
	MIRROR_SET_ASIDE, /* the detail is its new name */
	MIRROR_LEFT_OUT,  /* the detail says what did not cross */
};

/* What the sandbox may do. A copy is used again only on the same terms. The lists are borrowed. */
struct mirror_terms {
	struct mirror_rules {
		struct gitindex_owner
			owners[SIDES]; /* of the work tree's files, as each git sees them */
		uint32_t filter;       /* enum settings_filter */
		uint32_t is_borrowed;  /* the git directory's own work tree is not the sandbox's */
	} rules;
	struct buffer places;    /* the git directory, and its work tree if it has one */
	struct buffer shared;    /* directories in it that are mounted in the copy */
	struct buffer shown;     /* likewise, but read-only */
	struct buffer skipped;   /* paths in it that are not mirrored at all */
	struct buffer frozen;    /* paths in it whose changes never cross */
	struct buffer untrusted; /* the host's trees that the sandbox writes */
	struct buffer in_place;  /* those that have the same path inside */
};

struct mirror {
	/* Given by its owner. */
	const char *path; /* on the host */
	struct mirror_side sides[SIDES];
	bool is_git;
	struct mirror_terms terms;
	const struct buffer *protected; /* as in settings_place */
	void (*tell)(struct mirror *mirror, enum mirror_event event, const char *path,
		     const char *detail);
	/* Called before the host's index names a submodule there. */
	void (*secure)(struct mirror *mirror, const char *worktree);
	bool active; /* a process in the sandbox may have written since the last sweep */

	int slot;              /* the locked directory that holds a git directory's copy, or -1 */
	int state;             /* the file there that holds `entries` */
	char slot_path[32];    /* of the copy, from the git directory */
	struct buffer entries; /* an array of pointers, by path */
	struct buffer added;   /* and those that are not sorted in yet */
	struct buffer packed_terms;
	struct buffer writes; /* those that a crash kept from the state; see side_recall_write */
	bool crashed;         /* the last sandbox to use the copy did not end in good order */
	bool doubted;         /* nor can the copy be believed, so its refs are only kept aside */
	bool stale;           /* the copy is to be made again, once no sandbox uses it */
	bool littered;        /* the copy has files that are not mirrored */
	bool is_new;          /* the copy has just been made */
	bool committed;       /* a commit of the sandbox's has crossed; for the owner to clear */
	bool is_gone;         /* the sandbox has removed the whole git directory */
	bool unsaved;
	struct sbx_error stuck; /* why the last sweep left a change behind, if it did */
};

#define for_each_mirrored(entry, mirror) for_each_item(struct mirrored *, entry, &(mirror)->entries)

/* Locks a copy of a git directory, in its `sbx` directory: one from an earlier run, or a new one.
 */
int mirror_open_slot(struct mirror *mirror, struct sbx_error *err);

/*
 * Locks a copy whose work mirror_sweep must finish, and takes on the terms that it had. Returns 0
 * if there is none but those in `tried`, to which it adds.
 */
int mirror_open_crashed(struct mirror *mirror, struct buffer *tried);

/* Leaves the copy for a later run, or clears it. Nothing may be `held` that has not been kept. */
void mirror_leave_slot(struct mirror *mirror);
void mirror_free(struct mirror *mirror);

/* Brings the sides into step. It looks for changes on those whose bit is set. */
int mirror_sweep(struct mirror *mirror, unsigned sides, struct sbx_error *err);

/* Has each change raise this signal, for as many directories as `room` lasts. */
void mirror_watch(struct mirror *mirror, int signal, int *room);
void mirror_unwatch(struct mirror *mirror);

/*
 * Takes what is on the host for the sandbox's work: it is removed there, and held. Spares a file
 * that the tree `applied` has too. Returns whether there was any.
 */
bool mirror_disown(struct mirror *mirror, const char *applied);

/* Lets the host's version in again for each held file that the tree `applied` has too. */
void mirror_note_applied(struct mirror *mirror, const char *applied);

/* Adds the host's paths of the submodules, and of the lock files, that its indexes name. */
void mirror_list_named(struct mirror *mirror, struct buffer *submodules, struct buffer *lock_files);

/* Adds the submodules of the git directory at a path in the mirror, as its index names them. */
void mirror_list_gitlinks(const struct mirror *mirror, const char *unit, struct buffer *gitlinks);

/* Notes that one of the `shared` directories is no longer mounted. */
void mirror_unshare(struct mirror *mirror, const char *dir);

/* What a path holds on one side. */
struct version {
	struct stat status; /* zeroed for nothing */
	struct buffer bytes;
	uint64_t hash;
};

/* Sets errno. */
int mirror_read(const struct mirror *mirror, enum side side, const char *path,
		struct version *version);

static inline void version_free(struct version *version)
{
	buffer_free(&version->bytes);
}

#define auto_version CLEANUP(version_free) struct version
