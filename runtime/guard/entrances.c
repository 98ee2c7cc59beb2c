/*
 * git takes `.git` in the current directory or above it, or such a directory itself if it looks
 * like a git directory; and `git status` goes on into each submodule. No mount can keep a name from
 * being made, so a planted one is found by watching.
 */
#include "runtime/guard/entrances.h"

#include "base/fd.h"
#include "runtime/guard/survey.h"
#include "runtime/guard/tree.h"

enum { MAX_ENTRANCES = 20000 };

enum destination {
	LEADS_TO_MODULE,  /* a submodule's git directory, in a mirror */
	LEADS_TO_MIRROR,  /* any other that is in one */
	LEADS_TO_NOTHING, /* a path in a mirror where a git directory may yet cross */
	LEADS_OUTSIDE,    /* to where the sandbox cannot write */
	LEADS_TO_WRITABLE,
	LEADS_ASTRAY,
};

static const struct mirror *find_mirror(const struct guard *guard, const char *path)
{
	for_each_repository(repository, guard) {
		const struct mirror *mirror = &repository->mirror;

		if (path_below(path, mirror->path) &&
		    file_is_same(mirror->sides[REAL].dir, "", AT_FDCWD, mirror->path))
			return mirror;
	}
	return NULL;
}

/* Its directory may have been renamed, and the mount with it. */
static bool is_mirrored(const struct guard *guard, const struct stat *status)
{
	struct stat top;

	for_each_repository(repository, guard)
		if (fstat(repository->mirror.sides[REAL].dir, &top) == 0 &&
		    top.st_ino == status->st_ino && top.st_dev == status->st_dev)
			return true;
	return false;
}

static enum destination judge(const struct guard *guard, const struct resolved *place)
{
	const struct mirror *mirror = find_mirror(guard, place->path);
	char path[PATH_MAX + 1];

	if (!mirror)
		return plan_find_writer(guard->plan, place->path) ? LEADS_TO_WRITABLE
								  : LEADS_OUTSIDE;
	print_into(path, "%s/", path_below(place->path, mirror->path));

	struct git_path where = gitdir_classify(path + 1, mirror->sides[REAL].dir, -1);

	if (!place->status.st_mode)
		return where.rule->part == PART_BETWEEN || !path[where.unit_length + 1]
			       ? LEADS_TO_NOTHING
			       : LEADS_ASTRAY;
	if (path[where.unit_length + 1])
		return LEADS_ASTRAY;
	return where.unit == UNIT_MODULE ? LEADS_TO_MODULE : LEADS_TO_MIRROR;
}

/* A setting such as core.hooksPath starts at whichever work tree git is in. */
static bool has_own_programs(const struct guard *guard, const char *dir,
			     enum destination destination)
{
	char path[2 * PATH_MAX];

	for (int local = 0; local <= (destination == LEADS_TO_MIRROR); local++)
		for_each_string(relative, &guard->plan->relative_programs[local])
			if (print_into(path, "%s/%s", dir, relative) > 0 &&
			    faccessat(AT_FDCWD, path, F_OK, AT_SYMLINK_NOFOLLOW) == 0)
				return true;
	return false;
}

static bool is_empty(const char *path)
{
	struct stat status;

	return lstat(path, &status) == 0 && S_ISREG(status.st_mode) && !status.st_size;
}

/* A linked worktree's git directory is surveyed with its repository's, which holds it. */
static const char *cut_to_common(char *gitdir)
{
	char *name = strrchr(gitdir, '/');
	size_t length = strlen("/worktrees");

	if (name - gitdir > (ptrdiff_t)length && !strncmp(name - length, "/worktrees", length))
		*(name - length) = '\0';
	return gitdir;
}

/* git takes an index's submodules from whichever work tree leads to it, or that its config names.
 */
static void add_gitlinks(const struct guard *guard, const char *gitdir, const char *dir,
			 struct buffer *submodules)
{
	const struct mirror *mirror = find_mirror(guard, gitdir);
	CLEANUP(arena_free) struct arena arena = { 0 };
	auto_buffer gitlinks = { 0 }, worktrees = { 0 };

	mirror_list_gitlinks(mirror, path_below(gitdir, mirror->path), &gitlinks);
	strings_add(&worktrees, dir);
	for (const char *const *name = WORDS("config", "config.worktree"); gitlinks.size && *name;
	     name++) {
		auto_buffer text = file_load(AT_FDCWD, arena_printf(&arena, "%s/%s", gitdir, *name),
					     GITCONFIG_MAX_BYTES);
		struct gitconfig config = gitconfig_parse(&arena, text);
		const char *named = gitconfig_get(&config, "core.worktree");
		auto_resolved place = { 0 };

		if (named &&
		    path_resolve(arena_printf(&arena, "%s/%s", *named == '/' ? "" : gitdir, named),
				 &place) == 0)
			strings_add(&worktrees, place.path);
	}
	for_each_string(worktree, &worktrees)
		for_each_string(gitlink, &gitlinks)
			buffer_printf(submodules, "%s/%s/%c", worktree, gitlink, 0);
}

