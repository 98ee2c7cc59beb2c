/*
 * Keeps overmounts in place. When the host replaces a file, the kernel drops every mount on it, so
 * the supervisor watches each overmount's directory and has a short-lived helper mount it again.
 *
 * The watching is dnotify's. Closing an inotify descriptor waits for a grace period, longer than a
 * whole run, and a user may have only 128 of them.
 */
#include "runtime/supervisor/overmounts.h"

#include <linux/nsfs.h>
#include <linux/securebits.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>

#include "base/fd.h"
#include "runtime/supervisor/following.h"

static bool can_be_lost(const struct mount_op *op)
{
	return mount_is_overmount(op) && !op->make_target && !op->dormant &&
	       !path_below(op->target, "/sys");
}

/* Watches the nearest directory above a path that exists, unless that is done already. */
static int watch_above(struct overmounts *overmounts, const char *target, struct buffer *watched,
		       struct sbx_error *err)
{
	char path[PATH_MAX];

	print_into(path, "%s", target);
	for (char *slash; (slash = strrchr(path, '/')) && slash > path;) {
		*slash = '\0';
		if (strings_hold(watched, path))
			return 0;

		int dir = dir_watch(
			path_open_direct(overmounts->root.root, path + 1, O_RDONLY | O_DIRECTORY),
			SIGIO, DN_CREATE);

		if (dir < 0 && (errno == ENOENT || errno == ENOTDIR || errno == ELOOP))
			continue;
		if (dir < 0)
			return fail_errno(err, "watch %s for changes", path);
		buffer_push(&overmounts->dirs, dir);
		strings_add(watched, path);
		break;
	}
	return 0;
}

static int watch_dirs(struct sandbox *sandbox, struct sbx_error *err)
{
	CLEANUP(fd_close_all) struct buffer old = buffer_take(&sandbox->overmounts.dirs);
	auto_buffer watched = { 0 };

	for_each_op(op, &sandbox->plan.rootfs)
		if (can_be_lost(op) &&
		    watch_above(&sandbox->overmounts, op->target, &watched, err) < 0)
			return -1;
	return 0;
}

int overmounts_enter_users(const struct sandbox *sandbox, struct sbx_error *err)
{
	auto_fd users = ioctl(sandbox->overmounts.mounts, NS_GET_USERNS);

	/* Root in an image would lose its capabilities as it became the image's user. */
	if (users < 0 || setns(users, CLONE_NEWUSER) < 0 ||
	    prctl(PR_SET_SECUREBITS, SECBIT_NO_SETUID_FIXUP) < 0)
		return fail_errno(err, "enter the sandbox's user namespace");
	return ns_become(sandbox->plan.ns.uid, sandbox->plan.ns.gid, err);
}

int overmounts_enter_mounts(const struct sandbox *sandbox, struct sbx_error *err)
{
	return setns(sandbox->overmounts.mounts, CLONE_NEWNS) < 0
		       ? fail_errno(err, "enter the sandbox's mount namespace")
		       : 0;
}

int overmounts_enter(const struct sandbox *sandbox, struct sbx_error *err)
{
	return overmounts_enter_users(sandbox, err) < 0 ? -1
							: overmounts_enter_mounts(sandbox, err);
}

static int restore_from_inside(void *context, struct sbx_error *err)
{
	const struct sandbox *sandbox = context;

	return overmounts_enter(sandbox, err) < 0
		       ? -1
		       : rootfs_restore_overmounts(&sandbox->plan.rootfs, &sandbox->overmounts.root,
						   err);
}

/* Watch first, and then look: whatever changes in between brings another notice. */
int overmounts_restore(struct sandbox *sandbox, struct sbx_error *err)
{
	if (watch_dirs(sandbox, err) < 0)
		return -1;
	following_renew(sandbox);
	/* The helper stays outside the pid namespace, where no command can see it. */
	for_each_op(op, &sandbox->plan.rootfs)
		if (can_be_lost(op) && rootfs_is_exposed(&sandbox->overmounts.root, op))
			return helper_run(0, restore_from_inside, sandbox, err) < 0
				       ? fail_in(err,
						 "a protected file was replaced and cannot be overmounted again")
				       : 0;
	return 0;
}

static void notice_change(struct watch *watch)
{
	struct sandbox *sandbox = CONTAINER_OF(watch, struct sandbox, overmounts.notices);
	struct sbx_error err;

	signals_next(watch);
	if (sandbox->lost)
		return;
	if (overmounts_restore(sandbox, &err) < 0)
		sandbox_lose(sandbox, &err);
}

int overmounts_watch(struct sandbox *sandbox, struct message *root, struct sbx_error *err)
{
	struct overmounts *overmounts = &sandbox->overmounts;

	if (root->fd_count != 3)
		return fail(err, EBADMSG, "init did not hand over its root");
	overmounts->root = (struct rootfs){ fd_take(&root->fds[0]), fd_take(&root->fds[1]) };
	overmounts->mounts = fd_take(&root->fds[2]);
	overmounts->notices = watch_of(sandbox->loop, -1, notice_change);
	if (signals_watch(&overmounts->notices, SIGNALS(SIGIO)) < 0)
		return fail_errno(err, "watch for changes");
	if (guard_attach(&sandbox->guard, overmounts->root.backing, err) < 0)
		return -1;
	return overmounts_restore(sandbox, err);
}

void overmounts_close(struct overmounts *overmounts)
{
	fd_close_all(&overmounts->dirs);
	watch_close(&overmounts->notices);
	fd_close(&overmounts->root.root);
	fd_close(&overmounts->root.backing);
	fd_close(&overmounts->mounts);
}

bool overmounts_has_content(const struct sandbox *sandbox, const char *path)
{
	int root = sandbox->overmounts.root.root;
	auto_dir dir = dir_open(root, path + 1);

	return dir ? dir_next(dir) != NULL
		   : faccessat(root, path + 1, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}
