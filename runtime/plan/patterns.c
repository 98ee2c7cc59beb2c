/*
 * Matches patterns as a shell with globstar and dotglob does. Patterns that start in one directory
 * share one walk, which follows no symlink.
 */
#include "runtime/plan/patterns.h"

#include <fnmatch.h>

#include "base/fd.h"
#include "base/tree.h"
#include "git/index.h"
#include "runtime/policy/paths.h"

#define ANY_DEPTH "**"

/* What is left of a pattern, for the directory in hand. */
struct rest {
	const char *
		part; /* its parts follow each other, each with a NUL, and an empty one ends them */
	bool untracked;
};

struct search {
	struct view *view;
	struct buffer hidden, untracked; /* the matches */
	char path[PATH_MAX];
};

static const char *next_part(const char *part)
{
	return part + strlen(part) + 1;
}

static void add_rest(struct buffer *rests, struct rest rest)
{
	for_each_item(struct rest, known, rests)
		if (known->part == rest.part)
			return;
	buffer_push(rests, rest);
	if (!strcmp(rest.part, ANY_DEPTH) && *next_part(rest.part))
		add_rest(rests, (struct rest){ next_part(rest.part), rest.untracked });
}

/* Returns whether the entry is hidden whole. Otherwise `inner` gets what may match within it. */
static bool match(struct search *search, const struct buffer *rests, const char *name, int type,
		  struct buffer *inner)
{
	for_each_item(struct rest, rest, rests) {
		const char *next = next_part(rest->part);
		bool any_depth = !strcmp(rest->part, ANY_DEPTH);

		if (!any_depth && strcmp(rest->part, name) != 0 &&
		    fnmatch(rest->part, name, 0) != 0)
			continue;
		if (!*next && (!rest->untracked || type != DT_DIR))
			buffer_printf(rest->untracked ? &search->untracked : &search->hidden,
				      "%s/%s%c", search->path, name, 0);
		if (!*next && !rest->untracked)
			return true;
		if (type == DT_DIR && (any_depth ? strcmp(name, ".git") != 0 : *next))
			add_rest(inner,
				 (struct rest){ any_depth ? rest->part : next, rest->untracked });
	}
	return false;
}

static void walk(struct search *search, int parent, const char *name, const struct buffer *rests,
		 int depth)
{
	auto_dir dir = dir_open(parent, name);
	size_t length = strlen(search->path);
	auto_buffer inner = { 0 };

	if (!view_found(search->view, dir ? 0 : -1, search->path))
		return;
	for_each_entry(entry, dir) {
		inner.size = 0;
		if (match(search, rests, entry->d_name, dir_entry_type(dir, entry), &inner) ||
		    !inner.size)
			continue;
		if (depth == TREE_MAX_DEPTH || length + NAME_MAX + 2 > PATH_MAX)
			return error_set(&search->view->failure, ELOOP,
					 "%.200s… is too deep to search for files to hide",
					 search->path);
		stpcpy(stpcpy(search->path + length, "/"), entry->d_name);
		walk(search, dirfd(dir), entry->d_name, &inner, depth + 1);
		search->path[length] = '\0';
	}
	view_found(search->view, errno ? -1 : 0, search->path);
	search->hidden.failed |= inner.failed;
}

/* Cuts a pattern after its last directory that is no pattern, or that exists as it is written. */
static const char *split(struct view *view, const char *pattern, const char **parts)
{
	char *copy = view_printf(view, "%s  ", pattern), *cut;
	struct stat status;

	copy[strlen(pattern)] = '\0';
	path_clean(copy);
	for (cut = strrchr(copy, '/'); cut > copy; cut = memrchr(copy, '/', (size_t)(cut - copy))) {
		const char *dir = arena_copy(view->arena, copy, (size_t)(cut - copy));

		if (!path_is_pattern(dir) || (!strstr(dir, ANY_DEPTH) && stat(dir, &status) == 0))
			break;
	}
	copy[strlen(copy) + 1] = '\0';
	for (char *slash = cut; slash; slash = strchr(slash + 1, '/'))
		*slash = '\0';
	*parts = cut + 1;
	return *copy ? copy : "/";
}

