/* Walks only the directories that both the upper layer and the host have. Both may be changing. */
#include "store/changes/bases.h"

#include <sys/xattr.h>

#include "base/fd.h"
#include "base/path.h"
#include "base/tree.h"

enum { MAX_TEXT_BYTES = 8 << 20, MAX_INDEX_BYTES = 512 << 20, SNIFFED_BYTES = 8000 };

struct capture {
	const struct record *record;
	struct layer bases;
	const struct buffer *indexes;
	int host;
	char path[PATH_MAX]; /* starts with a slash */
};

bool bases_is_recent(const struct record *record, struct timespec time)
{
	return time_in_ns(time) >= record->began_ns;
}

bool bases_know_dir(const struct record *record, const char *path, const struct stat *status)
{
	json_auto_t *key = store_encode(path);
	const json_t *inode = json_object_get(record->dirs, json_string_value(key));

	return inode && (ino_t)json_integer_value(inode) == status->st_ino;
}

static void mark(struct layer bases, const char *path)
{
	auto_fd dir = layer_open_parent(bases, path);

	unlinkat(dir, path_name(path), 0);
	mkfifoat(dir, path_name(path), 0600);
}

static bool keep_file(struct layer bases, const char *path, int file, bool is_index)
{
	char start[SNIFFED_BYTES];
	ssize_t size = pread(file, start, sizeof(start), 0);
	auto_buffer bytes = { 0 };
	struct stat status, after;

	return size >= 0 && fstat(file, &status) == 0 &&
	       (is_index ? status.st_size <= MAX_INDEX_BYTES
			 : status.st_size <= MAX_TEXT_BYTES &&
				   (status.st_size <= SNIFFED_BYTES ||
				    !memchr(start, '\0', (size_t)size))) &&
	       lseek(file, 0, SEEK_SET) == 0 &&
	       fd_read_into(file, (size_t)status.st_size, &bytes) == 0 &&
	       fstat(file, &after) == 0 &&
	       NANOSECONDS(after.st_mtim) == NANOSECONDS(status.st_mtim) &&
	       layer_put(bases, path, &status, bytes) == 0;
}

void bases_keep(struct layer bases, int top, const char *path)
{
	auto_fd place = path_open_direct(top, path + 1, O_PATH | O_NOFOLLOW);
	struct stat status = { 0 };
	char target[PATH_MAX];

	if (fstat(place, &status) < 0 || S_ISCHR(status.st_mode)) {
		layer_remove(bases, path);
		layer_put(bases, path, &(struct stat){ 0 }, (struct buffer){ 0 });
		return;
	}
	auto_fd file = S_ISREG(status.st_mode) ? open(fd_path(place), O_RDONLY | O_CLOEXEC) : -1;

	if (S_ISLNK(status.st_mode) && path_read_symlink(place, "", target)
		    ? layer_put(bases, path, &status, buffer_of_text(target)) < 0
		    : !keep_file(bases, path, file, false))
		mark(bases, path);
}

void bases_keep_unchanged(const struct record *record, struct layer bases, int top,
			  const char *path)
{
	char kept[PATH_MAX + 16];
	struct stat status;

	print_into(kept, "%s%s", bases.name, path);
	if (faccessat(bases.dir, kept, F_OK, AT_SYMLINK_NOFOLLOW) == 0)
		return;
	print_into(kept, "./%.*s", (int)(path_name(path) - path), path);
	/* Of a path that is missing, its directory tells whether it was there. */
	if ((fstatat(top, path + 1, &status, AT_SYMLINK_NOFOLLOW) == 0 ||
	     fstatat(top, kept, &status, 0) == 0) &&
	    !bases_is_recent(record, status.st_ctim))
		bases_keep(bases, top, path);
	else
		mark(bases, path);
}

static void capture_file(struct capture *capture, const struct stat *status)
{
	for_each_item(struct held_index, index, capture->indexes)
		if (!strcmp(index->path, capture->path) &&
		    keep_file(capture->bases, index->path, index->fd, true))
			return;
	if (!bases_is_recent(capture->record, status->st_ctim) && !S_ISDIR(status->st_mode))
		bases_keep(capture->bases, capture->host, capture->path);
}

