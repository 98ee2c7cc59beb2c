/*
 * Makes mount points, and the files and symlinks that need no mount. An image and a home that lasts
 * are hostile, so no symlink is followed.
 */
#include "rootfs/rootfs.h"

#include <sys/random.h>

#include "base/fd.h"

/* A copy in a home that lasts has this time, until a command changes the file. */
enum { UNTOUCHED_S = 1 };

static bool is_file(const struct mount_op *op)
{
	return op->kind == MOUNT_FILE || op->kind == MOUNT_TEXT || op->kind == MOUNT_DEVICE ||
	       op->kind == MOUNT_LOADER || (op->kind == MOUNT_BIND && !S_ISDIR(op->mode));
}

static int make_entry(int dir, const char *name, const struct mount_op *op)
{
	if (op->kind == MOUNT_SYMLINK)
		return symlinkat(op->source ? op->source : "", dir, name);
	if (op->kind == MOUNT_FILE)
		return file_create(dir, name, op->source, 0644);
	return is_file(op) ? mknodat(dir, name, S_IFREG | 0644, 0) : mkdirat(dir, name, 0755);
}

static struct short_text spare_name(const char *name)
{
	uint32_t salt = 0;

	return getrandom(&salt, sizeof(salt), 0) < 0
		       ? text_of("%.200s" KEPT_MARK, name)
		       : text_of("%.200s" KEPT_MARK "%08x", name, salt);
}

/* What an earlier run left in the way must not stop every later one. It is kept, renamed. */
static void clear_way(int dir, const char *name, mode_t type)
{
	struct stat status;

	if (fstatat(dir, name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
	    (status.st_mode & S_IFMT) != type &&
	    (type != S_IFLNK || !S_ISDIR(status.st_mode) || unlinkat(dir, name, AT_REMOVEDIR) < 0))
		renameat(dir, name, dir, spare_name(name).text);
}

/* Cuts the path at its last slash. `lasting` is how much of it leads to a home that lasts. */
static int open_parent(int root, char *path, size_t lasting)
{
	char *slash = strrchr(path, '/');

	if (!slash)
		return fd_dup(root);
	*slash = '\0';

	bool may_clear = lasting && (size_t)(slash - path) >= lasting;
	int parent = path_open_direct(root, path, O_PATH | O_DIRECTORY);

	if (parent >= 0 || (errno != ENOENT && !may_clear))
		return parent;

	const char *name = path_name(path);
	auto_fd above = open_parent(root, path, lasting);

	if (may_clear)
		clear_way(above, name, S_IFDIR);
	/* gpg warns of a directory that others can read. */
	if (above < 0 ||
	    (mkdirat(above, name, strcmp(name, ".gnupg") ? 0755 : 0700) < 0 && errno != EEXIST))
		return -1;
	return path_open_direct(above, name, O_PATH | O_DIRECTORY);
}

/* Keeps a copy of the host's file or symlink up to date, unless a command has changed it. */
static int refresh(int dir, const char *name, const struct mount_op *op)
{
	struct stat status;
	bool exists = fstatat(dir, name, &status, AT_SYMLINK_NOFOLLOW) == 0;
	char target[PATH_MAX];

	if (exists && status.st_mtime != UNTOUCHED_S)
		return 0;
	if (!op->source)
		return exists ? unlinkat(dir, name, 0) : 0;

	auto_buffer now = file_load(dir, name, strlen(op->source));
	const char *text = now.data ? now.data : path_read_symlink(dir, name, target);

	if (text && !strcmp(text, op->source))
		return 0;

	struct short_text temp = spare_name(name);
	const struct timespec times[] = { { UNTOUCHED_S }, { UNTOUCHED_S } };

	return make_entry(dir, temp.text, op) < 0 ||
			       utimensat(dir, temp.text, times, AT_SYMLINK_NOFOLLOW) < 0
		       ? -1
		       : renameat(dir, temp.text, dir, name);
}

int targets_make(int root, const struct mount_op *op)
{
	const char *name = path_name(op->target);
	bool is_copy = op->kind == MOUNT_FILE || op->kind == MOUNT_SYMLINK;
	char path[PATH_MAX];

	if (is_copy && !op->source &&
	    faccessat(root, op->target + 1, F_OK, AT_SYMLINK_NOFOLLOW) < 0)
		return 0;
	print_into(path, "%s", op->target + 1);

	bool is_top = !strchr(path, '/');
	auto_fd parent = is_top ? -1 : open_parent(root, path, op->lasting_length);

	if (parent < 0 && !is_top)
		return -1;
	if (op->lasting_length && op->kind != MOUNT_FILE)
		clear_way(parent, name, is_copy ? S_IFLNK : is_file(op) ? S_IFREG : S_IFDIR);
	if (op->lasting_length && is_copy)
		return refresh(parent, name, op);
	return make_entry(is_top ? root : parent, name, op) == 0 || errno == EEXIST ? 0 : -1;
}
