/*
 * Walking node_modules takes far longer than a start, so each tree is walked only when something is
 * new. For packages, the directories that their manager writes show that. For git's objects one
 * file does, since a local clone links them all. What was seen last is kept in the runtime
 * directory.
 */
#include "runtime/guard/hardlinks.h"

#include "base/copy.h"
#include "base/fd.h"
#include "base/hash.h"
#include "base/tree.h"
#include "runtime/guard/tree.h"

enum { TICK_US = 11000 }; /* of the clock that stamps files, at its slowest */

struct linked {
	ino_t inode;
	nlink_t names;
	const char *path;
};

struct walk {
	struct arena arena;
	struct buffer linked;
	char path[PATH_MAX];
	const char *sample; /* a file, by its path from the top */
	size_t top_length;
};

static int walk_dir(struct walk *walk, int parent, const char *name, int depth)
{
	auto_dir dir = depth < TREE_MAX_DEPTH ? dir_open(parent, name) : NULL;
	size_t length = strlen(walk->path);
	struct stat status;

	for_each_entry(entry, dir) {
		int type = dir_entry_type(dir, entry);

		snprintf(walk->path + length, PATH_MAX - length, "/%s", entry->d_name);
		if (type == DT_DIR && walk_dir(walk, dirfd(dir), entry->d_name, depth + 1) < 0)
			return -1;
		if (type != DT_REG ||
		    fstatat(dirfd(dir), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) < 0)
			continue;
		if (!walk->sample && !strstr(walk->path + walk->top_length, "/info/") &&
		    (text_has_only(entry->d_name, HEX_DIGITS) ||
		     text_matches("pack-*.pack", entry->d_name)))
			walk->sample = arena_strdup(&walk->arena, walk->path + walk->top_length);
		if (status.st_nlink > 1)
			buffer_add(&walk->linked,
				   &(struct linked){ status.st_ino, status.st_nlink,
						     arena_strdup(&walk->arena, walk->path) },
				   sizeof(struct linked));
	}
	walk->path[length] = '\0';
	/* What the caller cannot list is not the sandbox's either, unless it is the caller's own.
	 */
	if (!dir && errno == EACCES && fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
	    status.st_uid == geteuid())
		return errno = EACCES, -1;
	return walk->linked.failed ? -1 : 0;
}

static int compare_inodes(const void *left, const void *right)
{
	return COMPARE(((const struct linked *)left)->inode, ((const struct linked *)right)->inode);
}

