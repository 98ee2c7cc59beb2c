/* The guard's notes and hints. */
#include "runtime/guard/notes.h"

#include "base/fd.h"
#include "git/settings.h"

enum { MAX_LOOKED_AT = 20000, MAX_DEPTH = 32 };

/* The program of that name that the rest of PATH leads to, after this directory. */
static bool find_shadowed(const struct guard *guard, const char *dir, const char *name,
			  char found[PATH_MAX])
{
	const char *path = getenv("PATH");
	auto_free char *entries = strdup(path ? path : "");
	bool after = false;

	for (char *rest = entries, *entry; (entry = strsep(&rest, ":"));) {
		snprintf(found, PATH_MAX, "%s/%s", *entry == '/' ? "" : guard->plan->start_dir,
			 entry);
		if (!after) {
			after = file_is_same(AT_FDCWD, found, AT_FDCWD, dir);
			continue;
		}
		snprintf(found, PATH_MAX, "%s/%s", entry, name);
		if (*entry == '/' && !plan_find_writer(guard->plan, entry) &&
		    access(found, X_OK) == 0)
			return true;
	}
	return false;
}

void notes_check_search_path(struct guard *guard)
{
	char path[2 * PATH_MAX], shadowed[PATH_MAX];

	for_each_string(dir, &guard->plan->search_dirs) {
		auto_fd fd = fd_open_dir(AT_FDCWD, dir);
		auto_dir listing = fd < 0 ? NULL : dir_open(fd, ".");

		for_each_entry(entry, listing) {
			print_into(path, "%s/%s", dir, entry->d_name);
			if (json_object_get(guard->programs, path) ||
			    dir_entry_type(listing, entry) == DT_DIR || access(path, X_OK) < 0)
				continue;
			json_object_set_new_nocheck(guard->programs, path, json_true());
			if (guard->active && find_shadowed(guard, dir, entry->d_name, shadowed))
				guard->tell(guard, NOTE_SHADOWED, path, shadowed);
		}
	}
}

void notes_check_commits(struct guard *guard)
{
	const struct plan *plan = guard->plan;
	bool committed = false;
	struct stat status;

	if (!plan->signs_commits || !(plan->git_filter & SETTINGS_UNSIGNED))
		return;
	for_each_repository(repository, guard) {
		committed |= repository->mirror.committed;
		repository->mirror.committed = false;
	}
	if (plan->cow && fstatat(guard->entry->dir, STORE_CHANGES "/.git/COMMIT_EDITMSG", &status,
				 AT_SYMLINK_NOFOLLOW) == 0)
		committed |= NANOSECONDS(status.st_ctim) >= NANOSECONDS(guard->since);
	if (committed)
		guard->tell(guard, NOTE_UNSIGNED, "", "");
}

struct group_search {
	const struct stat *mapped;
	char path[PATH_MAX];
	int left;
};

static bool find_other_group(struct group_search *search, int parent, const char *name, int depth)
{
	auto_dir dir = depth < MAX_DEPTH ? dir_open(parent, name) : NULL;
	size_t length = strlen(search->path);
	struct stat status;

	for_each_entry(entry, dir) {
		snprintf(search->path + length, PATH_MAX - length, "/%s", entry->d_name);
		if (search->left-- <= 0 ||
		    fstatat(dirfd(dir), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) < 0)
			return false;
		if ((status.st_uid == search->mapped->st_uid &&
		     status.st_gid != search->mapped->st_gid) ||
		    (S_ISDIR(status.st_mode) &&
		     !text_lists("node_modules objects", entry->d_name, " ") &&
		     find_other_group(search, dirfd(dir), entry->d_name, depth + 1)))
			return true;
	}
	return false;
}

/* An overlay cannot copy up a file whose group the sandbox has no id for. */
static void hint_at_groups(struct guard *guard)
{
	struct plan *plan = guard->plan;
	struct stat mapped = { .st_uid = plan->ns.host_uid, .st_gid = plan->ns.host_gid };
	struct group_search search = { &mapped, .left = MAX_LOOKED_AT };

	if (plan->maps_owners && stat(plan->workspace, &mapped) < 0)
		return;
	print_into(search.path, "%s", plan->workspace);
	if (!guard->other_group)
		guard->other_group = find_other_group(&search, AT_FDCWD, plan->workspace, 0)
					     ? arena_strdup(&plan->arena, search.path)
					     : "";
	if (*guard->other_group)
		guard->tell(guard, HINT_OTHER_GROUP, guard->other_group,
			    text_of("%u", mapped.st_gid).text);
}

void guard_hint(struct guard *guard)
{
	for_each_of(hint, guard->plan->hints, guard->plan->hint_count)
		guard->tell(guard, hint->reason, hint->path, hint->option);
	if (guard->plan->cow)
		hint_at_groups(guard);
}
