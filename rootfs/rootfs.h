/* The file system that a sandbox sees: a list of mounts on an empty root, repeated in Landlock. */
#pragma once

#include <limits.h>

#include "base/path.h"

enum mount_kind {
	MOUNT_BIND,       /* the host's `source` */
	MOUNT_DEVICE,     /* a device of the host's */
	MOUNT_PRIVATE,    /* an empty, writable directory */
	MOUNT_PROC,       /* the sandbox's own processes */
	MOUNT_TERMINALS,  /* the sandbox's own terminals */
	MOUNT_QUEUES,     /* its message queues, which Landlock can grant only by a path */
	MOUNT_INTERFACES, /* a part of a sysfs of its own, which lists its network interfaces */
	MOUNT_STATUS,     /* a read-only directory that the supervisor writes */
	MOUNT_SYMLINK,    /* no mount: a symlink that says `source` */
	MOUNT_DIR,        /* no mount: a directory, unless something is there */
	MOUNT_FILE,       /* no mount: a file that holds `source` */
	MOUNT_MIRROR, /* the directory `source`, from within the target, in the target's place */
	/* Overmounts lie on a file of the host's, and are lost when the host replaces it. */
	MOUNT_PIN,    /* it cannot be moved or removed */
	MOUNT_REVIEW, /* a private copy replaces it: `source` in the backing directory */
	MOUNT_SEAL,   /* it cannot be moved, removed or changed */
	MOUNT_TEXT,   /* a read-only file that holds `source` replaces it */
	MOUNT_LOADER, /* a copy of the dynamic loader `source` does, which is no program */
	MOUNT_HIDE,   /* something unreadable replaces it */
};

/* Follows the name of a private copy that is a file. */
#define ROOTFS_FILE_SUFFIX ".file"

/* The status directory: inside, and in the backing directory. */
#define ROOTFS_STATUS_DIR "/run/sbx"
#define ROOTFS_STATUS "status"

/* Linux 6.7's Landlock. A tmpfs has had the attributes that an upper layer needs since 6.6. */
enum { ROOTFS_ABI_FOR_MEMORY_LAYERS = 4 };

/* Makes a bind the lower part of an overlay, so that what is written goes elsewhere. */
struct overlay {
	const char *dir;          /* NULL for the backing directory */
	const char *upper, *work; /* in that */
	struct buffer layers; /* names in the source, topmost first; with none, the source itself */
	bool disposable;      /* it need not survive a crash */
	int tree;             /* `dir`, as for a bind's source */
};

struct mount_op {
	enum mount_kind kind;
	const char *target, *source; /* paths are clean, absolute and free of symlinks */
	unsigned mode;               /* a bind's file type; a private directory's permissions */
	bool writable, no_code;      /* no_code: nothing on it can be run or mapped as code */
	bool make_target; /* it lies in our own tmpfs, where nothing hostile has been yet */
	bool optional;    /* an overmount for something that need not be there */
	bool dormant;     /* nor is it mounted, until the supervisor says so */
	enum {
		OWNER_AS_IS,
		OWNER_MAP_IF_ABLE,
		OWNER_MAP,       /* for a privileged caller: what its owner may do, commands may */
		OWNER_MAP_RANGE, /* each id is that id of the sandbox's */
	} owner;
	bool frozen;   /* a private directory that is read-only once all is mounted in it */
	bool is_tool;  /* it is bound from the plan's `tools` if that can be mounted, and is then
			  writable */
	bool is_cache; /* its overlay is on a cache */
	bool follows;  /* a file, which is bound again when the host replaces it */
	bool lasts;    /* a home in the store. It is hostile, but targets are made in it */
	bool in_root;  /* no other mount lies above it */
	size_t lasting_length; /* of that home's path, if its target lies there */
	struct overlay *overlay;
	/* Directories of the target that still show through a mirror or a private copy. */
	struct buffer shared, shown; /* the second, read-only */
	int tree; /* a bind's source, if a privileged caller has opened it; else -1 */
};

struct rootfs_plan {
	struct mount_op *ops; /* parents come before their children */
	size_t count;
	struct mount_op *image; /* the root; NULL for an empty one */
	struct mount_op *
		tools; /* an overlay on the home directory, which is not itself attached; or NULL */
	uint64_t disk_bytes; /* shared by the private directories */
	int landlock_abi;    /* 0 for none */
	bool nested;         /* commands may make mount namespaces */
	bool mountable;      /* and mount in those, which Landlock's file rules would forbid */
	/* Only `programs` can run, and no other file in `program_dirs` can be read. */
	bool lists_programs;
	struct buffer programs, program_dirs;
};

