/*
 * Carries out a list of mounts, in init before any command exists, or in the helper that restores
 * overmounts. The host's files may be hostile and may change meanwhile, so each source and target
 * is opened with symlinks refused, and a descriptor is mounted onto a descriptor. One tmpfs holds
 * the root and the backing directory, which has the contents of private directories and overmounts.
 * procfs is mounted over that, so they show only where they are bound. With an image as the root,
 * the tmpfs holds only the backing directory.
 */
#include "rootfs/mounts.h"

#include <inttypes.h>
#include <sys/mount.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>

#include "base/fd.h"
#include "base/path.h"

#define BACKING "proc"
#define backing_name(plan, op) text_of("%td", (op) - (plan)->ops).text
#define HIDDEN_FILE "hidden-file"
#define HIDDEN_DIR "hidden-directory"
#define INERT (MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV)

static uint64_t attributes_of(const struct mount_op *op)
{
	return INERT | (op->no_code ? MOUNT_ATTR_NOEXEC : 0);
}

/* A copy of a shared mount would pass what we mount on it back to the host: make it private. */
static int clone_tree(int dir, const char *name, uint64_t attributes, int idmap)
{
	struct mount_attr change = { .attr_set = attributes | (idmap < 0 ? 0 : MOUNT_ATTR_IDMAP),
				     .propagation = MS_PRIVATE,
				     .userns_fd = idmap < 0 ? 0 : (unsigned)idmap };
	auto_fd tree = open_tree(dir, name,
				 OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE |
					 AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW);

	if (tree < 0 ||
	    mount_setattr(tree, "", AT_EMPTY_PATH | AT_RECURSIVE, &change, sizeof(change)) < 0)
		return -1;
	return fd_take(&tree);
}

