/* The reading half of a copy. The tree may change meanwhile. */
#include "base/copy.h"

#include <linux/magic.h>
#include <sys/vfs.h>
#include <sys/xattr.h>

#include "base/fd.h"
#include "base/path.h"
#include "base/tree.h"

struct reader {
	struct copy_sink *sink;
	struct sbx_error *err;
	dev_t checked; /* the last file system that was found not to be /proc */
	char target[PATH_MAX];
};

struct source {
	int parent;
	const char *name, *shown;
	int at_flags; /* AT_SYMLINK_NOFOLLOW, but for a tree that is named by its descriptor */
};

int copy_read_attributes(int file, struct buffer *attributes)
{
	ssize_t size = flistxattr(file, NULL, 0);

	if (size <= 0)
		return size < 0 && errno != ENOTSUP ? -1 : 0;

	auto_free char *names = malloc(XATTR_LIST_MAX + XATTR_SIZE_MAX);

	if (!names || (size = flistxattr(file, names, XATTR_LIST_MAX)) < 0)
		return -1;
	for_each_string(name, &buffer_of(names, (size_t)size)) {
		if (!text_matches("user.* " ACL_ATTRIBUTE " " DEFAULT_ACL_ATTRIBUTE, name))
			continue;

		ssize_t length = fgetxattr(file, name, names + XATTR_LIST_MAX, XATTR_SIZE_MAX);

		/* ENODATA: it has been removed meanwhile. */
		if (length < 0 && errno == ENODATA)
			continue;
		if (length < 0)
			return -1;
		strings_add(attributes, name);
		buffer_add(attributes, &(uint32_t){ (uint32_t)length }, sizeof(uint32_t));
		buffer_add(attributes, names + XATTR_LIST_MAX, (size_t)length);
	}
	return attributes->failed ? -1 : 0;
}

static int read_item(struct reader *reader, struct source source, int depth);

static int read_dir(struct reader *reader, int *fd, const char *shown, int depth)
{
	auto_dir dir = fdopendir(*fd);

	if (dir)
		fd_take(fd);
	for_each_entry(entry, dir)
		if (read_item(reader,
			      (struct source){ dirfd(dir), entry->d_name, entry->d_name,
					       AT_SYMLINK_NOFOLLOW },
			      depth + 1) < 0)
			return -1;
	return errno ? fail_errno(reader->err, "list %s", shown) : 0;
}

/* In /proc, "self" would be the reader, which in a sandbox is a fork of init. */
static int check_file_system(struct reader *reader, int fd, dev_t device, const char *shown)
{
	struct statfs home;

	if (device != reader->checked &&
	    (fstatfs(fd, &home) < 0 || home.f_type == PROC_SUPER_MAGIC))
		return fail(reader->err, EACCES, "%s is in /proc; read it with a command", shown);
	reader->checked = device;
	return 0;
}

static int read_opened(struct reader *reader, struct source source, struct copy_item *item,
		       int depth)
{
	bool is_dir = S_ISDIR(item->status.st_mode);
	auto_fd fd =
		openat(source.parent, source.name,
		       O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC |
			       (source.at_flags ? O_NOFOLLOW : 0) | (is_dir ? O_DIRECTORY : 0));
	auto_buffer attributes = { 0 };

	if (fd < 0 || copy_read_attributes(fd, &attributes) < 0)
		return errno == ENOENT && depth ? 0
						: fail_errno(reader->err, "read %s", source.shown);
	if (check_file_system(reader, fd, item->status.st_dev, source.shown) < 0)
		return -1;
	item->attributes = attributes;
	item->file = is_dir ? -1 : fd;
	if (reader->sink->take(reader->sink, item, reader->err) < 0)
		return -1;
	if (!is_dir)
		return 0;
	item->name = NULL;
	return read_dir(reader, &fd, source.shown, depth) < 0
		       ? -1
		       : reader->sink->take(reader->sink, item, reader->err);
}

static int read_item(struct reader *reader, struct source source, int depth)
{
	struct copy_item item = { source.shown, .file = -1 };

	if (depth > TREE_MAX_DEPTH)
		return fail(reader->err, ELOOP, "%.200s is more than %d directories deep",
			    source.shown, TREE_MAX_DEPTH);
	if (fstatat(source.parent, source.name, &item.status, source.at_flags) < 0 ||
	    (S_ISLNK(item.status.st_mode) &&
	     !(item.target = path_read_symlink(source.parent, source.name, reader->target))))
		return errno == ENOENT && depth ? 0
						: fail_errno(reader->err, "read %s", source.shown);

	mode_t mode = item.status.st_mode;
	mode_t needed = S_ISDIR(mode) ? S_IRUSR | S_IXUSR : S_IRUSR;

	if (!S_ISREG(mode) && !S_ISDIR(mode))
		return reader->sink->take(reader->sink, &item, reader->err);

	/* Its owner can read a file of mode 000 by changing the mode for a moment. */
	bool opened_up =
		(mode & needed) != needed &&
		faccessat(source.parent, source.name, (int)(needed >> 6), AT_EACCESS) < 0 &&
		fchmodat(source.parent, source.name, (mode & 07777) | needed, source.at_flags) == 0;
	int status = read_opened(reader, source, &item, depth);

	if (opened_up && fchmodat(source.parent, source.name, mode & 07777, source.at_flags) < 0 &&
	    status == 0)
		return fail_errno(reader->err, "restore the mode of %s", source.shown);
	return status;
}

int copy_read(int parent, const char *name, struct copy_sink *sink, struct sbx_error *err)
{
	struct short_text itself = text_of("/proc/self/fd/%d", parent);

	return read_item(&(struct reader){ sink, err },
			 name ? (struct source){ parent, name, name, AT_SYMLINK_NOFOLLOW }
			      : (struct source){ AT_FDCWD, itself.text, "the source" },
			 0);
}
