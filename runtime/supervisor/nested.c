/*
 * The kernel refuses to rename or remove a mount point only if it is one in the caller's own mount
 * namespace. From a nested one that has dropped its copy of an overmount, a command could thus move
 * or replace a hidden or protected file. So a helper in the sandbox's own namespace makes each such
 * system call in its place: with the command's root and descriptors, and the sandbox's rights.
 */
#include "runtime/supervisor/nested.h"

#include <linux/capability.h>
#include <linux/major.h>
#include <linux/openat2.h>
#include <sys/capability.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

#include "base/fd.h"
#include "runtime/supervisor/paused.h"

struct deputy {
	const struct sandbox *sandbox;
	int channel, processes; /* the second is the host's /proc */
};

struct operand {
	int dir;
	char path[PATH_MAX];
};

static void operand_close(struct operand *operand)
{
	fd_close(&operand->dir);
}

/* To the helper, /proc/self is not the caller. Returns the directory that the rest starts at. */
static int take_own_link(char *path, int dir)
{
	char *rest = NULL;
	long own = AT_FDCWD;

	if (text_matches("/proc/self/fd/* /dev/fd/*", path))
		own = strtol(strstr(path, "fd/") + 3, &rest, 10);
	else if (text_after(path, "/proc/self/cwd/"))
		rest = strstr(path, "cwd") + 3;
	if (!rest || *rest != '/' || !rest[strspn(rest, "/")])
		return dir;
	rest += strspn(rest, "/");
	memmove(path, rest, strlen(rest) + 1);
	return (int)own;
}

static bool read_operand(const struct deputy *deputy, const struct seccomp_notif *call,
			 bool has_dirs, size_t which, struct operand *operand)
{
	int dir = has_dirs ? (int)call->data.args[2 * which] : AT_FDCWD;

	if (!paused_read_text((pid_t)call->pid, call->data.args[has_dirs ? 2 * which + 1 : which],
			      operand->path))
		return false;
	dir = take_own_link(operand->path, dir);

	struct short_text link = dir == AT_FDCWD ? text_of("%u/cwd", call->pid)
						 : text_of("%u/fd/%d", call->pid, dir);

	operand->dir = openat(deputy->processes, link.text, O_PATH | O_CLOEXEC);
	return true;
}

/* The kernel checks only the helper's namespace, so this keeps an inner sandbox's mounts. */
static bool is_mount_point(const struct operand *operand)
{
	struct statx status;

	return statx(operand->dir, operand->path, AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT, 0,
		     &status) == 0 &&
	       status.stx_attributes & STATX_ATTR_MOUNT_ROOT;
}

static int use_capabilities(uint32_t effective)
{
	struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3 };

	return capset(&header, (struct __user_cap_data_struct[2]){
				       { effective, CAPS_OVER_FILES | 1 << CAP_SYS_CHROOT |
							    1 << CAP_SYS_PTRACE } });
}

/*
 * For a root caller the filter refuses openat2, which could make a set-id file, and bubblewrap
 * cannot do without it. It only names things with it, so that much is done here. The kernel hands
 * over no O_PATH descriptor: the caller gets one for reading, and for /dev/tty that of /dev/null.
 */
