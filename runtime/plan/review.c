/* Plans the private copies of reviewed paths. The guard fills them, and keeps their changes. */
#include "runtime/plan/review.h"

#include "base/fd.h"

/* A copy is made at each start and lies in memory. A path that holds more is read-only instead. */
enum { MAX_FILES = 2000, MAX_BYTES = 32 << 20, MAX_DEPTH = 16, MAX_LINKED = 8 };

static const char defaults[] = ".vscode .idea .claude .codex .gemini .cursor .mcp.json";

/* Claude Code keeps whole work trees here, which are no settings. */
#define WORKTREES "worktrees"

struct survey {
	size_t files, bytes;
	struct buffer symlinks;
};

static void survey_tree(struct view *view, const char *path, int depth, struct survey *survey)
{
	auto_dir dir = dir_open(AT_FDCWD, path);
	struct stat status;

	for_each_entry(entry, dir) {
		if (++survey->files > MAX_FILES)
			return;
		if (fstatat(dirfd(dir), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) < 0 ||
		    (text_matches("*/.claude", path) && !strcmp(entry->d_name, WORKTREES)))
			continue;
		survey->bytes += (size_t)status.st_size;
		if (S_ISLNK(status.st_mode))
			buffer_printf(&survey->symlinks, "%s/%s%c", path, entry->d_name, 0);
		else if (S_ISDIR(status.st_mode) && depth == MAX_DEPTH)
			survey->files += MAX_FILES;
		else if (S_ISDIR(status.st_mode))
			survey_tree(view, view_printf(view, "%s/%s", path, entry->d_name),
				    depth + 1, survey);
	}
}

static bool is_watched(const struct plan *plan, const char *path)
{
	for_each_of(watched, plan->watched, plan->watched_count)
		if (watched->copy && path_below(path, watched->path))
			return true;
	return false;
}

static void add_copy(struct view *view, const struct resolved *place)
{
	struct plan *plan = view->plan;
	struct watched watched = { view_copy(view, place->path),
				   view_printf(view, "review-%zu", plan->watched_count) };

	if (!strcmp(path_name(place->path), ".claude"))
		watched.shared = buffer_of(WORKTREES, sizeof(WORKTREES));
	buffer_append(&watched.skipped, watched.shared);
	path_list_within(&view->hidden, place->path, &watched.skipped);
	if (place->status.st_mode)
		plan->pauses |= S_ISDIR(place->status.st_mode) ? PAUSE_RMDIRS : PAUSE_RENAMES;
	view_watch(view, watched, place->status.st_mode);
}

static void add_linked(struct view *view, const char *path, enum review_kind kind, int depth)
{
	struct survey survey = { 0 };
	auto_resolved place;

	/* After a symlink loop or a closed directory, seal as much of the path as resolved. */
	bool reached = view_found(view, path_resolve(path, &place), path);
	mode_t mode = place.status.st_mode;

	view_seal_symlinks(view, &place);
	if (!reached || !view_can_write(view, place.path) || view_is_in_gitdir(view, place.path) ||
	    path_in_any(&view->sealed, place.path) || path_in_any(&view->hidden, place.path) ||
	    is_watched(view->plan, place.path) || (mode && !S_ISDIR(mode) && !S_ISREG(mode)) ||
	    (kind == REVIEW_ORDINARY && strings_hold(&view->plan->untrusted, place.path)))
		return;
	if (kind == REVIEW_WITHHELD)
		strings_add(&view->plan->withheld, place.path);
	survey.bytes = (size_t)place.status.st_size;
	if (S_ISDIR(mode))
		survey_tree(view, place.path, 0, &survey);

	/* In a cow workspace every change is kept aside already. */
	bool needed = view_writes_through(view, place.path);

	if (needed &&
	    (view->plan->purpose.extends || strings_hold(&view->plan->untrusted, place.path))) {
		view_seal_or_forbid(view, place.path);
	} else if (needed && (survey.files > MAX_FILES || survey.bytes > MAX_BYTES)) {
		view_seal_or_forbid(view, place.path);
		view_hint(view, HINT_LARGE_REVIEW, place.path, "");
	} else if (needed) {
		add_copy(view, &place);
	}
	for_each_string(link, &survey.symlinks)
		if (depth < MAX_LINKED)
			add_linked(view, link, kind, depth + 1);
	buffer_free(&survey.symlinks);
}

