/* Walks only the directories that both the upper layer and the host have. Both may be changing. */
#include "store/changes/bases.h"

#include "base/fd.h"
#include "base/path.h"
#include "base/tree.h"

enum { MAX_TEXT_BYTES = 8 << 20, MAX_INDEX_BYTES = 512 << 20, SNIFFED_BYTES = 8000 };

struct capture {
	const struct record *record;
	struct layer bases;
	int index;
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

void bases_keep(struct layer bases, const char *path, int file)
{
	bool is_index = strstr(path, "/.git/") && !strcmp(path_name(path), "index");
	char start[SNIFFED_BYTES];
	ssize_t size = pread(file, start, sizeof(start), 0);
	auto_buffer bytes = { 0 };
	struct stat status, after;

	if (size < 0 || fstat(file, &status) < 0 ||
	    (is_index ? status.st_size > MAX_INDEX_BYTES
		      : status.st_size > MAX_TEXT_BYTES || memchr(start, '\0', (size_t)size)) ||
	    lseek(file, 0, SEEK_SET) < 0 ||
	    fd_read_into(file, (size_t)status.st_size, &bytes) < 0 || fstat(file, &after) < 0 ||
	    NANOSECONDS(after.st_mtim) != NANOSECONDS(status.st_mtim) ||
	    layer_put(bases, path, &status, bytes) < 0)
		mark(bases, path);
}

static void capture_file(struct capture *capture, int host, const char *name)
{
	auto_fd file =
		openat(host, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	struct stat status;
	bool is_old = fstatat(file < 0 ? host : file, file < 0 ? name : "", &status,
			      AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW) == 0 &&
		      !bases_is_recent(capture->record, status.st_ctim);

	if (is_old && !S_ISDIR(status.st_mode))
		bases_keep(capture->bases, capture->path, file);
	else if (capture->index >= 0 && !strcmp(capture->path, "/.git/index"))
		bases_keep(capture->bases, capture->path, capture->index);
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
			    (int)(PATH_MAX - length) ||
		    type == DT_CHR || fstatat(host, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
			continue;

		bool kept = faccessat(bases, name, F_OK, AT_SYMLINK_NOFOLLOW) == 0;

		if (type != DT_DIR || !S_ISDIR(status.st_mode)) {
			if (!kept)
				capture_file(capture, host, name);
			continue;
		}
		if (text_matches("*/.git/objects", capture->path) ||
		    (bases_is_recent(capture->record, status.st_ctim) &&
		     bases_is_recent(capture->record, parent.st_mtim) &&
		     !strstr(capture->path, "/.git/") &&
		     !bases_know_dir(capture->record, capture->path + 1, &status)) ||
		    (!kept &&
		     layer_put(capture->bases, capture->path, &status, (struct buffer){ 0 }) < 0))
			continue;

		auto_fd inner_upper = path_open_direct(upper, name, O_PATH | O_DIRECTORY);
		auto_fd inner_host = path_open_direct(host, name, O_PATH | O_DIRECTORY);
		auto_fd inner_bases = path_open_direct(bases, name, O_PATH | O_DIRECTORY);

		capture_dir(capture, inner_upper, inner_host, inner_bases, depth + 1);
	}
	capture->path[length] = '\0';
}

void bases_capture(const struct registry_entry *entry, int index)
{
	const struct record *record = &entry->record;
	struct capture capture = { record, { entry->dir, STORE_BASES, record->workspace }, index };

	if (!registry_has_changes(entry->dir))
		return;

	auto_fd upper = path_open_direct(entry->dir, STORE_CHANGES, O_PATH | O_DIRECTORY);
	auto_fd host = path_open_direct(AT_FDCWD, record->workspace, O_PATH | O_DIRECTORY);
	auto_fd bases = layer_open_parent(capture.bases, "/any");
	struct stat top;

	if (bases >= 0 && fstat(host, &top) == 0 &&
	    (!record->inode || top.st_ino == (ino_t)record->inode))
		capture_dir(&capture, upper, host, bases, 0);
}
