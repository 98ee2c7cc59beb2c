/*
 * A rootless overlay cannot rename a directory that its lower layer has, so that is first rebuilt
 * in the upper layer. A hard link copies its file up, which gives it another inode, and a local
 * `git clone` takes that for an attack; told EXDEV, git copies instead.
 *
 * The caller can change its arguments once they have been read. That gains it nothing: the system
 * call is one that it may make, and rebuilding a directory changes nothing that it sees.
 */
#include "runtime/supervisor/renames.h"

#include <linux/magic.h>
#include <linux/openat2.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/vfs.h>

#include "base/copy.h"
#include "base/fd.h"
#include "base/tree.h"

/* A read may not cross into a page that is missing, so there is a piece for each page. */
static bool read_text(pid_t pid, uint64_t address, char text[PATH_MAX])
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

/* Gives one of the two paths of a system call from the sandbox's root. */
static bool read_path(const struct seccomp_notif *call, bool has_dirs, size_t which,
		      char whole[2 * PATH_MAX])
{
	int dir = has_dirs ? (int)call->data.args[2 * which] : AT_FDCWD;
	char path[PATH_MAX], base[PATH_MAX] = "";
	struct short_text link = dir == AT_FDCWD ? text_of("/proc/%u/cwd", call->pid)
						 : text_of("/proc/%u/fd/%d", call->pid, dir);

	if (!read_text((pid_t)call->pid, call->data.args[has_dirs ? 2 * which + 1 : which], path) ||
	    (*path != '/' && !path_read_symlink(AT_FDCWD, link.text, base)))
		return false;
	snprintf(whole, 2 * (size_t)PATH_MAX, "%s/%s", base, path);
	return true;
}

/* Whether a path lies in the overlay and the host has it too. Leaves it free of symlinks. */
static bool is_in_lower(const struct sandbox *sandbox, char path[2 * PATH_MAX], unsigned flags)
{
	struct open_how how = { O_PATH | O_NOFOLLOW | O_CLOEXEC | flags,
				.resolve = RESOLVE_IN_ROOT };
	auto_fd fd =
		(int)syscall(SYS_openat2, sandbox->overmounts.root.root, path, &how, sizeof(how));
	char host[2 * PATH_MAX];
	struct statfs home;

	if (fd < 0 || fstatfs(fd, &home) < 0 || home.f_type != OVERLAYFS_SUPER_MAGIC ||
	    !path_read_symlink(AT_FDCWD, fd_path(fd), path))
		return false;

	const char *rest = path_below(path, sandbox->plan.workspace_at);

	print_into(host, "%s%s", sandbox->plan.workspace, rest ? rest : "");
	return rest && *rest && faccessat(AT_FDCWD, host, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

static int move_dir(int from, const char *name, int to, const char *new_name, int depth);

static int move_entries(int from, int to, int depth)
{
	auto_dir dir = dir_open(from, ".");

	for_each_entry(entry, dir)
		if (renameat(from, entry->d_name, to, entry->d_name) < 0 &&
		    (errno != EXDEV ||
		     move_dir(from, entry->d_name, to, entry->d_name, depth + 1) < 0))
			return -1;
	return errno ? -1 : 0;
}

/* The kernel copies each file up as it is renamed. After a failure, all is moved back. */
static int move_dir(int from, const char *name, int to, const char *new_name, int depth)
{
	auto_fd old =
		depth < TREE_MAX_DEPTH ? path_open_direct(from, name, O_RDONLY | O_DIRECTORY) : -1;
	struct copy_item item = { 0 };
	auto_buffer attributes = { 0 };

	if (old < 0 || fstat(old, &item.status) < 0 || copy_read_attributes(old, &attributes) < 0 ||
	    mkdirat(to, new_name, S_IRWXU) < 0)
		return -1;

	auto_fd new = path_open_direct(to, new_name, O_RDONLY | O_DIRECTORY);

	item.attributes = attributes;
	if (new >= 0 && move_entries(old, new, depth) == 0 &&
	    copy_metadata(new, &item, COPY_EXACT) == 0 &&
	    (depth ? unlinkat(from, name, AT_REMOVEDIR) : renameat(to, new_name, from, name)) == 0)
		return 0;
	move_entries(new, old, depth);
	unlinkat(to, new_name, AT_REMOVEDIR);
	return -1;
}

struct rebuild {
	const struct sandbox *sandbox;
	char *path;
};

static int rebuild_inside(void *context, struct sbx_error *err)
{
	const struct rebuild *rebuild = context;
	char *slash = strrchr(rebuild->path, '/');

	*slash = '\0';
	if (overmounts_enter(rebuild->sandbox, err) < 0)
		return -1;

	auto_fd parent = path_open_direct(rebuild->sandbox->overmounts.root.root, rebuild->path + 1,
					  O_PATH | O_DIRECTORY);

	return move_dir(parent, slash + 1, parent, text_of(".sbx-rename-%d", getpid()).text, 0);
}

int renames_prepare(struct sandbox *sandbox, const struct seccomp_notif *call, const char *name)
{
	char from[2 * PATH_MAX], to[2 * PATH_MAX];
	bool has_dirs = strstr(name, "at");

	if (!read_path(call, has_dirs, 0, from))
		return 0;
	if (text_after(name, "link"))
		return strstr(from, "/objects/") && is_in_lower(sandbox, from, 0) ? EXDEV : 0;
	if (!is_in_lower(sandbox, from, O_DIRECTORY) || !read_path(call, has_dirs, 1, to))
		return 0;
	path_clean(to);
	/* If this fails, the system call gets the kernel's own EXDEV. */
	if (path_below(to, sandbox->plan.workspace_at))
		helper_run(0, rebuild_inside, &(struct rebuild){ sandbox, from }, NO_ERROR);
	return 0;
}
