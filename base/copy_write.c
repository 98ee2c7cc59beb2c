/* The writing half of a copy. It trusts nothing about the items that it is given. */
#include "base/copy.h"

#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <search.h>
#include <sys/xattr.h>

#include "base/fd.h"
#include "base/loop.h"
#include "base/path.h"
#include "base/tree.h"

struct level {
	int dir;
	size_t path_size; /* of its parent's path */
	mode_t found;     /* the mode of a directory that existed already; 0 for a new one */
};

struct writer {
	struct copy_sink sink;
	const char *name, *shown;
	unsigned flags;
	struct buffer path;   /* of the item in hand, from the first level */
	void *linked;         /* files with more than one name, that have been written */
	struct buffer closed; /* directories that stay searchable until the end, for hard links */
	struct short_text temp;
	bool begun;
	int depth;
	struct level levels[TREE_MAX_DEPTH + 2];
};

struct linked {
	dev_t device;
	ino_t inode;
	char path[];
};

/* Keeps holes, since a sandbox can make a terabyte of them for free. */
static int copy_contents(int from, int to)
{
	struct stat status;

	if (fstat(from, &status) < 0)
		return -1;
	if (!S_ISREG(status.st_mode))
		return errno = EINVAL, -1;

	off_t at = 0, size = status.st_size;

	if (status.st_blocks * 512 >= size)
		return fd_copy(from, to, (uint64_t)size);
	for (off_t end; at < size && (at = lseek(from, at, SEEK_DATA)) >= 0; at = end)
		if ((end = lseek(from, at, SEEK_HOLE)) < 0 || lseek(from, at, SEEK_SET) < 0 ||
		    lseek(to, at, SEEK_SET) < 0 || fd_copy(from, to, (uint64_t)(end - at)) < 0)
			return -1;
	/* ENXIO: only a hole is left. */
	return at < 0 && errno != ENXIO ? -1 : ftruncate(to, size);
}

/* With an ACL, a mode's group bits are its mask. Without it, they must be the group's own. */
static mode_t mode_without_acl(mode_t mode, const char *acl, size_t size)
{
	struct posix_acl_xattr_entry entry;

	for (size_t at = sizeof(struct posix_acl_xattr_header); at + sizeof(entry) <= size;
	     at += sizeof(entry)) {
		memcpy(&entry, acl + at, sizeof(entry));
		if (le16toh(entry.e_tag) == ACL_GROUP_OBJ)
			mode &= ~(mode_t)S_IRWXG | (mode_t)le16toh(entry.e_perm) << 3;
	}
	return mode;
}

/* An ACL's ids mean something else in another user namespace, so only an exact copy has it. */
static int write_attributes(int file, const struct buffer *attributes, unsigned flags, mode_t *mode)
{
	uint32_t size;

	for (size_t at = 0; at < attributes->size; at += size) {
		const char *name = attributes->data + at;

		at += strnlen(name, attributes->size - at) + 1 + sizeof(size);
		if (at <= attributes->size)
			memcpy(&size, attributes->data + at - sizeof(size), sizeof(size));
		if (at > attributes->size || size > attributes->size - at)
			return errno = EBADMSG, -1;

		const char *value = attributes->data + at;
		bool exact = flags & COPY_EXACT;

		if (!strcmp(name, ACL_ATTRIBUTE)) {
			if (!exact || fsetxattr(file, name, value, size, 0) < 0)
				*mode = mode_without_acl(*mode, value, size);
		} else if (exact && !strcmp(name, DEFAULT_ACL_ATTRIBUTE)) {
			fsetxattr(file, name, value, size, 0);
		} else if (text_after(name, "user.") &&
			   (exact || !text_after(name, "user.overlay.")) &&
			   fsetxattr(file, name, value, size, 0) < 0 &&
			   (exact || errno != ENOTSUP)) {
			return -1;
		}
	}
	return 0;
}

static int write_owner(int dir, const char *name, const struct stat *status, unsigned flags)
{
	if (!(flags & COPY_EXACT) || fchownat(dir, name, status->st_uid, status->st_gid,
					      AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH) == 0)
		return 0;
	return errno == EPERM || errno == EINVAL ? 0 : -1;
}

int copy_metadata(int file, const struct copy_item *item, unsigned flags)
{
	mode_t mode = item->status.st_mode & (flags & COPY_EXACT ? 07777 : 01777);

	if (write_attributes(file, &item->attributes, flags, &mode) < 0 ||
	    write_owner(file, "", &item->status, flags) < 0 ||
	    (!(flags & COPY_KEEP_MODE) && fchmod(file, mode) < 0))
		return -1;
	return futimens(file, (struct timespec[]){ item->status.st_atim, item->status.st_mtim });
}

