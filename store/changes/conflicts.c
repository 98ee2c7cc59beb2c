/*
 * A path may have changed on the host if its ctime is later than the sandbox's start. Its base then
 * tells whether it has, and how. Our own steps change times too, so the record lists those paths
 * beforehand, and their ctimes afterwards.
 */
#include "store/changes/conflicts.h"

#include <sys/xattr.h>

#include "base/path.h"
#include "store/changes/bases.h"
#include "store/changes/history.h"

static int look_at(int top, const char *path, struct stat *status)
{
	auto_fd fd = path_open_direct(top, path, O_PATH | O_NOFOLLOW);

	return fd < 0 ? -1 : fstat(fd, status);
}

static bool has_changed(const struct changes *changes, const char *path, const struct stat *status)
{
	const struct record *record = &changes->entry.record;

	if (!bases_is_recent(record, status->st_ctim))
		return false;

	json_auto_t *key = store_encode(path);
	const json_t *left = S_ISDIR(status->st_mode) || !bases_is_recent(record, status->st_mtim)
				     ? json_object_get(record->touched, json_string_value(key))
				     : NULL;

	return !left || (json_integer_value(left) &&
			 json_integer_value(left) != time_in_ns(status->st_ctim));
}

/*
 * Files keep their old times when their directory is moved into another's place. The move shows
 * only in that directory's ctime and its parent's mtime. A new entry in both looks the same, so it
 * counts as a move too, unless the record has the directory's inode.
 */
static bool lies_in_moved_dir(struct changes *changes, const char *path)
{
	const struct record *record = &changes->entry.record;
	size_t length = (size_t)(path_name(path) - path);
	struct stat status;
	bool marked = false;

	if (changes->unmoved && !strncmp(path, changes->unmoved, length) &&
	    path_name(changes->unmoved) == changes->unmoved + length)
		return false;
	for (const char *dir = changes_parent_of(changes, path);;
	     dir = changes_parent_of(changes, dir)) {
		bool there = look_at(changes->host, dir, &status) == 0;

		if (marked && there && bases_is_recent(record, status.st_mtim) &&
		    has_changed(changes, dir, &status))
			return true;
		if (!strcmp(dir, "."))
			break;
		marked = there && S_ISDIR(status.st_mode) &&
			 !bases_know_dir(record, dir, &status) &&
			 has_changed(changes, dir, &status);
	}
	changes->unmoved = path;
	return false;
}

/* For a path that the host does not have, its nearest directory shows whether one was removed. */
bool conflicts_are_possible(struct changes *changes, const struct change *change)
{
	const char *path = change->path;
	struct stat status = change->before;
	size_t length = (size_t)(path_name(path) - path);

	if (status.st_mode)
		return has_changed(changes, path, &status) ||
		       (!change->in_gitdir && lies_in_moved_dir(changes, path));
	/* The changes come in order, and most have the directory of the one before. */
	if (changes->unchanged && !strncmp(path, changes->unchanged, length) &&
	    path_name(changes->unchanged) == changes->unchanged + length)
		return false;
	while (!status.st_mode)
		if (look_at(changes->host, path = changes_parent_of(changes, path), &status) < 0 &&
		    errno != ENOENT && errno != ENOTDIR && errno != ELOOP)
			return true;
	if (has_changed(changes, path, &status))
		return true;
	changes->unchanged = change->path;
	return false;
}

struct base conflicts_find_base(struct changes *changes, const char *path)
{
	struct base base = { 0 };
	struct stat kept;

	if (look_at(changes->bases, path, &kept) < 0) {
		base.bytes = history_read(changes, path, &base.mode);
		return base;
	}
	if (S_ISFIFO(kept.st_mode) || S_ISCHR(kept.st_mode))
		return S_ISFIFO(kept.st_mode) ? (struct base){ S_IFREG }
					      : (struct base){ .exact = true };

	auto_buffer bytes = changes_read(changes->bases, path, MAX_MERGED_BYTES);

	return (struct base){ kept.st_mode, bytes.data ? changes_keep(changes, bytes) : bytes,
			      !S_ISDIR(kept.st_mode) || !(kept.st_mode & BASE_MODE_UNKNOWN) };
}

static bool are_same(struct buffer left, struct buffer right)
{
	return left.data && right.data && left.size == right.size &&
	       !memcmp(left.data, right.data, left.size);
}

