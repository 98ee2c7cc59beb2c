/*
 * Finds what has changed, at the cost of one stat for each directory. git replaces a file by
 * renaming another over it, which shows in the directory's times, so only a directory that has
 * changed is listed, and only its files are looked at.
 */
#include "runtime/mirror/table.h"

#include "base/fd.h"
#include "base/path.h"
#include "base/tree.h"

enum {
	MAX_ENTRIES = 500000,
	/* People and other programs write in place, so this many refs are looked at regardless. */
	MAX_CHECKED_REFS = 32,
};

struct scan {
	struct mirror *mirror;
	unsigned sides;
	bool stirred; /* something has changed */
	int checked_refs;
};

static int compare_entries(const void *left, const void *right)
{
	return strcmp((*(struct mirrored *const *)left)->path,
		      (*(struct mirrored *const *)right)->path);
}

static int compare_with_entry(const void *path, const void *entry)
{
	return strcmp(path, (*(struct mirrored *const *)entry)->path);
}

struct mirrored *table_find(const struct mirror *mirror, const char *path)
{
	struct mirrored **found =
		!mirror->entries.size
			? NULL
			: bsearch(path, mirror->entries.data, mirror->entries.size / sizeof(found),
				  sizeof(found), compare_with_entry);

	return found ? *found : NULL;
}

struct mirrored *table_add(struct mirror *mirror, const char *path, enum git_part part)
{
	struct mirrored *entry = malloc(sizeof(*entry) + strlen(path) + 1);

	if (!entry || !buffer_reserve(&mirror->added, sizeof(void *)))
		abort();
	*entry = (struct mirrored){
		.facts.part = part, .due = true, .base_index = -1, .watches = { -1, -1 }
	};
	memcpy(entry->path, path, strlen(path) + 1);
	buffer_add(&mirror->added, &entry, sizeof(void *));
	return entry;
}

static void free_entry(struct mirrored *entry)
{
	fd_close(&entry->base_index);
	fd_close_pair(&entry->watches);
	buffer_free(&entry->extra);
	free(entry);
}

/* A path that was added twice, once for each side, is kept once. */
void table_sort(struct mirror *mirror)
{
	size_t count = 0;

	if (mirror->added.size) {
		buffer_append(&mirror->entries, mirror->added);
		buffer_free(&mirror->added);
		buffer_sort(&mirror->entries, sizeof(void *), compare_entries);
	}
	if (mirror->entries.failed)
		abort();

	struct mirrored **kept = (void *)mirror->entries.data;

	for_each_mirrored(entry, mirror)
		if ((*entry)->dropped || (count && !compare_entries(entry, &kept[count - 1])))
			free_entry(*entry);
		else
			kept[count++] = *entry;
	mirror->entries.size = count * sizeof(void *);
}

void table_clear(struct mirror *mirror)
{
	table_sort(mirror);
	for_each_mirrored(entry, mirror)
		free_entry(*entry);
	buffer_free(&mirror->entries);
}

bool table_is_within(const struct buffer *paths, const char *path)
{
	return *path && path_in_any(paths, path + 1);
}

struct git_path table_classify(const struct mirror *mirror, const char *path)
{
	static const struct git_rule reviewed = { .part = PART_PROGRAM };

	return mirror->is_git
		       ? gitdir_classify(path + 1, mirror->sides[REAL].dir, mirror->sides[COPY].dir)
		       : (struct git_path){ &reviewed };
}

static void list_dir(struct scan *scan, struct mirrored *entry);

static void take_name(struct scan *scan, enum side side, DIR *dir, const struct dirent *found,
		      const char *path, json_t *taken)
{
	struct mirror *mirror = scan->mirror;
	struct mirrored *known = table_find(mirror, path);

	/* An entry can outlast that of its directory, which is then no guide to it. */
	if (known && !names_dir(path) && known->facts.stamp[side] == STAMP_ABSENT)
		known->due = true;
	if (known || json_object_get(taken, path) || table_is_within(&mirror->terms.skipped, path))
		return;

	struct git_path where = table_classify(mirror, path);

	if (side == REAL && mirror->crashed && text_matches("*.lock", path))
		side_break_lock(dirfd(dir), found->d_name);
	if (!gitdir_is_tracked(path + 1, where)) {
		mirror->littered |= side == COPY && where.rule->part == PART_IGNORED;
		return;
	}
	json_object_set_new_nocheck(taken, path, json_true());

	struct mirrored *added = table_add(mirror, path, where.rule->part);

	if (names_dir(path))
		list_dir(scan, added);
}

static void list_side(struct scan *scan, struct mirrored *entry, enum side side, json_t *taken)
{
	auto_fd fd = side_open_dir(scan->mirror, side, entry->path);
	auto_dir dir = fd < 0 ? NULL : fdopendir(fd);
	auto_buffer path = { 0 };
	bool littered = scan->mirror->littered;

	if (dir)
		fd_take(&fd);
	scan->mirror->littered = false;
	for_each_entry(found, dir) {
		path.size = 0;
		buffer_printf(&path, "%s%s%s", entry->path, found->d_name,
			      dir_entry_type(dir, found) == DT_DIR ? "/" : "");
		if (!path.failed && path.size < PATH_MAX / 2 &&
		    table_count(scan->mirror) <= MAX_ENTRIES)
			take_name(scan, side, dir, found, path.data, taken);
	}
	/* What was passed over must be found again, for as long as it is there. */
	if (scan->mirror->littered || (errno && errno != ENOENT && errno != EACCES))
		entry->facts.stamp[side] = 0;
	scan->mirror->littered |= littered;
}