/* The only device that a sandbox can make is 0:0, an overlay's whiteout. */
static int make_node(int dir, const char *name, const struct copy_item *item, unsigned flags)
{
	const struct stat *status = &item->status;

	if (write_owner(dir, name, status, flags) < 0 ||
	    (!S_ISLNK(status->st_mode) &&
	     fchmodat(dir, name, status->st_mode & 0777, AT_SYMLINK_NOFOLLOW) < 0))
		return -1;
	return utimensat(dir, name, (struct timespec[]){ status->st_atim, status->st_mtim },
			 AT_SYMLINK_NOFOLLOW);
}

int copy_make(int dir, const char *name, const struct copy_item *item, unsigned flags)
{
	mode_t type = item->status.st_mode & S_IFMT;
	auto_fd file = S_ISREG(type) ? fd_create(dir, name, 0600) : -1;

	if ((S_ISREG(type)   ? file
	     : S_ISLNK(type) ? symlinkat(item->target, dir, name)
			     : mknodat(dir, name, type, 0)) < 0)
		return -1;
	if (file < 0
		    ? make_node(dir, name, item, flags) == 0
		    : copy_contents(item->file, file) == 0 && copy_metadata(file, item, flags) == 0)
		return 0;

	int error = errno;

	unlinkat(dir, name, 0);
	return errno = error, -1;
}

int copy_rename_over(int dir, const char *temp, const char *name)
{
	if (renameat(dir, temp, dir, name) == 0)
		return 0;

	const int flags = O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC;
	auto_fd from = errno == EBUSY ? openat(dir, temp, O_RDONLY | flags) : -1;
	auto_fd to = from < 0 ? -1 : openat(dir, name, O_WRONLY | O_TRUNC | flags);
	int status = to < 0 ? -1 : copy_contents(from, to), error = errno;

	unlinkat(dir, temp, 0);
	return errno = error, status;
}

static int compare_linked(const void *left, const void *right)
{
	const struct linked *a = left, *b = right;

	return a->inode != b->inode ? COMPARE(a->inode, b->inode) : COMPARE(a->device, b->device);
}

/* Opens the directory that holds something which has been written. */
static int open_parent(const struct writer *writer, const char *path)
{
	auto_free char *parent = strndup(path, (size_t)(path_name(path) - path));
	int top = writer->levels[0].dir;

	if (!parent)
		return -1;
	return writer->flags & COPY_INSIDE ? openat(top, parent, O_PATH | O_CLOEXEC)
					   : path_open_direct(top, parent, O_PATH);
}

/* Returns whether it made the item as a hard link to an earlier one. */
static bool link_to_earlier(struct writer *writer, const struct stat *status, int dir,
			    const char *name)
{
	if (!S_ISREG(status->st_mode) || status->st_nlink < 2)
		return false;

	struct linked key = { status->st_dev, status->st_ino };
	struct linked **earlier = tfind(&key, &writer->linked, compare_linked);
	struct linked *first = earlier ? NULL : malloc(sizeof(*first) + writer->path.size + 1);

	if (first) {
		*first = key;
		memcpy(first->path, writer->path.data, writer->path.size + 1);
		if (!tsearch(first, &writer->linked, compare_linked))
			free(first);
	}

	auto_fd from = earlier ? open_parent(writer, (*earlier)->path) : -1;

	return from >= 0 && linkat(from, path_name((*earlier)->path), dir, name, 0) == 0;
}

static const char *below_top(const struct writer *writer)
{
	return writer->path.data + strlen(writer->name);
}

#define fail_write(writer, err, verb) \
	fail_errno(err, verb " %s%s", (writer)->shown, below_top(writer))

static int write_file(struct writer *writer, const char *name, const struct copy_item *item,
		      struct sbx_error *err)
{
	const struct level *level = &writer->levels[writer->depth];
	mode_t mode = item->status.st_mode;
	struct stat old;
	/* In a directory that this copy has made, there is nothing to replace. */
	const char *made = level->found ? writer->temp.text : name;

	if (!S_ISREG(mode) && !S_ISLNK(mode) && !S_ISFIFO(mode) && !(writer->flags & COPY_EXACT))
		return writer->flags & COPY_SKIP_SOCKETS
			       ? 0
			       : fail(err, EINVAL,
				      "%s%s is a socket or a device, which is not copied",
				      writer->shown, below_top(writer));
	if (level->found && S_ISREG(mode) && writer->flags & COPY_INSIDE &&
	    fstatat(level->dir, name, &old, AT_SYMLINK_NOFOLLOW) == 0 && !S_ISREG(old.st_mode))
		return fail(err, S_ISDIR(old.st_mode) ? EISDIR : EINVAL,
			    "%s%s is not a regular file", writer->shown, below_top(writer));
	if ((!link_to_earlier(writer, &item->status, level->dir, made) &&
	     copy_make(level->dir, made, item, writer->flags) < 0) ||
	    (level->found && copy_rename_over(level->dir, made, name) < 0))
		return fail_write(writer, err, "write");
	return 0;
}