/* A .git that is a file or a symlink. What the host had there is known by its text. */
static void check_pointer(struct guard *guard, const char *dir, const char *entry, bool is_link,
			  bool is_submodule, struct buffer *submodules)
{
	char target[PATH_MAX] = "";
	bool points = is_link ? path_read_symlink(AT_FDCWD, entry, target) != NULL
			      : gitdir_read_pointer(entry, "gitdir: ", target);

	if (!guard->active)
		json_object_set_new_nocheck(guard->trusted, entry, json_string_nocheck(target));

	const char *known = json_string_in(guard->trusted, entry);
	bool same = known && !strcmp(known, target);
	auto_resolved place = { 0 };
	enum destination destination = points && path_resolve(is_link ? entry : target, &place) == 0
					       ? judge(guard, &place)
					       : LEADS_ASTRAY;

	if (destination <= LEADS_TO_MIRROR)
		add_gitlinks(guard, place.path, dir, submodules);
	/* git makes the file, and fills it a moment later. */
	if (!points && (same || (!guard->alone && is_empty(entry))))
		return;
	if (destination == LEADS_TO_WRITABLE && (same || !known) && S_ISDIR(place.status.st_mode)) {
		survey_gitdir(guard, cut_to_common(place.path), dir, submodules);
		if (same || !is_submodule || !has_own_programs(guard, dir, destination))
			return;
	}
	for_each_string(link, &place.symlinks)
		if (strcmp(link, entry) != 0 && guard->active && destination == LEADS_OUTSIDE &&
		    plan_find_writer(guard->plan, link))
			destination = LEADS_ASTRAY;
	if (!guard->active || (same && destination != LEADS_ASTRAY) ||
	    (destination == LEADS_TO_NOTHING && !guard->alone) ||
	    (destination <= LEADS_TO_MIRROR && !is_link && !place.symlinks.size &&
	     !(is_submodule && has_own_programs(guard, dir, destination))))
		return;

	auto_buffer text = { 0 };

	if (known && *known && !same)
		buffer_printf(&text, "gitdir: %s\n",
			      path_below(known, dir) ? path_below(known, dir) + 1 : known);
	if (tree_set_aside(guard, entry, DENIED_UNEXPECTED_FILE) && text.size)
		tree_put_back(entry, text);
}

static void check(struct guard *guard, const char *dir, bool is_submodule,
		  struct buffer *submodules)
{
	char entry[PATH_MAX + 8];
	struct stat status;

	if (!is_submodule && gitdir_is_one(AT_FDCWD, dir) && lstat(dir, &status) == 0 &&
	    !is_mirrored(guard, &status))
		survey_gitdir(guard, dir, NULL, submodules);
	print_into(entry, "%s/.git", dir);
	if (lstat(entry, &status) < 0 || (S_ISDIR(status.st_mode) && is_mirrored(guard, &status)))
		return;
	if (!S_ISDIR(status.st_mode))
		return check_pointer(guard, dir, entry, S_ISLNK(status.st_mode), is_submodule,
				     submodules);
	survey_gitdir(guard, entry, dir, submodules);
	if (!guard->active)
		json_object_set_new_nocheck(guard->trusted, entry, json_true());
	else if (is_submodule && !json_object_get(guard->trusted, entry) &&
		 has_own_programs(guard, dir, LEADS_TO_WRITABLE))
		tree_set_aside(guard, entry, DENIED_UNEXPECTED_FILE);
}

/* git enters no submodule through a symlink. */
static void check_submodules(struct guard *guard, struct buffer *submodules)
{
	json_auto_t *done = json_object();
	char dir[PATH_MAX];

	for (size_t at = 0; at < submodules->size && json_object_size(done) < MAX_ENTRANCES;) {
		size_t length = strlen(submodules->data + at);

		print_into(dir, "%.*s", (int)length - 1, submodules->data + at);
		at += length + 1;
		if (json_object_get(done, dir) || !plan_find_writer(guard->plan, dir))
			continue;
		json_object_set_new_nocheck(done, dir, json_true());

		auto_fd direct = path_open_direct(AT_FDCWD, dir, O_PATH | O_DIRECTORY);

		if (direct < 0)
			continue;
		tree_watch(guard, dir, DN_CREATE | DN_MODIFY);
		check(guard, dir, true, submodules);
	}
	if (json_object_size(done) == MAX_ENTRANCES)
		guard->give_up(
			guard,
			&(struct sbx_error){
				E2BIG,
				"the sandbox was ended, as its repositories name more than 20000 submodules" });
}

void entrances_check_submodule(struct guard *guard, const char *dir)
{
	auto_buffer submodules = { 0 };

	strings_add(&submodules, dir);
	check_submodules(guard, &submodules);
}

void entrances_check(struct guard *guard, bool with_children)
{
	auto_buffer dirs = { 0 }, submodules = { 0 }, lock_files = { 0 };

	if (guard->plan->policy->settings[KEY_PROTECT].emptied)
		return;
	if (!guard->active)
		json_object_clear(guard->trusted);
	tree_list_tops(guard, &dirs);
	for_each_string(dir, &dirs)
		tree_watch(guard, dir, DN_CREATE);
	if (with_children)
		tree_list_children(guard, &dirs);
	for_each_repository(repository, guard)
		mirror_list_named(&repository->mirror, &submodules, &lock_files);
	for_each_string(dir, &dirs)
		check(guard, dir, false, &submodules);
	check_submodules(guard, &submodules);
}