void review_add(struct view *view, const char *path, enum review_kind kind)
{
	/* A git directory's own config is the common case, and there is one for each submodule. */
	if (!view_is_in_gitdir(view, path) || strstr(path, "/../"))
		add_linked(view, path, kind, 0);
}

void review_add_targets(struct view *view, const char *dir)
{
	auto_dir listing = dir_open(AT_FDCWD, dir);

	if (!listing && (errno == ELOOP || errno == ENOTDIR))
		add_linked(view, dir, REVIEW_WITHHELD, 0);
	for_each_entry(entry, listing)
		if (dir_entry_type(listing, entry) == DT_LNK)
			add_linked(view, view_printf(view, "%s/%s", dir, entry->d_name),
				   REVIEW_WITHHELD, 0);
}

static const char *place_of(struct view *view, const char *entry, const char *top)
{
	const char *home = view->plan->home;

	return view_clean_copy(view, text_after(entry, "~/")
					     ? view_printf(view, "%s%s", home, entry + 1)
				     : *entry == '/' ? entry
						     : view_printf(view, "%s/%s", top, entry));
}

static void add_unless_dropped(struct view *view, const char *entry, const char *top)
{
	const char *path = place_of(view, entry, top);

	for_each_string(other, policy_list(view->plan->policy, KEY_REVIEW))
		if (*other == '!' && !strcmp(place_of(view, other + 1, top), path))
			return;
	review_add(view, path, REVIEW_ORDINARY);
}

/* The defaults also hold at the top of a granted repository, which is a project too. */
void review_add_listed(struct view *view)
{
	const struct plan *plan = view->plan;
	auto_buffer names = { 0 };

	if (!plan->policy->settings[KEY_REVIEW].emptied)
		strings_add_words(&names, defaults);
	for_each_string(top, &plan->untrusted) {
		bool is_workspace = plan->workspace && !strcmp(top, plan->workspace);

		if (!view_writes_through(view, top) ||
		    (!is_workspace && access(view_printf(view, "%s/.git", top), F_OK) < 0))
			continue;
		for_each_string(name, &names)
			add_unless_dropped(view, name, top);
	}
	for_each_string(entry, policy_list(plan->policy, KEY_REVIEW))
		if (*entry != '!')
			add_unless_dropped(view, entry,
					   plan->workspace ? plan->workspace : plan->start_dir);
}

void review_search_path(struct view *view)
{
	static const char *const programs[] = { "sbx-run", "sbx-ctl", "sbx-mcp", "sbx-docker" };
	struct plan *plan = view->plan;
	char *entries = getenv("PATH") ? view_copy(view, getenv("PATH")) : NULL;

	for (char *entry; (entry = strsep(&entries, ":"));) {
		const char *dir =
			*entry == '/' ? entry : view_printf(view, "%s/%s", plan->start_dir, entry);
		auto_resolved place = { 0 };

		if (text_matches("/usr/* /bin /sbin", dir) && !view_can_write(view, dir))
			continue;
		if (path_resolve(dir, &place) < 0 || !view_can_write(view, place.path) ||
		    strings_hold(&plan->search_dirs, place.path))
			continue;
		if (view_writes_through(view, place.path))
			strings_add(&plan->search_dirs, place.path);
		for_each_row(program, programs)
			view_seal_or_forbid(view, view_printf(view, "%s/%s", place.path, *program));
	}
}