/* A directory that exists keeps its own mode and times. It is writable meanwhile if it is ours. */
static int enter_dir(struct writer *writer, const char *name, size_t path_size,
		     struct sbx_error *err)
{
	int parent = writer->levels[writer->depth].dir;
	int at_flags = writer->flags & COPY_INSIDE ? 0 : AT_SYMLINK_NOFOLLOW;
	struct stat found = { 0 };

	if (writer->depth > TREE_MAX_DEPTH)
		return fail(err, ELOOP, "%.200s is more than %d directories deep", writer->shown,
			    TREE_MAX_DEPTH);
	if (mkdirat(parent, name, S_IRWXU) < 0 &&
	    (errno != EEXIST || fstatat(parent, name, &found, at_flags) < 0))
		return fail_write(writer, err, "make the directory");
	if (S_ISDIR(found.st_mode) && (found.st_mode & S_IRWXU) != S_IRWXU && writer->depth &&
	    fchmodat(parent, name, (found.st_mode & 07777) | S_IRWXU, at_flags) < 0 &&
	    errno != EPERM)
		return fail_write(writer, err, "enter");

	int dir = openat(parent, name,
			 O_RDONLY | O_DIRECTORY | O_CLOEXEC | (at_flags ? O_NOFOLLOW : 0));

	if (dir < 0)
		return fail_write(writer, err, "make the directory");
	writer->levels[++writer->depth] = (struct level){ dir, path_size, found.st_mode };
	return 0;
}

static void cut_path(struct writer *writer, size_t size)
{
	writer->path.data[writer->path.size = size] = '\0';
}

static int close_dirs(const struct writer *writer)
{
	struct stat status;

	for_each_string(path, &writer->closed) {
		auto_fd parent = open_parent(writer, path);

		if (fstatat(parent, path_name(path), &status, AT_SYMLINK_NOFOLLOW) < 0 ||
		    fchmodat(parent, path_name(path), status.st_mode & 07677, AT_SYMLINK_NOFOLLOW) <
			    0)
			return -1;
	}
	return writer->closed.failed ? -1 : 0;
}

static int leave_dir(struct writer *writer, struct copy_item item, struct sbx_error *err)
{
	struct level level = writer->levels[writer->depth--];
	auto_fd dir = level.dir;

	if (!level.found && writer->depth && !(item.status.st_mode & S_IXUSR)) {
		item.status.st_mode |= S_IXUSR;
		strings_add(&writer->closed, writer->path.data);
	}
	if ((!writer->depth && close_dirs(writer) < 0) ||
	    (!level.found && copy_metadata(dir, &item, writer->flags) < 0))
		return fail_write(writer, err, "set the modes in");
	if (level.found && (level.found & S_IRWXU) != S_IRWXU)
		fchmod(dir, level.found & 07777);
	cut_path(writer, level.path_size);
	return 0;
}

static int write_item(struct copy_sink *sink, const struct copy_item *item, struct sbx_error *err)
{
	struct writer *writer = CONTAINER_OF(sink, struct writer, sink);
	const char *name = writer->depth ? item->name : writer->name;
	size_t path_size = writer->path.size;

	if (!item->name && writer->depth)
		return leave_dir(writer, *item, err);
	if (writer->depth ? !*name || strchr(name, '/') || text_lists(". ..", name, " ")
			  : writer->begun || !item->name)
		return fail(err, EBADMSG, "received a malformed tree");
	writer->begun = true;
	buffer_add(&writer->path, "/", writer->depth != 0);
	buffer_add(&writer->path, name, strlen(name));
	if (writer->path.failed)
		return fail_memory(err);
	if (S_ISDIR(item->status.st_mode))
		return enter_dir(writer, name, path_size, err);

	int status = write_file(writer, name, item, err);

	cut_path(writer, path_size);
	return status;
}

struct copy_sink *copy_writer_new(int parent, const char *name, const char *shown, unsigned flags)
{
	struct writer *writer = malloc(sizeof(*writer));

	if (writer)
		*writer = (struct writer){ { write_item },
					   name,
					   shown,
					   flags,
					   .temp = text_of(".sbx-cp-%d-%jx", gettid(),
							   (uintmax_t)clock_now_us()),
					   .levels = { { parent, .found = S_IFDIR } } };
	return writer ? &writer->sink : NULL;
}

void copy_writer_free(struct copy_sink *sink)
{
	struct writer *writer = CONTAINER_OF(sink, struct writer, sink);

	while (writer->depth)
		close(writer->levels[writer->depth--].dir);
	buffer_free(&writer->closed);
	tdestroy(writer->linked, free);
	buffer_free(&writer->path);
	free(writer);
}

int copy_tree(int from_parent, const char *from, int to_parent, const char *to, unsigned flags,
	      struct sbx_error *err)
{
	auto_copy_writer writer = copy_writer_new(to_parent, to, to, flags);

	return writer ? copy_read(from_parent, from, writer, err) : fail_memory(err);
}