static int replace_with_copy(const char *path, struct sbx_error *err)
{
	auto_free char *parent = strndup(path, (size_t)(path_name(path) - path));
	auto_fd dir = parent ? path_open_direct(AT_FDCWD, parent, O_PATH | O_DIRECTORY) : -1;
	const char *name = path_name(path);
	struct stat status;

	if (dir < 0 || fstatat(dir, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
		return errno == ENOENT ? 0 : fail_errno(err, "open %s", path);
	/* Another user's file cannot be made writable. */
	if (geteuid() != 0 && status.st_uid != geteuid() &&
	    faccessat(dir, name, W_OK, AT_EACCESS) < 0)
		return 0;
	return copy_tree(dir, name, dir, name, COPY_EXACT, err) < 0 && err->code != ENOENT ? -1 : 0;
}

/* Returns how many files it has replaced. Names that all lie in the tree lead nowhere else. */
static int unshare_tree(const char *top, char sample[PATH_MAX], struct sbx_error *err)
{
	struct walk walk = { .top_length = strlen(top) };
	auto_fd dir = path_open_direct(AT_FDCWD, top, O_PATH | O_DIRECTORY);
	int count = 0;

	print_into(walk.path, "%s", top);
	if (dir >= 0 && walk_dir(&walk, dir, ".", 0) < 0)
		count = fail_errno(err, "list %s", walk.path);
	buffer_sort(&walk.linked, sizeof(struct linked), compare_inodes);

	const struct linked *all = (void *)walk.linked.data;

	for (size_t first = 0, end = 0; count >= 0 && first < walk.linked.size / sizeof(*all);
	     first = end) {
		while (end < walk.linked.size / sizeof(*all) && all[end].inode == all[first].inode)
			end++;
		for (size_t i = first; count >= 0 && i < end && end - first < all[first].names; i++)
			count = replace_with_copy(all[i].path, err) < 0 ? -1 : count + 1;
	}
	snprintf(sample, PATH_MAX, "%s", walk.sample ? walk.sample : "");
	buffer_free(&walk.linked);
	arena_free(&walk.arena);
	return count < 0
		       ? fail_in(err,
				 "%s has hard links to files outside it, which need copies of their own",
				 top)
		       : count;
}

static struct short_text note_name(struct guard *guard, const char *top)
{
	if (guard->stamps < 0)
		guard->stamps = registry_open_notes();
	return text_of("%jx", (uintmax_t)hash_bytes(top, strlen(top), 0));
}

static void write_note(struct guard *guard, const char *top, const char *text)
{
	struct short_text name = note_name(guard, top);

	/* Without one, the next start only walks the tree again. */
	unlinkat(guard->stamps, name.text, 0);
	if (*text && symlinkat(text, guard->stamps, name.text) < 0)
		return;
}

static const char *read_note(struct guard *guard, const char *top, char text[PATH_MAX])
{
	struct short_text name = note_name(guard, top);

	path_read_symlink(guard->stamps, name.text, text);
	return text;
}

static int check_objects(struct guard *guard, const char *top, struct sbx_error *err)
{
	char sample[PATH_MAX], path[2 * PATH_MAX];
	struct stat status;

	print_into(path, "%s%s", top, read_note(guard, top, sample));
	if (*sample && lstat(path, &status) == 0 && status.st_nlink == 1)
		return 0;
	if (unshare_tree(top, sample, err) < 0)
		return -1;
	write_note(guard, top, sample);
	return 0;
}

/* 0 stays 0: one of them has changed too lately to tell. */
static uint64_t add_stamp(uint64_t stamp, int dir, const char *path)
{
	struct stat status;
	uint64_t own =
		fstatat(dir, path, &status, AT_SYMLINK_NOFOLLOW) < 0 ? 1 : hash_status(&status);

	return stamp && own ? hash_bytes(&own, sizeof(own), stamp) : 0;
}

static uint64_t add_stamps_in(uint64_t stamp, int top, const char *dir, const char *patterns,
			      const char *rest)
{
	auto_dir listing = dir_open(top, dir);

	for_each_entry(entry, listing)
		if (text_matches(patterns, entry->d_name))
			stamp = add_stamp(stamp, dirfd(listing),
					  text_of("%.200s%s", entry->d_name, rest).text);
	return stamp;
}

static uint64_t stamp_packages(const char *top)
{
	bool is_node = !strcmp(path_name(top), "node_modules");
	auto_fd dir = path_open_direct(AT_FDCWD, top, O_PATH | O_DIRECTORY);
	uint64_t stamp = add_stamp(1, dir, ".");

	if (!is_node)
		return add_stamps_in(add_stamp(add_stamp(stamp, dir, "conda-meta"), dir, "bin"),
				     dir, "lib", "python* pypy*", "/site-packages");
	stamp = add_stamp(add_stamp(add_stamp(stamp, dir, ".pnpm"), dir, ".modules.yaml"), dir,
			  ".bun");
	/* bun keeps no list there, so a new package may show only in its scope's directory. */
	return faccessat(dir, "../bun.lock", F_OK, 0) == 0 ||
			       faccessat(dir, "../bun.lockb", F_OK, 0) == 0
		       ? add_stamps_in(stamp, dir, ".", "@*", "")
		       : stamp;
}

/* A walk counts only if it replaced nothing, and began after the last change. */
static int check_packages(struct guard *guard, const char *top, bool patient, struct sbx_error *err)
{
	char noted[PATH_MAX];

	for (int round = 0; round < 2; round++) {
		uint64_t stamp = stamp_packages(top);
		struct short_text text = text_of("%jx", (uintmax_t)stamp);

		if (stamp && !strcmp(read_note(guard, top, noted), text.text))
			return 0;
		if (patient &&
		    (!stamp || strcmp(json_text_in(guard->unsettled, top, ""), text.text) != 0))
			return json_object_set_new_nocheck(guard->unsettled, top,
							   json_string(text.text)),
			       0;

		int replaced = unshare_tree(top, noted, err);

		if (replaced <= 0) {
			write_note(guard, top, stamp && !replaced ? text.text : "");
			return replaced;
		}
		usleep(TICK_US);
	}
	return 0;
}

static bool holds(const char *dir, const char *name)
{
	char path[PATH_MAX];

	return strlen(dir) + strlen(name) + 1 < PATH_MAX &&
	       stpcpy(stpcpy(stpcpy(path, dir), "/"), name) &&
	       faccessat(AT_FDCWD, path, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

static void add_if_held(struct buffer *trees, const char *dir, const char *name)
{
	if (holds(dir, name))
		buffer_printf(trees, "%s/%s%c", dir, name, 0);
}

/* pixi, tox and nox keep several environments in one directory. */
static void list_in_project(const char *project, struct buffer *trees)
{
	static const char *const holders[] = { ".pixi/envs", ".tox", ".nox" };
	char path[2 * PATH_MAX];

	add_if_held(trees, project, "node_modules");
	add_if_held(trees, project, ".venv");
	for_each_row(holder, holders) {
		print_into(path, "%s/%s", project, *holder);

		auto_dir dir = dir_open(AT_FDCWD, path);

		for_each_entry(entry, dir)
			if (dir_entry_type(dir, entry) == DT_DIR)
				buffer_printf(trees, "%s/%s%c", path, entry->d_name, 0);
	}
}

static void list_trees(struct guard *guard, struct buffer *trees, struct buffer *objects)
{
	auto_buffer tops = { 0 }, children = { 0 }, submodules = { 0 }, lock_files = { 0 };

	tree_list_tops(guard, &tops);
	tree_list_children(guard, &children);
	for_each_repository(repository, guard) {
		mirror_list_named(&repository->mirror, &submodules, &lock_files);
		for_each_string(dir, &repository->mirror.terms.shared)
			if (strcmp(path_name(dir), "reftable") != 0)
				buffer_printf(objects, "%s/%s%c", repository->mirror.path, dir, 0);
	}
	for_each_string(file, &lock_files)
		buffer_printf(&tops, "%.*s%c", (int)(path_name(file) - file - 1), file, 0);
	for_each_string(top, &tops) {
		list_in_project(top, trees);
		if (!strings_hold(&guard->protected, top))
			add_if_held(objects, top, ".git/objects");
	}
	for_each_string(dir, &children) {
		add_if_held(trees, dir, "node_modules");
		add_if_held(trees, dir, ".venv");
	}
	buffer_append(&children, tops);
	for_each_string(dir, &children)
		if (!strcmp(path_name(dir), "node_modules") || holds(dir, "pyvenv.cfg") ||
		    holds(dir, "conda-meta"))
			strings_add(trees, dir);
}

int hardlinks_unshare(struct guard *guard, bool patient, struct sbx_error *err)
{
	auto_buffer trees = { 0 }, objects = { 0 };
	json_auto_t *done = json_object();

	list_trees(guard, &trees, &objects);
	for_each_string(top, &objects)
		if (check_objects(guard, top, err) < 0)
			return -1;
	for_each_string(top, &trees) {
		if (json_object_get(done, top) || !plan_find_writer(guard->plan, top))
			continue;
		json_object_set_new_nocheck(done, top, json_true());
		if (check_packages(guard, top, patient, err) < 0)
			return -1;
	}
	return trees.failed || objects.failed ? fail_memory(err) : 0;
}