/* Without a base, only the overlay's own mark tells that the host had the file. */
static bool was_copied_up(const struct changes *changes, const char *path)
{
	auto_fd file = path_open_direct(changes->upper, path, O_RDONLY | O_NONBLOCK);

	return file >= 0 && fgetxattr(file, "user.overlay.origin", NULL, 0) >= 0;
}

/* An index knows only whether a file can be run. Returns 0 if both sides may have changed the mode.
 */
static mode_t merge_modes(const struct change *change, struct base base)
{
	mode_t ours = change->before.st_mode, theirs = change->after.st_mode;
	mode_t known = !base.exact ? S_IXUSR : S_ISDIR(ours) ? 03077 : 0777;

	if (ours == theirs)
		return ours;
	if (!base.exact && ((ours ^ theirs) & ~(mode_t)0111 || !((ours ^ theirs) & known)))
		return 0;
	return !((ours ^ base.mode) & known) ? theirs : !((theirs ^ base.mode) & known) ? ours : 0;
}

/* The paths in it are judged by themselves, so only its mode is in question. */
static const char *resolve_dir(struct change *change, struct base base)
{
	if (!S_ISDIR(change->after.st_mode))
		return NULL;

	mode_t mode = S_ISDIR(base.mode) && base.exact ? merge_modes(change, base) : 0;

	change->dropped = mode == change->before.st_mode;
	return mode ? NULL : "both may have changed its mode";
}

static const char *resolve_file(struct changes *changes, struct change *change, struct base base)
{
	mode_t type = base.mode & S_IFMT;
	auto_buffer ours = changes_read(changes->host, change->path, MAX_MERGED_BYTES);
	auto_buffer theirs = changes_read(changes->upper, change->path, MAX_MERGED_BYTES);
	bool same_type = (change->before.st_mode & S_IFMT) == type &&
			 (change->after.st_mode & S_IFMT) == type;
	bool we_kept = (change->before.st_mode & S_IFMT) == type && are_same(ours, base.bytes);
	bool they_kept = (change->after.st_mode & S_IFMT) == type && are_same(theirs, base.bytes);

	/* The mount point of a reviewed file that appeared is an empty file. */
	if (changes->entry.record.reviewed && !base.mode && ours.data && !ours.size)
		return NULL;
	if (!same_type || !S_ISREG(type)) {
		change->dropped =
			base.exact && (they_kept || (!base.mode && !change->after.st_mode));
		return we_kept || change->dropped ? NULL
		       : base.mode                ? "both changed it"
						  : "the host has changed or made it";
	}
	mode_t mode = merge_modes(change, base);

	if (!mode)
		return "both changed its mode";
	if (!we_kept) {
		if (!ours.data || !theirs.data || !base.bytes.data)
			return "both changed it";
		change->contents = they_kept ? changes_keep(changes, ours)
					     : history_merge(changes, base.bytes, ours, theirs);
		if (!change->contents.data)
			return "both changed the same lines";
		change->merged = true;
	}
	change->after.st_mode = mode;
	change->dropped = mode == change->before.st_mode &&
			  are_same(ours, we_kept ? theirs : change->contents);
	return NULL;
}

void conflicts_resolve(struct changes *changes, struct change *change)
{
	struct base base = conflicts_find_base(changes, change->path);

	change->host_touched = true;
	if (S_ISDIR(change->before.st_mode)) {
		change->conflict = resolve_dir(change, base);
	} else if (change->before.st_mode) {
		change->conflict = resolve_file(changes, change, base);
	} else if (base.mode || (!base.exact && was_copied_up(changes, change->path))) {
		auto_buffer theirs = changes_read(changes->upper, change->path, MAX_MERGED_BYTES);

		change->dropped = base.exact && are_same(theirs, base.bytes);
		change->conflict = "the host has deleted it";
	}
}

/* Leaves out a path that the host has changed, so that its change is not later taken for ours. */
static void note_path(struct changes *changes, const char *path)
{
	json_auto_t *encoded = store_encode(path);
	json_t *touched = changes->entry.record.touched;
	const json_t *known = json_object_get(touched, json_string_value(encoded));
	struct stat status;

	if ((!known || json_integer_value(known)) &&
	    (look_at(changes->host, path, &status) < 0 || !has_changed(changes, path, &status)))
		json_object_set_new(touched, json_string_value(encoded), json_integer(0));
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
		struct stat status;

		if (path && look_at(changes->host, path, &status) == 0)
			json_integer_set(left, time_in_ns(status.st_ctim));
	}
	return registry_save(&changes->entry, NULL, true, err);
}
