/*
 * A path has changed on the host if its ctime is later than the sandbox's start. Our own steps
 * change directories too, so the record lists those beforehand, and their ctimes afterwards.
 */
#include "store/changes/conflicts.h"

#include "base/path.h"

enum { MAX_NAMED = 5 };

/* Where a file system counts whole seconds, the latest time that it may mean. */
static json_int_t in_ns(struct timespec time)
{
	return NANOSECONDS(time) + (time.tv_nsec ? 0 : 999999999);
}

static bool is_recent(const struct changes *changes, struct timespec time)
{
	return in_ns(time) >= changes->entry.record.began_ns;
}

static int look_at_host(const struct changes *changes, const char *path, struct stat *status)
{
	auto_fd fd = path_open_direct(changes->host, path, O_PATH | O_NOFOLLOW);

	return fd < 0 ? -1 : fstat(fd, status);
}

static bool has_changed(const struct changes *changes, const char *path, const struct stat *status)
{
	json_auto_t *key = store_encode(path);
	const json_t *left =
		S_ISDIR(status->st_mode) || !is_recent(changes, status->st_mtim)
			? json_object_get(changes->entry.record.touched, json_string_value(key))
			: NULL;

	if (left &&
	    (json_integer_value(left) == 0 || json_integer_value(left) == in_ns(status->st_ctim)))
		return false;
	return is_recent(changes, status->st_ctim);
}

static bool is_known_dir(const struct changes *changes, const char *path, const struct stat *status)
{
	json_auto_t *key = store_encode(path);
	const json_t *inode = json_object_get(changes->entry.record.dirs, json_string_value(key));

	return inode && (ino_t)json_integer_value(inode) == status->st_ino;
}

/*
 * Files keep their old times when their directory is moved into another's place. The move shows
 * only in that directory's ctime and its parent's mtime. A new entry in both looks the same, so it
 * counts as a move too, unless the record has the directory's inode.
 */
static bool lies_in_moved_dir(struct changes *changes, const char *path)
{
	const char *parent = changes_parent_of(changes, path);
	struct stat status;
	bool marked = false;

	if (changes->unmoved && !strcmp(parent, changes->unmoved))
		return false;
	for (path = parent;; path = changes_parent_of(changes, path)) {
		bool there = look_at_host(changes, path, &status) == 0;

		if (marked && there && is_recent(changes, status.st_mtim) &&
		    has_changed(changes, path, &status))
			return true;
		if (!strcmp(path, "."))
			break;
		marked = there && S_ISDIR(status.st_mode) &&
			 !is_known_dir(changes, path, &status) &&
			 has_changed(changes, path, &status);
	}
	changes->unmoved = parent;
	return false;
}

/*
 * Where the conflict lies, in words, or NULL if there is none. For a path that the host does not
 * have, its nearest directory shows whether something was removed.
 */
static const char *find_conflict(struct changes *changes, const struct change *change)
{
	const char *path = change->path, *where = change->before.st_mode ? "" : " (its directory)";
	struct stat status = change->before;

	while (!status.st_mode)
		if (look_at_host(changes, path = changes_parent_of(changes, path), &status) < 0 &&
		    errno != ENOENT && errno != ENOTDIR && errno != ELOOP)
			return where;
	if (has_changed(changes, path, &status))
		return where;
	return lies_in_moved_dir(changes, change->path) ? " (the directories above it)" : NULL;
}

int conflicts_check(struct changes *changes, const struct stat *top, struct sbx_error *err)
{
	ino_t inode = (ino_t)changes->entry.record.inode;
	auto_buffer names = { 0 };
	size_t count = 0;

	if (inode && inode != top->st_ino)
		return fail(
			err, ESTALE,
			"nothing was applied, because the host has put another directory at %s; move the first one back, or merge with `sbx-ctl diff --patch`",
			changes->workspace);
	for_each_change(change, changes) {
		const char *where = change->chosen ? find_conflict(changes, change) : NULL;

		if (where && count++ < MAX_NAMED)
			buffer_printf(&names, "%s%.120s%s", names.size ? ", " : "", change->path,
				      where);
	}
	if (count)
		return fail(
			err, ESTALE,
			"nothing was applied, because the host has changed %s%s since the sandbox began; name other paths, or merge with `sbx-ctl diff --patch`",
			names.data, count > MAX_NAMED ? " and more" : "");
	return 0;
}

/* Leaves out a path that the host has changed, so that its change is not later taken for ours. */
static void note_path(struct changes *changes, const char *path)
{
	json_auto_t *encoded = store_encode(path);
	struct stat status;

	if (look_at_host(changes, path, &status) < 0 || !has_changed(changes, path, &status))
		json_object_set_new(changes->entry.record.touched, json_string_value(encoded),
				    json_integer(0));
}

int conflicts_note_beginning(struct changes *changes, struct sbx_error *err)
{
	for_each_change(change, changes) {
		if (change->chosen)
			note_path(changes, changes_parent_of(changes, change->path));
		/* Replacing one name of a file changes the ctime of its others. */
		if ((change->chosen && S_ISDIR(change->after.st_mode)) ||
		    (!S_ISDIR(change->before.st_mode) && change->before.st_nlink > 1))
			note_path(changes, change->path);
	}
	return registry_save(&changes->entry, NULL, true, err);
}

int conflicts_note_end(struct changes *changes, struct sbx_error *err)
{
	const char *key;
	json_t *left;

	json_object_foreach(changes->entry.record.touched, key, left) {
		json_auto_t *encoded = json_string(key);
		auto_free char *path = json_integer_value(left) ? NULL : store_decode(encoded);
		auto_fd fd = path ? path_open_direct(changes->host, path, O_PATH | O_NOFOLLOW) : -1;
		struct stat status;

		if (fd >= 0)
			unlinkat(fd, changes->temp, 0);
		if (fd >= 0 && fstat(fd, &status) == 0)
			json_integer_set(left, in_ns(status.st_ctim));
	}
	return registry_save(&changes->entry, NULL, true, err);
}
