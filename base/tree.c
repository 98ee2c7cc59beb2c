/* Removes and copies trees by descriptor. */
#include "base/tree.h"

#include <inttypes.h>
#include <limits.h>
#include <search.h>
#include <sys/xattr.h>

#include "base/fd.h"

enum { REMOVAL_DEPTH = 32 };

/* Tries names until one is free. */
static int move_up(int parent, const char *name, int top, uint64_t *moves)
{
	int status;

	do {
		status = renameat2(parent, name, top, text_of("deep-%" PRIu64, ++*moves).text,
				   RENAME_NOREPLACE);
	} while (status < 0 && errno == EEXIST);
	return status;
}

/* A directory too deep to keep a descriptor for each level moves up to `top`, for another pass. */
static int remove_entry(int parent, const char *name, int top, int depth, uint64_t *moves)
{
	struct stat status;
	uint64_t moves_before;

	if (unlinkat(parent, name, 0) == 0 || errno == ENOENT)
		return 0;
	if (errno != EISDIR || fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
		return -1;
	if ((status.st_mode & S_IRWXU) != S_IRWXU &&
	    fchmodat(parent, name, S_IRWXU, AT_SYMLINK_NOFOLLOW) < 0)
		return -1;
	if (depth == REMOVAL_DEPTH)
		return move_up(parent, name, top, moves);

	auto_dir dir = dir_open(parent, name);

	if (!dir)
		return -1;
	do {
		moves_before = *moves;
		rewinddir(dir);
		for_each_entry(entry, dir)
			if (remove_entry(dirfd(dir), entry->d_name, depth ? top : dirfd(dir),
					 depth + 1, moves) < 0)
				return -1;
	} while (depth == 0 && *moves != moves_before);
	return unlinkat(parent, name, AT_REMOVEDIR);
}

int tree_remove(int parent, const char *name)
{
	return remove_entry(parent, name, -1, 0, &(uint64_t){ 0 });
}

struct linked {
	ino_t inode;
	char path[];
};

struct copier {
	int top;            /* the directory that the copy is made in */
	struct buffer path; /* of the entry in hand, from there */
	void *linked;       /* files with more than one name, that have been copied */
};

static int compare_inodes(const void *left, const void *right)
{
	return COMPARE(*(const ino_t *)left, *(const ino_t *)right);
}

/* Returns whether it made the entry as a hard link to an earlier one. */
static bool link_to_earlier(struct copier *copier, const struct stat *status, int parent,
			    const char *name)
{
	struct linked **earlier =
		tfind(&(struct linked){ status->st_ino }, &copier->linked, compare_inodes);
	struct linked *first = earlier ? NULL : malloc(sizeof(*first) + copier->path.size + 1);

	if (first) {
		first->inode = status->st_ino;
		memcpy(first->path, copier->path.data, copier->path.size + 1);
		if (!tsearch(first, &copier->linked, compare_inodes))
			free(first);
	}
	return earlier && linkat(copier->top, (*earlier)->path, parent, name, 0) == 0;
}

struct attribute_room {
	char names[XATTR_LIST_MAX], value[XATTR_SIZE_MAX];
};

static int copy_attributes(int from, int to)
{
	ssize_t size = flistxattr(from, NULL, 0);

	if (size <= 0)
		return size < 0 && errno != ENOTSUP ? -1 : 0;

	auto_free struct attribute_room *room = malloc(sizeof(*room));

	if (!room || (size = flistxattr(from, room->names, sizeof(room->names))) < 0)
		return -1;
	for (const char *name = room->names; name < room->names + size; name += strlen(name) + 1) {
		if (strncmp(name, "user.", 5) != 0)
			continue;

		ssize_t length = fgetxattr(from, name, room->value, sizeof(room->value));

		/* ENODATA: it has been removed meanwhile. */
		if (length < 0 ? errno != ENODATA
			       : fsetxattr(to, name, room->value, (size_t)length, 0) < 0)
			return -1;
	}
	return 0;
}

static int copy_entry(struct copier *copier, int from_parent, const char *from, int to_parent,
		      const char *to, int depth);

static int copy_dir(struct copier *copier, int from_parent, const char *from, int to_parent,
		    const char *to, int depth)
{
	errno = ELOOP;

	auto_dir source = depth < TREE_MAX_DEPTH ? dir_open(from_parent, from) : NULL;
	auto_fd copy =
		!source || mkdirat(to_parent, to, S_IRWXU) < 0
			? -1
			: openat(to_parent, to, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	size_t length = copier->path.size;

	if (copy < 0 || copy_attributes(dirfd(source), copy) < 0)
		return -1;
	for (struct dirent *entry; (entry = dir_next(source)); copier->path.size = length) {
		buffer_printf(&copier->path, "/%s", entry->d_name);
		/* A sandbox that still runs may have removed it meanwhile. */
		if (copier->path.failed || (copy_entry(copier, dirfd(source), entry->d_name, copy,
						       entry->d_name, depth + 1) < 0 &&
					    errno != ENOENT))
			return -1;
	}
	return errno ? -1 : 0;
}

/* Keeps holes, since a sandbox can make a terabyte of them for free. */
int tree_copy_contents(int from, int to, const struct stat *status)
{
	off_t at = 0, size = status->st_size;

	if (status->st_blocks * 512 >= size)
		return fd_copy(from, to, (uint64_t)size);
	for (off_t end; at < size && (at = lseek(from, at, SEEK_DATA)) >= 0; at = end)
		if ((end = lseek(from, at, SEEK_HOLE)) < 0 || lseek(from, at, SEEK_SET) < 0 ||
		    lseek(to, at, SEEK_SET) < 0 || fd_copy(from, to, (uint64_t)(end - at)) < 0)
			return -1;
	/* ENXIO: only a hole is left. */
	return at < 0 && errno != ENXIO ? -1 : ftruncate(to, size);
}

static int copy_file(int from_parent, const char *from, int to_parent, const char *to,
		     const struct stat *status)
{
	auto_fd source = openat(from_parent, from, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	auto_fd copy = source < 0 ? -1 : fd_create(to_parent, to, 0600);

	if (copy < 0 || copy_attributes(source, copy) < 0)
		return -1;
	return tree_copy_contents(source, copy, status);
}

static int copy_entry(struct copier *copier, int from_parent, const char *from, int to_parent,
		      const char *to, int depth)
{
	struct stat status;
	int made;

	if (fstatat(from_parent, from, &status, AT_SYMLINK_NOFOLLOW) < 0)
		return -1;
	if (S_ISREG(status.st_mode) && status.st_nlink > 1 &&
	    link_to_earlier(copier, &status, to_parent, to))
		return 0;
	if (S_ISDIR(status.st_mode)) {
		made = copy_dir(copier, from_parent, from, to_parent, to, depth);
	} else if (S_ISREG(status.st_mode)) {
		made = copy_file(from_parent, from, to_parent, to, &status);
	} else if (S_ISLNK(status.st_mode)) {
		auto_free char *text = calloc(1, PATH_MAX);

		made = !text || readlinkat(from_parent, from, text, PATH_MAX - 1) < 0
			       ? -1
			       : symlinkat(text, to_parent, to);
	} else {
		/* The only device that a sandbox can make is 0:0, an overlay's whiteout. */
		made = mknodat(to_parent, to, status.st_mode & S_IFMT, 0);
	}
	if (made < 0 ||
	    ((status.st_uid != geteuid() || status.st_gid != getegid()) &&
	     fchownat(to_parent, to, status.st_uid, status.st_gid, AT_SYMLINK_NOFOLLOW) < 0 &&
	     errno != EPERM && errno != EINVAL) ||
	    (!S_ISLNK(status.st_mode) && fchmodat(to_parent, to, status.st_mode & 07777, 0) < 0))
		return -1;
	return utimensat(to_parent, to, (struct timespec[]){ status.st_atim, status.st_mtim },
			 AT_SYMLINK_NOFOLLOW);
}

int tree_copy(int from_parent, const char *from, int to_parent, const char *to)
{
	struct copier copier = { .top = to_parent };

	buffer_printf(&copier.path, "%s", to);

	int status =
		copier.path.failed ? -1 : copy_entry(&copier, from_parent, from, to_parent, to, 0);

	tdestroy(copier.linked, free);
	buffer_free(&copier.path);
	return status;
}

int tree_make_dirs(const char *path, mode_t mode)
{
	if (mkdir(path, mode) == 0 || errno == EEXIST)
		return 0;

	auto_free char *parent = errno == ENOENT && *path ? strdup(path) : NULL;

	for (char *slash = parent; slash && (slash = strchr(slash + 1, '/')); *slash = '/') {
		*slash = '\0';
		if (mkdir(parent, mode) < 0 && errno != EEXIST)
			return -1;
	}
	return parent && (mkdir(path, mode) == 0 || errno == EEXIST) ? 0 : -1;
}
