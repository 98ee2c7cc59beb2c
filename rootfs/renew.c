/* Changes the mounts of a running sandbox, among hostile processes. Runs in a helper. */
#include <sys/mount.h>

#include "base/fd.h"
#include "rootfs/mounts.h"

/* A target that cannot be looked at counts as exposed: mounting on it then fails, or does no harm.
 */
bool rootfs_is_exposed(const struct rootfs *built, const struct mount_op *overmount)
{
	if (overmount->dormant)
		return false;

	auto_fd target = mounts_open_target(built, overmount);
	struct statx status;

	if (target < 0 || statx(target, "", AT_EMPTY_PATH, 0, &status) < 0)
		return errno != ENOENT && errno != ENOTDIR && errno != ELOOP && errno != EACCES;
	return !(status.stx_attributes & STATX_ATTR_MOUNT_ROOT);
}

int rootfs_restore_overmounts(const struct rootfs_plan *plan, const struct rootfs *built,
			      struct sbx_error *err)
{
	for_each_op(op, plan) {
		if (!mount_is_overmount(op) || op->make_target || !rootfs_is_exposed(built, op))
			continue;
		/* Replaced once more while we were at it: that brings another notice. */
		if (mounts_make(plan, built, op, err) < 0 && err->code != ENOENT)
			return -1;
	}
	return 0;
}

/* The mount on a path's way that is read-only only to commands, as a copy that can be written. */
static int unfreeze(const struct rootfs *built, const char *path)
{
	struct mount_attr writable = { .attr_clr = MOUNT_ATTR_RDONLY };
	auto_fd dir = path_open_direct(built->root, *path ? path : ".", O_PATH | O_DIRECTORY);
	auto_fd tree =
		dir < 0 ? -1
			: open_tree(dir, "", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH);

	return tree < 0 || mount_setattr(tree, "", AT_EMPTY_PATH, &writable, sizeof(writable)) < 0
		       ? -1
		       : fd_take(&tree);
}

static int make_late_target(const struct rootfs *built, struct mount_op op)
{
	char above[PATH_MAX];

	if (targets_make(built->root, &op) == 0)
		return 0;
	if (errno != EROFS)
		return -1;
	print_into(above, "%s", op.target);
	do
		*strrchr(above, '/') = '\0';
	while (*above && faccessat(built->root, above + 1, F_OK, AT_SYMLINK_NOFOLLOW) < 0);

	auto_fd dir = unfreeze(built, above + !!*above);

	op.target += strlen(above);
	return dir < 0 ? -1 : targets_make(dir, &op);
}

int rootfs_make_targets(const struct rootfs_plan *added, const struct rootfs *built,
			struct sbx_error *err)
{
	umask(0);
	for_each_op(op, added)
		if (op->make_target && make_late_target(built, *op) < 0)
			return fail_errno(err, "make %s", op->target);
	return 0;
}

int rootfs_extend(const struct rootfs_plan *plan, size_t first, const struct rootfs *built,
		  struct sbx_error *err)
{
	umask(0);
	for_each_of(added, plan->ops + first, plan->count - first) {
		added->make_target = false;
		if (mounts_apply(plan, built, added, err) < 0)
			return -1;
	}
	return 0;
}

/* From Linux 6.5 the new mount can go beneath the old, so that the file is never seen empty. */
int rootfs_replace(const struct rootfs *built, const struct mount_op *op, int tree,
		   struct sbx_error *err)
{
	enum { BENEATH = 0x200 };
	auto_fd old = mounts_open_target(built, op);
	bool is_beneath =
		move_mount(tree, "", old, "",
			   MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH | BENEATH) == 0;

	if (old < 0 || umount2(op->target, MNT_DETACH | UMOUNT_NOFOLLOW) < 0)
		return fail_errno(err, "unmount %s", op->target);

	auto_fd point = is_beneath ? -1 : mounts_open_target(built, op);

	return is_beneath || mounts_attach(tree, point) == 0
		       ? 0
		       : fail_errno(err, "mount %s", op->target);
}
