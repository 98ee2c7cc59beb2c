/* A root caller's files belong to commands by way of idmapped mounts, which only it can make. */
#include "runtime/supervisor/trees.h"

#include "runtime/supervisor/storage.h"

struct idmap {
	struct stat owned; /* zeroed for a whole range */
	int namespace;
};

/* Most binds have one owner, so the last namespace is kept for the next. Returns the tree. */
static int open_as_owner(const struct plan *plan, struct mount_op op, struct idmap *last,
			 struct sbx_error *err)
{
	struct stat owned = { 0 };
	int tree = -1;

	if (op.owner != OWNER_MAP_RANGE && lstat(op.source, &owned) < 0)
		return fail_errno(err, "open %s", op.source);
	if (last->namespace < 0 || last->owned.st_uid != owned.st_uid ||
	    last->owned.st_gid != owned.st_gid || !last->owned.st_mode != !owned.st_mode) {
		fd_close(&last->namespace);
		*last = (struct idmap){ owned, ns_open_idmap(owned.st_mode ? &owned : NULL,
							     &plan->ns, err) };
	}
	if (last->namespace >= 0)
		tree = rootfs_open_tree(&op, last->namespace, err);
	if (tree < 0 && op.owner == OWNER_MAP_IF_ABLE)
		tree = rootfs_open_tree(&op, -1, err);
	if (tree < 0)
		return fail_advise(
			err,
			"root's commands run under another id, which takes an idmapped mount; name a user who can use %s with --user",
			op.source);
	return tree;
}

/* The store is root's alone, so an overlay's upper layer is opened here for any user. */
static int open_trees(const struct plan *plan, struct mount_op *op, struct idmap *last,
		      struct sbx_error *err)
{
	if (op->owner != OWNER_AS_IS && (op->tree = open_as_owner(plan, *op, last, err)) < 0)
		return -1;
	if (!op->overlay || !op->overlay->dir || !plan->ns.privileged)
		return 0;

	struct mount_op dir = { MOUNT_BIND, .source = op->overlay->dir, .writable = true,
				.owner = op->overlay->disposable && !op->overlay->layers.size
						 ? OWNER_MAP
						 : op->owner };

	op->overlay->tree = dir.owner == OWNER_AS_IS ? rootfs_open_tree(&dir, -1, err)
						     : open_as_owner(plan, dir, last, err);
	return op->overlay->tree < 0 ? -1 : 0;
}

int trees_open(const struct plan *plan, struct mount_op *ops, size_t count, struct sbx_error *err)
{
	struct idmap last = { .namespace = -1 };
	int status = 0;

	for (size_t i = 0; status == 0 && i < count; i++)
		if (!ops[i].is_tool)
			status = open_trees(plan, &ops[i], &last, err);
	fd_close(&last.namespace);
	return status;
}

void trees_close(struct mount_op *ops, size_t count)
{
	for_each_of(op, ops, count)
		fd_close(&op->tree);
}

int trees_open_all(struct plan *plan, struct sbx_error *err)
{
	struct rootfs_plan *rootfs = &plan->rootfs;

	/* Toolchains are then read-only. */
	if (rootfs->tools && trees_open(plan, rootfs->tools, 1, NO_ERROR) < 0) {
		trees_close(rootfs->tools, 1);
		rootfs->tools = NULL;
		for_each_op(op, rootfs)
			op->is_tool = false;
	}
	if (trees_open(plan, rootfs->image, rootfs->image != NULL, err) == 0 &&
	    trees_open(plan, rootfs->ops, rootfs->count, err) == 0)
		return 0;
	/* If a mount beneath the workspace could not be idmapped, --user would not help. */
	storage_refuse_mounts(plan, err);
	return -1;
}

/* The host's mounts can be copied only from a mount namespace that the sandbox's user one owns. */
int trees_bring_inside(const struct sandbox *sandbox, struct mount_op *ops, size_t count,
		       struct sbx_error *err)
{
	if (overmounts_enter_users(sandbox, err) < 0)
		return -1;
	if (unshare(CLONE_NEWNS) < 0)
		return fail_errno(err, "copy the host's mounts");
	for_each_of(op, ops, count)
		if (op->kind == MOUNT_BIND && op->tree < 0 &&
		    (op->tree = rootfs_open_tree(op, -1, err)) < 0)
			return -1;
	return overmounts_enter_mounts(sandbox, err);
}