/* The stamps come first, so that a change during the listing shows in the next scan. */
static void list_dir(struct scan *scan, struct mirrored *entry)
{
	json_auto_t *taken = json_object();

	scan->stirred = entry->due = true;
	fd_close_pair(&entry->watches);
	for_each_side(side) {
		entry->facts.stamp[side] = side_stamp(scan->mirror, side, entry->path);
		if (entry->facts.stamp[side] != STAMP_ABSENT)
			list_side(scan, entry, side, taken);
	}
}

/* Objects are on the host's side alone, though the sandbox writes them. */
static bool has_changed(const struct scan *scan, const struct mirrored *entry)
{
	const uint64_t *stamp = entry->facts.stamp;
	unsigned sides = entry->facts.part == PART_OBJECTS || strstr(entry->path, "/objects/info/")
				 ? 1U << REAL
				 : scan->sides;

	for_each_side(side)
		if (!stamp[side] || (sides >> side & 1 &&
				     stamp[side] != side_stamp(scan->mirror, side, entry->path)))
			return true;
	return false;
}

/* Reflogs and rerere's records change only along with something else. */
static bool is_follower(const struct mirrored *entry)
{
	return entry->facts.part == PART_LOG ||
	       (entry->facts.part == PART_STATE && strstr(entry->path, "/rr-cache/"));
}

/* A reflog is appended to, which its directory does not show. The directory of its ref does. */
static bool follows_change(const struct mirror *mirror, const struct mirrored *entry)
{
	const char *logs = strstr(entry->path, "/logs/refs/");
	char refs[PATH_MAX];

	if (!logs)
		return true;
	print_into(refs, "%.*s%.*s", (int)(logs - entry->path), entry->path,
		   (int)(path_name(logs) - logs - 5), logs + 5);

	const struct mirrored *dir = table_find(mirror, refs);

	return !dir || dir->due;
}

static bool may_change_in_place(struct scan *scan, const struct mirrored *entry)
{
	enum git_part part = entry->facts.part;

	if (is_follower(entry))
		return follows_change(scan->mirror, entry);
	if (part == PART_CONFIG || part == PART_PROGRAM || part == PART_WORKTREE_PATH)
		return true;
	if (text_matches("/modules/* /worktrees/*", entry->path))
		return false;
	return part != PART_REF || scan->checked_refs++ < MAX_CHECKED_REFS;
}

static void scan_entries(struct scan *scan, bool followers)
{
	const char *changed_dir = NULL;

	for_each_mirrored(at, scan->mirror) {
		struct mirrored *entry = *at;
		size_t parent_length = (size_t)(path_name(entry->path) - entry->path);

		if (is_follower(entry) != followers)
			continue;
		if (names_dir(entry->path)) {
			if (entry->waiting || has_changed(scan, entry))
				list_dir(scan, entry);
			continue;
		}
		/* The entries are sorted, so the directory is most often that of the one before. */
		if (scan->stirred && (!changed_dir || strlen(changed_dir) != parent_length ||
				      memcmp(changed_dir, entry->path, parent_length) != 0)) {
			auto_free char *path = strndup(entry->path, parent_length);
			const struct mirrored *parent =
				path ? table_find(scan->mirror, path) : NULL;

			changed_dir = parent && parent->due ? parent->path : NULL;
		}
		entry->due |= entry->waiting || !entry->facts.stamp[REAL] ||
			      !entry->facts.stamp[COPY] ||
			      ((changed_dir || may_change_in_place(scan, entry)) &&
			       has_changed(scan, entry));
		scan->stirred |= entry->due;
	}
}

int table_scan(struct mirror *mirror, unsigned sides, struct sbx_error *err)
{
	struct scan scan = { mirror, sides };

	if (!table_find(mirror, "/"))
		table_add(mirror, "/", mirror->is_git ? PART_STATE : PART_PROGRAM);
	/* A reviewed path may be a file. */
	if (!mirror->is_git && !table_find(mirror, ""))
		table_add(mirror, "", PART_PROGRAM);
	table_sort(mirror);
	mirror->littered = false;
	scan_entries(&scan, false);
	if (scan.stirred)
		scan_entries(&scan, true);
	mirror->unsaved |= scan.stirred;
	table_sort(mirror);
	if (table_count(mirror) > MAX_ENTRIES)
		return fail(err, E2BIG, "%s holds more than %d files, besides git's objects",
			    mirror->path, MAX_ENTRIES);
	return 0;
}

void mirror_watch(struct mirror *mirror, int signal, int *room)
{
	for_each_mirrored(at, mirror) {
		struct mirrored *entry = *at;

		/* A descriptor keeps an index after git has replaced it, for a merge to start from.
		 */
		if (entry->facts.part == PART_INDEX && entry->base_index < 0 && *room > 0) {
			entry->base_index =
				side_open(mirror, REAL, entry->path, O_RDONLY | O_NONBLOCK);
			--*room;
		}
		if (!names_dir(entry->path) || is_follower(entry) ||
		    text_matches("*/objects/", entry->path))
			continue;
		for_each_side(side) {
			if (entry->watches[side] < 0 && *room > 0)
				entry->watches[side] =
					dir_watch(side_open_dir(mirror, side, entry->path), signal,
						  DN_CREATE | DN_DELETE | DN_MODIFY);
			*room -= entry->watches[side] >= 0;
		}
	}
}

void mirror_unwatch(struct mirror *mirror)
{
	for_each_mirrored(entry, mirror)
		fd_close_pair(&(*entry)->watches);
}