/* A file that was copied up and then renamed looks like one that the host has deleted. */
static void capture_absence(struct capture *capture, int upper, const char *name,
			    const struct stat *dir)
{
	auto_fd file =
		bases_is_recent(capture->record, dir->st_mtim)
			? -1
			: openat(upper, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);

	if (file >= 0 && fgetxattr(file, "user.overlay.origin", NULL, 0) >= 0)
		bases_keep(capture->bases, capture->host, capture->path);
}

/* The upper layer's mode is the host's at the copy-up, unless the sandbox has changed it. */
static int capture_mode(struct capture *capture, int upper, const char *name, struct stat status)
{
	struct stat theirs;

	if (bases_is_recent(capture->record, status.st_ctim) &&
	    (fstatat(upper, name, &theirs, AT_SYMLINK_NOFOLLOW) < 0 ||
	     theirs.st_mode != status.st_mode))
		status.st_mode |= BASE_MODE_UNKNOWN;
	if (layer_put(capture->bases, capture->path, &status, (struct buffer){ 0 }) < 0)
		return -1;

	auto_fd parent = layer_open_parent(capture->bases, capture->path);

	return fchmodat(parent, name, (status.st_mode & 07777) | S_IRWXU, 0);
}

/* Files keep their old times when their directory is moved into another's place. */
static void capture_dir(struct capture *capture, int upper, int host, int bases, int depth)
{
	auto_dir listing = depth < TREE_MAX_DEPTH ? dir_open(upper, ".") : NULL;
	size_t length = strlen(capture->path);
	struct stat status, parent;

	if (fstat(host, &parent) < 0)
		return;
	for_each_entry(entry, listing) {
		const char *name = entry->d_name;
		int type = dir_entry_type(listing, entry);

		if (snprintf(capture->path + length, PATH_MAX - length, "/%s", name) >=
		    (int)(PATH_MAX - length))
			continue;

		bool kept = faccessat(bases, name, F_OK, AT_SYMLINK_NOFOLLOW) == 0;

		if (kept && type != DT_DIR)
			continue;
		if (fstatat(host, name, &status, AT_SYMLINK_NOFOLLOW) < 0) {
			if (type == DT_REG)
				capture_absence(capture, upper, name, &parent);
			continue;
		}
		if (type != DT_DIR || !S_ISDIR(status.st_mode)) {
			if (!kept)
				capture_file(capture, &status);
			continue;
		}
		if (text_matches("*/.git/objects", capture->path) ||
		    (bases_is_recent(capture->record, status.st_ctim) &&
		     bases_is_recent(capture->record, parent.st_mtim) &&
		     !strstr(capture->path, "/.git/") &&
		     !bases_know_dir(capture->record, capture->path + 1, &status)) ||
		    (!kept && capture_mode(capture, upper, name, status) < 0))
			continue;

		auto_fd inner_upper = path_open_direct(upper, name, O_PATH | O_DIRECTORY);
		auto_fd inner_host = path_open_direct(host, name, O_PATH | O_DIRECTORY);
		auto_fd inner_bases = path_open_direct(bases, name, O_PATH | O_DIRECTORY);

		capture_dir(capture, inner_upper, inner_host, inner_bases, depth + 1);
	}
	capture->path[length] = '\0';
}

void bases_capture(const struct registry_entry *entry, const struct buffer *indexes)
{
	const struct record *record = &entry->record;
	struct capture capture = { record,
				   { entry->dir, STORE_BASES, record->workspace },
				   indexes };

	if (!registry_has_changes(entry->dir))
		return;

	auto_fd upper = path_open_direct(entry->dir, STORE_CHANGES, O_PATH | O_DIRECTORY);
	auto_fd host = path_open_direct(AT_FDCWD, record->workspace, O_PATH | O_DIRECTORY);
	auto_fd bases = layer_open_parent(capture.bases, "/any");
	struct stat top;

	capture.host = host;
	if (bases >= 0 && fstat(host, &top) == 0 &&
	    (!record->inode || top.st_ino == (ino_t)record->inode))
		capture_dir(&capture, upper, host, bases, 0);
}