static int new_filesystem(const char *type, const char *const *options, unsigned attributes)
{
	auto_fd context = fsopen(type, FSOPEN_CLOEXEC);

	if (context < 0)
		return -1;
	for (; options && *options; options += 2)
		if (fsconfig(context, FSCONFIG_SET_STRING, options[0], options[1], 0) < 0)
			return -1;
	if (fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
		return -1;
	return fsmount(context, FSMOUNT_CLOEXEC, attributes);
}

/* An inode takes about 1 KiB of the kernel's memory, which the size does not count. */
static int new_tmpfs(const char *mode, uint64_t bytes, size_t mounts)
{
	return new_filesystem("tmpfs",
			      WORDS("mode", mode, "size", text_of("%" PRIu64, bytes).text,
				    "nr_inodes",
				    text_of("%" PRIu64, bytes / 2048 + 4 * mounts + 256).text),
			      INERT);
}

/* In a user namespace, a new procfs must have the same atime flags as the host's. */
static int new_proc(void)
{
	unsigned attributes = INERT | MOUNT_ATTR_NOEXEC;
	int tree = new_filesystem("proc", NULL, attributes);
	struct statvfs host;

	if (tree >= 0 || errno != EPERM || statvfs("/proc", &host) < 0)
		return tree;
	if (host.f_flag & ST_NODIRATIME)
		attributes |= MOUNT_ATTR_NODIRATIME;
	if (!(host.f_flag & ST_RELATIME))
		attributes |=
			host.f_flag & ST_NOATIME ? MOUNT_ATTR_NOATIME : MOUNT_ATTR_STRICTATIME;
	return new_filesystem("proc", NULL, attributes);
}

int rootfs_open_tree(const struct mount_op *op, int idmap, struct sbx_error *err)
{
	/* A device can be written on a read-only mount; its mode and times cannot. */
	uint64_t attributes = op->kind == MOUNT_DEVICE ? MOUNT_ATTR_NOSUID : attributes_of(op);
	auto_fd source = path_open_direct(AT_FDCWD, op->source, O_PATH);

	if (source < 0)
		return fail_errno(err, "open %s", op->source);

	int tree =
		clone_tree(source, "", attributes | (op->writable ? 0 : MOUNT_ATTR_RDONLY), idmap);

	if (tree < 0)
		return fail_errno(err, "%s %s", idmap < 0 ? "bind" : "idmap", op->source);
	return tree;
}

/* Makes a mount's contents in the backing directory, even if its target does not exist yet. */
static int fill_backing(int backing, const char *name, const struct mount_op *op)
{
	switch (op->kind) {
	case MOUNT_PRIVATE:
		return mkdirat(backing, name, op->mode);
	case MOUNT_STATUS:
		return mkdirat(backing, ROOTFS_STATUS, 0755);
	case MOUNT_TEXT:
		return file_create(backing, name, op->source, 0644);
	case MOUNT_LOADER:
		return loader_copy(op->source, backing, name);
	case MOUNT_HIDE:
		if (mkdirat(backing, HIDDEN_DIR, 0) < 0)
			return errno == EEXIST ? 0 : -1;
		return mknodat(backing, HIDDEN_FILE, S_IFREG, 0);
	default:
		return 0;
	}
}

/* The supervisor fills it, before or after this. */
static int clone_private_copy(int backing, const struct mount_op *op, bool is_dir)
{
	struct short_text name = text_of("%s%s", op->source, is_dir ? "" : ROOTFS_FILE_SUFFIX);

	if ((is_dir ? mkdirat(backing, name.text, 0755)
		    : mknodat(backing, name.text, S_IFREG | 0644, 0)) < 0 &&
	    errno != EEXIST)
		return -1;
	return clone_tree(backing, name.text, attributes_of(op), -1);
}

static int clone_below(int dir, const char *path, uint64_t attributes)
{
	auto_fd source = path_open_direct(dir, path, O_PATH | O_DIRECTORY);

	return source < 0 ? -1 : clone_tree(source, "", attributes, -1);
}

/* The detached tree for any mount but a bind. Sets errno. */
static int make_tree(int backing, const char *name, const struct mount_op *op, int target)
{
	static const char *const terminals[] = { "ptmxmode", "0666", "mode", "0620",
						 "max",      "256",  NULL };
	struct stat status;

	switch (op->kind) {
	case MOUNT_PROC:
		return new_proc();
	case MOUNT_TERMINALS:
		return new_filesystem("devpts", terminals, MOUNT_ATTR_NOSUID | MOUNT_ATTR_NOEXEC);
	case MOUNT_QUEUES:
		return new_filesystem("mqueue", NULL, INERT | MOUNT_ATTR_NOEXEC);
	case MOUNT_PRIVATE:
		return clone_tree(backing, name, attributes_of(op), -1);
	case MOUNT_TEXT:
	case MOUNT_LOADER:
		return clone_tree(backing, name, INERT | MOUNT_ATTR_RDONLY, -1);
	case MOUNT_STATUS:
		return clone_tree(backing, ROOTFS_STATUS, INERT | MOUNT_ATTR_RDONLY, -1);
	case MOUNT_MIRROR:
		return clone_below(target, op->source, INERT);
	case MOUNT_REVIEW:
		if (fstat(target, &status) < 0)
			return -1;
		return S_ISLNK(status.st_mode)
			       ? clone_tree(target, "", INERT | MOUNT_ATTR_RDONLY, -1)
			       : clone_private_copy(backing, op, S_ISDIR(status.st_mode));
	case MOUNT_PIN:
		return clone_tree(target, "", INERT, -1);
	case MOUNT_HIDE:
		if (fstat(target, &status) < 0)
			return -1;
		return clone_tree(backing, S_ISDIR(status.st_mode) ? HIDDEN_DIR : HIDDEN_FILE,
				  INERT | MOUNT_ATTR_RDONLY, -1);
	default:
		return clone_tree(target, "", INERT | MOUNT_ATTR_RDONLY, -1);
	}
}

int mounts_attach(int tree, int target)
{
	return move_mount(tree, "", target, "", MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH);
}

/* A descriptor of the target still leads to what lies beneath the mount. */
static int show_through(const struct mount_op *op, int target, int tree, const struct buffer *paths,
			uint64_t attributes)
{
	for_each_string(path, paths) {
		auto_fd below = clone_below(target, path, attributes);

		if (below < 0 && op->kind == MOUNT_REVIEW && (errno == ENOENT || errno == ENOTDIR))
			continue;
		if (op->kind == MOUNT_REVIEW)
			mkdirat(tree, path, 0755);

		auto_fd point = below < 0 ? -1 : path_open_direct(tree, path, O_PATH | O_DIRECTORY);

		if (point < 0 || mounts_attach(below, point) < 0)
			return -1;
	}
	return 0;
}

static int attach_all(const struct mount_op *op, int tree, int target)
{
	return mounts_attach(tree, target) < 0 ||
			       show_through(op, target, tree, &op->shared, INERT) < 0
		       ? -1
		       : show_through(op, target, tree, &op->shown, INERT | MOUNT_ATTR_RDONLY);
}

/* The target may itself be a symlink, which the mount then replaces. */
int mounts_open_target(const struct rootfs *built, const struct mount_op *op)
{
	return path_open_direct(built->root, op->target + 1, O_PATH | O_NOFOLLOW);
}

int mounts_make(const struct rootfs_plan *plan, const struct rootfs *built,
		const struct mount_op *op, struct sbx_error *err)
{
	auto_fd target = mounts_open_target(built, op);
	auto_fd tree = op->overlay ? -1 : op->tree;

	if (target < 0 && op->optional && (errno == ENOENT || errno == ENOTDIR))
		return 0;
	if (target < 0)
		return fail_errno(err, "open the mount point %s", op->target);
	/* Codex masks each other path to its files in /tmp, and would find one beneath our /proc.
	 */
	if (plan->mountable && op->kind == MOUNT_PRIVATE && !strcmp(op->target, "/tmp"))
		tree = new_tmpfs("1777", plan->disk_bytes, 0);
	else if (op->kind != MOUNT_BIND && op->kind != MOUNT_DEVICE)
		tree = make_tree(built->backing, backing_name(plan, op), op, target);
	else if (tree < 0 && (tree = op->overlay ? overlay_mount(op, -1, err)
						 : rootfs_open_tree(op, -1, err)) < 0)
		return -1;
	/* A kernel may be built without message queues. */
	if (tree >= 0 ? attach_all(op, tree, target) == 0
		      : op->kind == MOUNT_QUEUES && errno == ENODEV)
		return 0;
	error_set_errno(err, "mount %s", op->target);
	if (op->kind == MOUNT_PROC && err->code == EPERM)
		return fail_advise(
			err,
			"parts of the host's /proc are masked: start the container around sbx with `--security-opt systempaths=unconfined`");
	return -1;
}

int mounts_apply(const struct rootfs_plan *plan, const struct rootfs *built,
		 const struct mount_op *op, struct sbx_error *err)
{
	bool nicety = plan->image && (op->kind == MOUNT_DIR || op->kind == MOUNT_FILE ||
				      op->kind == MOUNT_STATUS || op->kind == MOUNT_INTERFACES);

	if (op->make_target && targets_make(built->root, op) < 0) {
		if (nicety)
			return 0;
		error_set_errno(err, "make %s", op->target);
		if (err->code == ELOOP)
			error_advise(err,
				     "the image has a symlink on the way; choose another `at`");
		return -1;
	}
	if (op->kind == MOUNT_SYMLINK || op->kind == MOUNT_FILE || op->kind == MOUNT_DIR ||
	    op->kind == MOUNT_INTERFACES)
		return 0;
	if (fill_backing(built->backing, backing_name(plan, op), op) < 0)
		return fail_errno(err, "make the contents of %s", op->target);
	return op->dormant ? 0 : mounts_make(plan, built, op, err);
}

/*
 * Mount points that an image lacks come from a layer in memory beneath it, which spares the disk a
 * dozen writes and removals. What this fails to make is made in the image later.
 */
static int make_skeleton(const struct rootfs_plan *plan)
{
	int skeleton = new_filesystem("tmpfs", NULL, INERT);

	for (size_t i = 0; skeleton >= 0 && i < plan->count; i++)
		if (plan->ops[i].make_target && plan->ops[i].kind != MOUNT_SYMLINK &&
		    !plan->ops[i].lasting_length && !path_below(plan->ops[i].target, "/proc/sys") &&
		    strncmp(plan->ops[i].target, "/dev/", 5) != 0)
			targets_make(skeleton, &plan->ops[i]);
	return skeleton;
}

static bool is_backing_written(const struct rootfs_plan *plan)
{
	for_each_op(op, plan)
		if (op->kind == MOUNT_REVIEW || op->kind == MOUNT_STATUS)
			return true;
	return false;
}

/* Our own files count against the limit, unless they would take over a quarter of it. */
static uint64_t count_own_bytes(const struct rootfs_plan *plan)
{
	uint64_t bytes = 0, page = (uint64_t)getpagesize();

	for_each_op(op, plan)
		if (op->kind == MOUNT_STATUS)
			bytes += page;
		else if ((op->kind == MOUNT_TEXT || op->kind == MOUNT_FILE) && op->source)
			bytes += roundup(strlen(op->source), page);
	return bytes > plan->disk_bytes / 4 ? bytes : 0;
}

/* The new root goes on top of the old. Paths still start from the old one, beneath it. */
static int make_root(const struct rootfs_plan *plan, struct rootfs *built, struct sbx_error *err)
{
	auto_fd tmpfs = new_tmpfs("0755", plan->disk_bytes + count_own_bytes(plan), plan->count);

	if (tmpfs < 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
		return fail_errno(err, "mount a tmpfs for the root");
	built->root = plan->image ? overlay_mount(plan->image, make_skeleton(plan), err)
				  : fd_take(&tmpfs);
	if (built->root < 0)
		return -1;
	if (move_mount(built->root, "", AT_FDCWD, "/", MOVE_MOUNT_F_EMPTY_PATH) < 0 ||
	    (mkdirat(built->root, BACKING, 0755) < 0 && errno != EEXIST))
		return fail_errno(err, "mount the root");

	auto_fd point = path_open_direct(built->root, BACKING, O_PATH | O_DIRECTORY);

	if (point >= 0 && !plan->image && !is_backing_written(plan))
		return built->backing = fd_take(&point), 0;
	/* A mount of its own, which stays writable for the supervisor when the root does not. */
	built->backing =
		plan->image
			? fd_take(&tmpfs)
			: open_tree(point, "", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH);
	return built->backing < 0 || mounts_attach(built->backing, point) < 0
		       ? fail_errno(err, "mount the root")
		       : 0;
}

static int freeze(int root, const char *path, struct sbx_error *err)
{
	struct mount_attr read_only = { .attr_set = MOUNT_ATTR_RDONLY };

	if (mount_setattr(root, path + 1, AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW, &read_only,
			  sizeof(read_only)) < 0)
		return fail_errno(err, "make %s read-only", path);
	return 0;
}

int rootfs_build(const struct rootfs_plan *plan, struct rootfs *built, struct sbx_error *err)
{
	mode_t mask = umask(0);

	if (make_root(plan, built, err) < 0)
		return -1;

	bool writable = false;
	auto_fd tools =
		plan->tools ? overlay_mount_tools(plan->tools, built->backing, &writable) : -1;

	for_each_op(op, plan) {
		if (op->is_tool && tools >= 0 &&
		    (op->tree = clone_below(tools, path_below(op->source, plan->tools->source) + 1,
					    INERT | (writable ? 0 : MOUNT_ATTR_RDONLY))) >= 0)
			op->writable = writable;
		if (mounts_apply(plan, built, op, err) < 0)
			return -1;
	}
	umask(mask);
	for_each_op(op, plan)
		if (op->frozen && freeze(built->root, op->target, err) < 0)
			return -1;
	return plan->image && plan->image->writable ? 0 : freeze(built->root, "/", err);
}

int rootfs_show_interfaces(const struct rootfs_plan *plan, const struct rootfs *built,
			   struct sbx_error *err)
{
	auto_fd sysfs =
		new_filesystem("sysfs", NULL, INERT | MOUNT_ATTR_NOEXEC | MOUNT_ATTR_RDONLY);

	if (sysfs < 0 && (errno == EPERM || errno == ENODEV))
		return 0;
	/* Older kernels copy only from a mount that is attached. It goes with the host's tree. */
	if (sysfs < 0 || move_mount(sysfs, "", AT_FDCWD, "/sys", MOVE_MOUNT_F_EMPTY_PATH) < 0)
		return fail_errno(err, "mount a sysfs");
	for_each_op(op, plan) {
		auto_fd target = op->kind == MOUNT_INTERFACES ? mounts_open_target(built, op) : -1;
		auto_fd tree = target < 0 ? -1
					  : open_tree(sysfs, op->target + strlen("/sys/"),
						      OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);

		if (target >= 0 && (tree < 0 || mounts_attach(tree, target) < 0))
			return fail_errno(err, "mount %s", op->target);
	}
	return 0;
}

int rootfs_enter(const struct rootfs_plan *plan, const struct rootfs *built, struct sbx_error *err)
{
	/* pivot_root(2) describes this form, which needs no directory to put the old root in. */
	if (fchdir(built->root) < 0 || syscall(SYS_pivot_root, ".", ".") < 0 ||
	    umount2(".", MNT_DETACH) < 0 || chdir("/") < 0)
		return fail_errno(err, "switch to the new root");
	/* So that a mount which is made later reaches the namespaces within this one. */
	if (plan->nested && mount(NULL, "/", NULL, MS_REC | MS_SHARED, NULL) < 0)
		return fail_errno(err, "share the root's mounts");
	return 0;
}