static int open_for(const struct deputy *deputy, const struct seccomp_notif *call,
		    const struct operand *file, struct open_how asked)
{
	struct open_how how = { O_PATH | O_CLOEXEC | (asked.flags & (O_DIRECTORY | O_NOFOLLOW)),
				.resolve = asked.resolve | RESOLVE_NO_MAGICLINKS };
	auto_fd named = (int)syscall(SYS_openat2, file->dir, file->path, &how, sizeof(how));
	struct stat status;

	if (!(asked.flags & (O_PATH | O_DIRECTORY)) || asked.flags & (O_ACCMODE | O_CREAT))
		return ENOSYS;
	if (named < 0 || fstat(named, &status) < 0)
		return errno;
	if (S_ISCHR(status.st_mode) && status.st_rdev == makedev(TTYAUX_MAJOR, 0) &&
	    !strcmp(file->path, "/dev/tty"))
		return open_for(deputy, call, &(struct operand){ file->dir, "/dev/null" }, asked);
	if (!S_ISDIR(status.st_mode) && !S_ISREG(status.st_mode) &&
	    !(S_ISCHR(status.st_mode) && major(status.st_rdev) == MEM_MAJOR))
		return ENOSYS;

	auto_fd opened = openat(deputy->processes, text_of("self/fd/%d", named).text,
				O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	struct seccomp_notif_addfd gift = { call->id, SECCOMP_ADDFD_FLAG_SEND, (unsigned)opened,
					    .newfd_flags = asked.flags & O_CLOEXEC };

	return opened < 0 || ioctl(deputy->sandbox->refusals.fd, SECCOMP_IOCTL_NOTIF_ADDFD, &gift) <
				       0
		       ? errno
		       : 0;
}

/* Returns 0 or an errno value. */
static int perform(const struct deputy *deputy, const struct seccomp_notif *call, const char *name)
{
	const struct sandbox *sandbox = deputy->sandbox;
	CLEANUP(operand_close) struct operand from = { -1 }, to = { -1 };
	bool has_dirs = strstr(name, "at"), renames = text_after(name, "rename");
	bool opens = !strcmp(name, "openat2");
	struct open_how how = { 0 };

	if (use_capabilities(CAPS_OVER_FILES | 1 << CAP_SYS_CHROOT | 1 << CAP_SYS_PTRACE) < 0)
		return errno;
	if (!read_operand(deputy, call, has_dirs, 0, &from) ||
	    (renames && !read_operand(deputy, call, has_dirs, 1, &to)))
		return EFAULT;
	if (opens && !paused_read((pid_t)call->pid, call->data.args[2], &how, sizeof(how)))
		return EFAULT;

	auto_fd root =
		openat(deputy->processes, text_of("%u/root", call->pid).text, O_PATH | O_CLOEXEC);

	/* While the call still waits, its pid is not another process's. */
	if (root < 0 || ioctl(sandbox->refusals.fd, SECCOMP_IOCTL_NOTIF_ID_VALID, &call->id) < 0 ||
	    fchdir(root) < 0 || chroot(".") < 0 ||
	    use_capabilities(sandbox->plan.ns.uid ? 0 : CAPS_OVER_FILES) < 0)
		return errno;
	if (opens)
		return open_for(deputy, call, &from, how);
	if (is_mount_point(&from) || (renames && is_mount_point(&to)))
		return EBUSY;

	int status = renames ? renameat2(from.dir, from.path, to.dir, to.path,
					 strchr(name, '2') ? (unsigned)call->data.args[4] : 0)
			     : unlinkat(from.dir, from.path,
					has_dirs                ? (int)call->data.args[2]
					: strcmp(name, "rmdir") ? 0
								: AT_REMOVEDIR);

	return status < 0 ? errno : 0;
}

static int serve(void *context, struct sbx_error *err)
{
	struct deputy *deputy = context;
	int listener = deputy->sandbox->refusals.fd;

	deputy->processes = fd_open_dir(AT_FDCWD, "/proc");
	if (overmounts_enter(deputy->sandbox, err) < 0 ||
	    fd_close_others((int[]){ deputy->channel, deputy->processes, listener }, 3) < 0)
		return -1;
	for (;;) {
		auto_message request = { 0 };

		if (channel_receive(deputy->channel, &request) <= 0)
			return 0;
		filter_resume(listener, request.body,
			      perform(deputy, request.body, request.data.data));
	}
}

static int start(struct sandbox *sandbox)
{
	auto_pair(ends);

	if (channel_pair(ends) < 0 ||
	    helper_start(&sandbox->nested.helper, 0, serve, &(struct deputy){ sandbox, ends[1] },
			 NO_ERROR) < 0)
		return -1;
	return sandbox->nested.channel = fd_take(&ends[0]);
}

void nested_delegate(struct sandbox *sandbox, const struct seccomp_notif *call, const char *name)
{
	if ((sandbox->nested.channel < 0 && start(sandbox) < 0) ||
	    channel_post(sandbox->nested.channel, BODY_OF(*call), .data = buffer_of_text(name)) < 0)
		filter_resume(sandbox->refusals.fd, call, EPERM);
}

void nested_finish(struct sandbox *sandbox, const struct seccomp_notif *call, const char *name)
{
	struct stat own, callers;

	if (fstat(sandbox->overmounts.mounts, &own) == 0 &&
	    stat(text_of("/proc/%u/ns/mnt", call->pid).text, &callers) == 0 &&
	    own.st_ino == callers.st_ino)
		filter_resume(sandbox->refusals.fd, call, FILTER_GO_ON);
	else
		nested_delegate(sandbox, call, name);
}

void nested_close(struct sandbox *sandbox)
{
	if (sandbox->nested.channel < 0)
		return;
	fd_close(&sandbox->nested.channel);
	kill(sandbox->nested.helper.pid, SIGKILL);
	helper_finish(&sandbox->nested.helper, NO_ERROR);
}
