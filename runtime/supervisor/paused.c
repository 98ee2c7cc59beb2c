/*
 * Reads the paths of a system call that waits. The caller can change them afterwards, which gains
 * it nothing: the system call is one that it may make, on any path.
 */
#include "runtime/supervisor/paused.h"

#include <linux/magic.h>
#include <linux/openat2.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/vfs.h>

#include "base/fd.h"
#include "runtime/supervisor/removals.h"
#include "runtime/supervisor/renames.h"

bool paused_read(pid_t pid, uint64_t address, void *data, size_t size)
{
	struct iovec theirs = { (void *)address, size }; /* NOLINT(performance-no-int-to-ptr) */

	return process_vm_readv(pid, &(struct iovec){ data, size }, 1, &theirs, 1, 0) ==
	       (ssize_t)size;
}

/* A read may not cross into a page that is missing, so there is a piece for each page. */
bool paused_read_text(pid_t pid, uint64_t address, char text[PATH_MAX])
{
	size_t first = PATH_MAX - address % PATH_MAX;
	/* NOLINTBEGIN(performance-no-int-to-ptr) */
	struct iovec theirs[] = { { (void *)address, first },
				  { (void *)(address + first), PATH_MAX - first } };
	/* NOLINTEND(performance-no-int-to-ptr) */
	ssize_t got = process_vm_readv(pid, &(struct iovec){ text, PATH_MAX }, 1, theirs,
				       COUNT(theirs), 0);

	return got > 0 && memchr(text, '\0', (size_t)got);
}

bool paused_read_path(const struct seccomp_notif *call, bool has_dirs, size_t which,
		      char whole[2 * PATH_MAX])
{
	int dir = has_dirs ? (int)call->data.args[2 * which] : AT_FDCWD;
	char path[PATH_MAX], base[PATH_MAX] = "";
	struct short_text link = dir == AT_FDCWD ? text_of("/proc/%u/cwd", call->pid)
						 : text_of("/proc/%u/fd/%d", call->pid, dir);

	if (!paused_read_text((pid_t)call->pid, call->data.args[has_dirs ? 2 * which + 1 : which],
			      path) ||
	    (*path != '/' &&
	     (!*path || !path_read_symlink(AT_FDCWD, link.text, base) || *base != '/')))
		return false;
	snprintf(whole, 2 * (size_t)PATH_MAX, "%s/%s", base, path);
	return true;
}

int paused_resolve(const struct sandbox *sandbox, char path[2 * PATH_MAX], unsigned flags)
{
	struct open_how how = { O_PATH | O_NOFOLLOW | O_CLOEXEC | flags,
				.resolve = RESOLVE_IN_ROOT };
	auto_fd fd =
		(int)syscall(SYS_openat2, sandbox->overmounts.root.root, path, &how, sizeof(how));

	return fd < 0 || !path_read_symlink(AT_FDCWD, fd_path(fd), path) ? -1 : fd_take(&fd);
}

/* Whether it lies in the overlay of a cow workspace, and the host has it too. */
static bool is_in_lower(const struct sandbox *sandbox, char path[2 * PATH_MAX], unsigned flags)
{
	auto_fd fd = sandbox->plan.cow ? paused_resolve(sandbox, path, flags) : -1;
	const char *rest = fd < 0 ? NULL : path_below(path, sandbox->plan.workspace_at);
	char host[3 * PATH_MAX];
	struct statfs home;

	if (!rest || !*rest || fstatfs(fd, &home) < 0 || home.f_type != OVERLAYFS_SUPER_MAGIC)
		return false;
	print_into(host, "%s%s", sandbox->plan.workspace, rest);
	return faccessat(AT_FDCWD, host, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

static bool is_mount_point(const struct sandbox *sandbox, char path[2 * PATH_MAX], mode_t type)
{
	auto_fd fd = paused_resolve(sandbox, path, 0);
	struct statx status;

	return fd >= 0 && statx(fd, "", AT_EMPTY_PATH, STATX_TYPE, &status) == 0 &&
	       status.stx_attributes & STATX_ATTR_MOUNT_ROOT && (status.stx_mode & S_IFMT) == type;
}

int paused_take(struct sandbox *sandbox, const struct seccomp_notif *call, const char *name)
{
	char from[2 * PATH_MAX], to[2 * PATH_MAX];
	bool has_dirs = strstr(name, "at");

	if ((text_after(name, "unlink") && !(has_dirs && call->data.args[2] & AT_REMOVEDIR)) ||
	    !paused_read_path(call, has_dirs, 0, from))
		return FILTER_GO_ON;
	if (text_lists("rmdir unlinkat", name, " "))
		return is_mount_point(sandbox, from, S_IFDIR) && removals_remove_dir(sandbox, from)
			       ? 0
			       : FILTER_GO_ON;
	/* A hard link copies its file up, and a local `git clone` takes the new inode for an
	 * attack. */
	if (text_after(name, "link"))
		return strstr(from, "/objects/") && is_in_lower(sandbox, from, 0) ? EXDEV
										  : FILTER_GO_ON;
	if (!paused_read_path(call, has_dirs, 1, to))
		return FILTER_GO_ON;
	if (sandbox->plan.watched_count && !(strchr(name, '2') && call->data.args[4]) &&
	    is_mount_point(sandbox, to, S_IFREG)) {
		auto_fd source = paused_resolve(sandbox, from, 0);

		return source >= 0 && removals_replace_file(sandbox, from, to) ? 0 : FILTER_GO_ON;
	}
	path_clean(to);
	if (is_in_lower(sandbox, from, O_DIRECTORY) && path_below(to, sandbox->plan.workspace_at))
		renames_rebuild_dir(sandbox, from);
	return FILTER_GO_ON;
}