#define for_each_op(op, plan) for_each_of(op, (plan)->ops, (plan)->count)

/* The image or the tools, of which it has at most one, and then the list. */
static inline struct mount_op *rootfs_next(const struct rootfs_plan *plan,
					   const struct mount_op *op)
{
	struct mount_op *first = plan->image ? plan->image : plan->tools;
	size_t index = !op || op == first ? 0 : (size_t)(op - plan->ops) + 1;

	return !op && first ? first : index < plan->count ? &plan->ops[index] : NULL;
}

#define for_each_mount(op, plan) \
	for (struct mount_op *op = rootfs_next(plan, NULL); op; (op) = rootfs_next(plan, op))

/* The new root, and the hidden directory that backs private directories and overmounts. */
struct rootfs {
	int root, backing;
};

static inline bool mount_is_overmount(const struct mount_op *op)
{
	return op->kind >= MOUNT_PIN;
}

/* Has a dormant overmount mounted from now on, with the pins above it. */
static inline void rootfs_wake(const struct rootfs_plan *plan, struct mount_op *op)
{
	op->dormant = false;
	for (struct mount_op *above = plan->ops; above < op; above++)
		if (above->dormant && above->kind == MOUNT_PIN &&
		    path_below(op->target, above->target))
			above->dormant = false;
}

/* Copies a bind's source as a detached tree, seen through a user namespace unless that is -1. */
int rootfs_open_tree(const struct mount_op *op, int idmap, struct sbx_error *err);

/* Mounts a bind that has an overlay, and returns it, ready to be moved into place. Takes `bottom`,
 * a detached tree to be its lowest layer, unless that is -1. */
int overlay_mount(const struct mount_op *op, int bottom, struct sbx_error *err);

/*
 * The same for `tools`, whose upper layer may be in the backing directory. If it cannot be mounted,
 * returns its lower layer instead, and clears `writable`.
 */
int overlay_mount_tools(const struct mount_op *tools, int backing, bool *writable);

/* Makes the mount point, file or symlink of an op. Sets errno. */
int targets_make(int root, const struct mount_op *op);

/* Builds the root, in a mount namespace of this process's own. */
int rootfs_build(const struct rootfs_plan *plan, struct rootfs *built, struct sbx_error *err);

/* From the sandbox's network namespace. Where the host's /sys is masked, they stay empty. */
int rootfs_show_interfaces(const struct rootfs_plan *plan, const struct rootfs *built,
			   struct sbx_error *err);

/* Makes it this process's root, and lets go of the host's. */
int rootfs_enter(const struct rootfs_plan *plan, const struct rootfs *built, struct sbx_error *err);

/* Whether something stands at an overmount's target with no mount on it. */
bool rootfs_is_exposed(const struct rootfs *built, const struct mount_op *overmount);

/* Puts back every overmount that fell off. Needs CAP_SYS_ADMIN in the sandbox's namespaces. */
int rootfs_restore_overmounts(const struct rootfs_plan *plan, const struct rootfs *built,
			      struct sbx_error *err);

/* Likewise: makes the mount points of more ops, and then mounts those, whose trees are open. */
int rootfs_make_targets(const struct rootfs_plan *added, const struct rootfs *built,
			struct sbx_error *err);
int rootfs_extend(const struct rootfs_plan *plan, size_t first, const struct rootfs *built,
		  struct sbx_error *err);

/* Likewise, puts a tree in place of what is mounted at an op's target. */
int rootfs_replace(const struct rootfs *built, const struct mount_op *op, int tree,
		   struct sbx_error *err);

/* The interpreter that a program names, or "". Sets errno. */
int loader_of(const char *program, char loader[PATH_MAX]);

/* Makes a copy of a dynamic loader that serves programs, but cannot be run as one. Sets errno. */
int loader_copy(const char *original, int dir, const char *name);

/* The kernel's Landlock ABI, or 0. */
int landlock_probe(void);

/* From within the root: a ruleset of what the plan grants, or -1 if the plan has no Landlock. */
int landlock_prepare(const struct rootfs_plan *plan, int *prepared, struct sbx_error *err);

/* Confines this thread by it, and closes it. */
int landlock_apply(int prepared, struct sbx_error *err);
