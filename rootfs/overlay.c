/*
 * Mounts an overlay, in init. Its layers are named to the kernel by descriptor, so that no path is
 * looked up twice and none needs escaping. Overlayfs takes only layers that are attached somewhere,
 * so they, and the overlay until it is moved, sit on a directory of the host's root, which is about
 * to go.
 */
#include "rootfs/rootfs.h"

#include <sys/mount.h>

#include "base/fd.h"
#include "base/path.h"

#define STAGING "/proc/fs"

static int open_layer(const char *path, int tree)
{
	if (tree < 0)
		return path_open_direct(AT_FDCWD, path, O_PATH | O_DIRECTORY);

	auto_fd attached = tree;

	return move_mount(tree, "", AT_FDCWD, STAGING, MOVE_MOUNT_F_EMPTY_PATH) < 0
		       ? -1
		       : fd_take(&attached);
}

static int describe(const struct overlay *overlay, int lower, int dir, struct buffer *options,
		    struct buffer *opened)
{
	buffer_printf(
		options,
		"userxattr,index=off,%supperdir=/proc/self/fd/%d/%s,workdir=/proc/self/fd/%d/%s,lowerdir=",
		overlay->disposable ? "volatile," : "", dir, overlay->upper, dir, overlay->work);
	if (!overlay->layers.size)
		buffer_printf(options, "/proc/self/fd/%d", lower);
	for_each_string(name, &overlay->layers) {
		int layer = path_open_direct(lower, name, O_PATH | O_DIRECTORY);

		if (layer < 0)
			return -1;
		buffer_push(opened, layer);
		buffer_printf(options, "%s/proc/self/fd/%d",
			      name == overlay->layers.data ? "" : ":", layer);
	}
	return options->failed ? -1 : 0;
}

/* Returns the mount. Sets errno. */
static int mount_layers(const struct mount_op *op, int lower, int dir, int lowest)
{
	CLEANUP(fd_close_all) struct buffer opened = { 0 };
	auto_buffer options = { 0 };

	if (describe(op->overlay, lower, dir, &options, &opened) < 0)
		return -1;
	if (lowest >= 0)
		buffer_printf(&options, ":/proc/self/fd/%d", lowest);
	/* The newer mount API takes only 256 bytes of options, which is a dozen layers. */
	return mount("overlay", STAGING, "overlay",
		     MS_NOSUID | MS_NODEV | (op->no_code ? MS_NOEXEC : 0), options.data) < 0
		       ? -1
		       : open(STAGING, O_PATH | O_CLOEXEC);
}

/* It fails if something is mounted beneath the home directory, for one. */
int overlay_mount_tools(const struct mount_op *tools, int backing, bool *writable)
{
	const struct overlay *overlay = tools->overlay;
	auto_fd lower = open_layer(tools->source, tools->tree);
	auto_fd stored = overlay->dir ? open_layer(overlay->dir, overlay->tree) : -1;
	bool has_upper = overlay->dir ? stored >= 0
				      : mkdirat(backing, overlay->upper, 0700) == 0 &&
						mkdirat(backing, overlay->work, 0700) == 0;
	int mounted = lower >= 0 && has_upper
			      ? mount_layers(tools, lower, overlay->dir ? stored : backing, -1)
			      : -1;

	return (*writable = mounted >= 0) ? mounted : fd_take(&lower);
}

int overlay_mount(const struct mount_op *op, int bottom, struct sbx_error *err)
{
	auto_fd lower = open_layer(op->source, op->tree);
	auto_fd lowest = bottom < 0 ? -1 : open_layer(NULL, bottom);
	auto_fd dir = lower < 0 ? -1 : open_layer(op->overlay->dir, op->overlay->tree);

	if (dir < 0)
		return fail_errno(err, "open the layers of %s", op->target);

	int mounted = mount_layers(op, lower, dir, lowest);

	if (mounted >= 0)
		return mounted;
	error_set_errno(err, "mount an overlay on %s", op->target);
	if (err->code == ENODEV || err->code == EPERM)
		return fail_advise(err,
				   "it needs a kernel module: as root, run `modprobe overlay`");
	return fail_advise(
		err,
		"there must be no mount beneath %s, and %s must be on a local file system that is not itself an overlay; XDG_DATA_HOME moves it",
		op->source, op->overlay->dir);
}