struct start {
	const char *dir;
	struct rest rest;
};

static void search_all(struct search *search, const struct buffer *starts)
{
	auto_buffer done = { 0 };

	for_each_item(struct start, start, starts) {
		auto_buffer rests = { 0 };
		auto_resolved top = { 0 };

		if (strings_hold(&done, start->dir) ||
		    !view_found(search->view, path_resolve(start->dir, &top), start->dir))
			continue;
		strings_add(&done, start->dir);
		for_each_item(struct start, other, starts)
			if (!strcmp(other->dir, start->dir))
				add_rest(&rests, other->rest);
		view_seal_symlinks(search->view, &top);
		print_into(search->path, "%s", top.path[1] ? top.path : "");
		walk(search, AT_FDCWD, top.path, &rests, 0);
		search->hidden.failed |= rests.failed;
	}
}

/*
 * A sandbox can change the index, so a file stays visible only if that has its very contents, which
 * takes knowing them. An edited one must not seem empty, or git would commit it so.
 */
static int hide_untracked(struct view *view, const struct buffer *paths, const char *gitdir,
			  struct sbx_error *err)
{
	auto_buffer index =
		gitdir && paths->size
			? file_load(AT_FDCWD, view_join(view, gitdir, "index"), GITINDEX_MAX_BYTES)
			: (struct buffer){ 0 };
	const char *top = view->plan->workspace ? view->plan->workspace : "/";

	for_each_string(path, paths) {
		auto_resolved file;
		bool exists = view_found(view, path_resolve(path, &file), path);

		if (!exists || !S_ISREG(file.status.st_mode) || !view_shows(view, file.path) ||
		    path_in_any(&view->hidden, file.path))
			continue;

		auto_buffer text = file_load(AT_FDCWD, file.path, GITCONFIG_MAX_BYTES);
		const char *name = path_below(file.path, top);

		if (text.data && gitindex_holds_blob(index, text))
			continue;
		if (name && index.size && memmem(index.data, index.size, name + 1, strlen(name))) {
			if (view_overmount(view, path, MOUNT_HIDE, err) < 0)
				return -1;
			continue;
		}
		view_seal_symlinks(view, &file);
		view_mask(view, file.path, "");
		strings_add(&view->plan->withheld, file.path);
	}
	return 0;
}

int patterns_hide(struct view *view, const char *gitdir, struct sbx_error *err)
{
	struct search search = { view };
	auto_buffer starts = { 0 };
	int status = 0;

	for (enum key key = KEY_HIDE; key <= KEY_HIDE_UNTRACKED; key++)
		for_each_string(path, policy_list(view->plan->policy, key)) {
			struct start start = { .rest.untracked = key == KEY_HIDE_UNTRACKED };

			if (path_is_pattern(path)) {
				start.dir = split(view, path, &start.rest.part);
				buffer_push(&starts, start);
			}
			/* Brackets may be part of a name, such as one that has yet to appear. */
			if (!strchr(path, '*'))
				strings_add(start.rest.untracked ? &search.untracked
								 : &search.hidden,
					    path);
		}
	search_all(&search, &starts);
	for_each_string(path, &search.hidden)
		if (status == 0 && !view->failure.code &&
		    view_overmount(view, path, MOUNT_HIDE, err) < 0)
			status = fail_in(err, "%s", policy_keys[KEY_HIDE].name);
	if (status == 0)
		status = starts.failed || search.hidden.failed || search.untracked.failed
				 ? fail_memory(err)
				 : hide_untracked(view, &search.untracked, gitdir, err);
	buffer_free(&search.hidden);
	buffer_free(&search.untracked);
	return status;
}
