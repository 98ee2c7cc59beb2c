/*
 * Looks for repositories where the host's git is likely to be run: at the top of each grant, in
 * the directories directly beneath it, and where sbx was started. What is read from a workspace can
 * only add protection.
 */
#include "runtime/plan/git.h"

#include "base/fd.h"
#include "git/layout.h"
#include "git/settings.h"
#include "runtime/plan/gitgrant.h"
#include "runtime/plan/gitnamed.h"
#include "runtime/plan/review.h"

enum { MAX_MODULE_DEPTH = 12 };

struct checkout {
	const char *gitdir, *common, *worktree;
};

struct search {
	struct view *view;
	struct git_named own; /* the caller's settings */
	struct checkout *checkouts;
	size_t count;
};

static void add_checkout(struct search *search, const char *gitdir, const char *worktree)
{
	struct view *view = search->view;
	struct checkout found = { gitdir, git_common_dir(view, gitdir), worktree };

	*arena_push(view->arena, search->checkouts, search->count) = found;
	if (view_shows(view, found.common) && !view_is_in_gitdir(view, found.common))
		strings_add(&view->gitdirs, found.common);
}

/* A .git file or symlink is sealed where it cannot be meant to go: at the top of a grant. */
static bool look_for_checkout(struct search *search, const char *dir, bool is_top)
{
	struct view *view = search->view;
	const char *entry = view_join(view, dir, ".git");
	auto_resolved place = { 0 };
	char named[PATH_MAX];
	struct stat status;

	if (lstat(entry, &status) < 0)
		return (is_top || errno != EACCES) && view_found(view, -1, entry);
	if (S_ISDIR(status.st_mode)) {
		add_checkout(search, entry, dir);
		return true;
	}
	if (is_top && S_ISREG(status.st_mode) && view_writes_through(view, entry))
		view_seal_or_forbid(view, entry);
	if (path_resolve(gitdir_read_pointer(entry, "gitdir: ", named) ? named : entry, &place) ==
		    0 &&
	    S_ISDIR(place.status.st_mode) && (is_top || !view_is_in_gitdir(view, place.path)))
		add_checkout(search, view_copy(view, place.path), dir);
	if (is_top)
		view_seal_symlinks(view, &place);
	return true;
}

static bool look_at(struct search *search, const char *dir, bool is_top)
{
	if (view_is_in_gitdir(search->view, dir))
		return false;
	if (look_for_checkout(search, dir, is_top))
		return true;
	if (gitdir_is_one(AT_FDCWD, dir))
		add_checkout(search, dir,
			     strcmp(path_name(dir), ".git") ? NULL
							    : view_parent_of(search->view, dir));
	return false;
}

/* Most submodules have their git directory in their parent's, but one may hold its own. */
static void look_at_submodules(struct search *search, const char *worktree)
{
	struct view *view = search->view;
	auto_buffer text =
		file_load(AT_FDCWD, view_join(view, worktree, ".gitmodules"), GITCONFIG_MAX_BYTES);
	struct gitconfig modules = gitconfig_parse(view->arena, text);
	struct stat status;

	for_each_setting(setting, &modules) {
		if (!setting->value || !text_matches("submodule.*.path", setting->key) ||
		    !gitdir_is_tree_path(setting->value))
			continue;

		const char *dir = view_join(view, worktree, setting->value);
		const char *entry = view_join(view, dir, ".git");
		auto_fd own = lstat(entry, &status) == 0 && S_ISDIR(status.st_mode)
				      ? path_open_direct(AT_FDCWD, entry, O_PATH)
				      : -1;

		if (own >= 0 && view_shows(view, entry) && !view_is_in_gitdir(view, entry))
			add_checkout(search, entry, dir);
	}
}

static const char *look_above(struct search *search, const char *dir)
{
	while (strcmp(dir, "/") != 0)
		if (dir = view_parent_of(search->view, dir),
		    access(view_join(search->view, dir, ".git"), F_OK) == 0) {
			look_for_checkout(search, dir, false);
			return dir;
		}
	return NULL;
}

static void list_dirs(struct view *view, const char *top, struct buffer *dirs)
{
	auto_dir listing = dir_open(AT_FDCWD, top);

	for_each_entry(entry, listing)
		if (dir_entry_type(listing, entry) == DT_DIR && strcmp(entry->d_name, ".git") != 0)
			strings_add(dirs, view_join(view, top, entry->d_name));
	view_found(view, errno ? -1 : 0, top);
}

static void look_in_grant(struct search *search, const char *top)
{
	struct view *view = search->view;
	const char *start = view->plan->start_dir;
	auto_buffer dirs = { 0 };

	look_at(search, top, true);
	if (view_is_in_gitdir(view, top))
		return;
	for (; path_below(start, top) && strcmp(start, top) != 0;
	     start = view_parent_of(view, start))
		look_at(search, start, true);
	list_dirs(view, top, &dirs);
	for_each_string(dir, &dirs)
		look_at(search, dir, false);
}

static void review_named(struct search *search, const struct git_named *named, const char *common,
			 const char *worktree)
{
	review_add_targets(search->view, view_join(search->view, common, "hooks"));
	gitnamed_review(named, worktree);
	gitnamed_review(&search->own, worktree);
}

/* Objects are shared as they are. A directory of another program's is shown, but not mirrored. */
static void sort_entries(struct search *search, struct repository *repository, const char *dir,
			 DIR *listing)
{
	struct view *view = search->view;
	const char *prefix = path_below(dir, repository->gitdir);

	for_each_entry(entry, listing) {
		int type = dir_entry_type(listing, entry);

		if (type == DT_LNK)
			review_add_targets(view, view_join(view, dir, entry->d_name));
		if (type != DT_DIR || text_lists("hooks info logs refs", entry->d_name, " "))
			continue;

		enum git_part part =
			gitdir_classify(text_of("%s/", entry->d_name).text, -1, -1).rule->part;
		const char *path = view_join(view, prefix, entry->d_name) + 1;

		if (part == PART_OBJECTS)
			strings_add(&repository->shared, path);
		else if (part == PART_UNKNOWN)
			strings_add(&repository->shown, path);
	}
}

/* A submodule's name may hold slashes, so its git directory may lie a few directories down. */
static void visit_units(struct search *search, struct repository *repository, const char *dir,
			int depth)
{
	struct view *view = search->view;
	auto_dir listing = depth < MAX_MODULE_DEPTH ? dir_open(AT_FDCWD, dir) : NULL;
	auto_buffer inner = { 0 };

	if (!view_found(view, listing || depth == MAX_MODULE_DEPTH ? 0 : -1, dir) || !listing)
		return;

	bool is_unit = faccessat(dirfd(listing), "HEAD", F_OK, AT_SYMLINK_NOFOLLOW) == 0 || !depth;

	for_each_entry(entry, listing)
		if (is_unit ? text_lists("modules worktrees", entry->d_name, " ")
			    : dir_entry_type(listing, entry) == DT_DIR)
			strings_add(&inner, entry->d_name);
	view_found(view, errno ? -1 : 0, dir);
	rewinddir(listing);
	if (is_unit) {
		strings_add(&view->plan->git_units, dir);
		sort_entries(search, repository, dir, listing);
	}
	if (is_unit && depth) {
		auto_git_named named = gitnamed_of_repository(view, dir, dir);

		if (named.worktree)
			review_named(
				search, &named, dir,
				view_clean_copy(view, git_expand_path(view, named.worktree, dir)));
	}
	for_each_string(name, &inner)
		visit_units(search, repository, view_join(view, dir, name), depth + 1);
}

static void describe_mirror(struct search *search, struct repository *repository)
{
	struct view *view = search->view;

	for_each_of(checkout, search->checkouts, search->count)
		if (!strcmp(checkout->gitdir, repository->gitdir) && checkout->worktree)
			repository->worktree = checkout->worktree;
	for_each_of(checkout, search->checkouts, search->count)
		repository->is_borrowed |=
			checkout->common != checkout->gitdir &&
			!strcmp(checkout->common, repository->gitdir) &&
			!(repository->worktree && view_can_write(view, repository->worktree));
	path_list_within(&view->hidden, repository->gitdir, &repository->skipped);
	buffer_append(&repository->skipped, repository->shown);
	path_list_within(&view->sealed, repository->gitdir, &repository->frozen);
}

static void protect_gitdir(struct search *search, const char *gitdir)
{
	struct view *view = search->view;
	struct repository repository = { view_copy(view, gitdir) };
	bool writable = view_writes_through(view, gitdir) && !path_in_any(&view->sealed, gitdir) &&
			!path_in_any(&view->hidden, gitdir);
	const struct plan *running = view->plan->purpose.extends;

	/*
	 * The copy lies in it, and what the caller may not write must not be moved away either. A
	 * mirror also needs the filter to pause removals, which a running sandbox's may not.
	 */
	if (writable && ((running && !(running->filter.pauses & PAUSE_RMDIRS)) ||
			 (faccessat(AT_FDCWD, gitdir, W_OK | X_OK, AT_EACCESS) < 0 &&
			  (errno == EACCES || errno == EROFS)))) {
		view_seal_or_forbid(view, gitdir);
		writable = false;
	}
	if (writable)
		strings_add(&view->mirrored, gitdir);
	visit_units(search, &repository, repository.gitdir, 0);
	describe_mirror(search, &repository);
	if (writable)
		view_mirror(view, repository);
	else
		repository_free(&repository);
}

static bool lies_in_another(const struct view *view, const char *gitdir)
{
	for_each_string(other, &view->gitdirs)
		if (other != gitdir && path_below(gitdir, other))
			return true;
	return false;
}

/* Its ignore file lies in the private home directory, where it could not be found. */
static void bring_ignore_file(struct view *view, const struct git_named *named)
{
	const char *path = named->ignored ? git_expand_path(view, named->ignored, ".") : NULL;
	auto_free char *text =
		path && strstr(path_name(path), "ignore") && view_can_bring(view, path)
			? file_read(AT_FDCWD, path, GITCONFIG_MAX_BYTES)
			: NULL;

	if (text)
		view_add_default(view, (struct mount_op){ MOUNT_FILE, view_clean_copy(view, path),
							  view_copy(view, text) });
}

/* A grant of a part of a git directory would lead around its mirror, or needs none to do harm. */
static void seal_inner_grants(struct view *view, const char *gitdir)
{
	for_each_of(op, view->plan->rootfs.ops, view->granted) {
		const char *rest = op->kind == MOUNT_BIND ? path_below(op->source, gitdir) : NULL;

		if (!rest || !*rest || !op->writable || op->overlay ||
		    op->source == view->plan->workspace)
			continue;

		auto_fd top = path_open_direct(AT_FDCWD, gitdir, O_PATH | O_DIRECTORY);
		struct git_path where = gitdir_classify(
			view_printf(view, "%s%s", rest + 1, S_ISDIR(op->mode) ? "/" : ""), top, -1);

		op->writable = path_in_any(&view->mirrored, gitdir)
				       ? where.rule->part == PART_OBJECTS
				       : where.rule->part != PART_PROGRAM &&
						 where.rule->part != PART_CONFIG;
	}
}

void git_protect(struct view *view, const char *gitdir)
{
	struct plan *plan = view->plan;
	struct search search = { view };
	const char *enclosing = NULL, *named_dir = getenv("GIT_DIR");

	for (size_t i = 0; i < view->granted; i++) {
		struct mount_op grant = plan->rootfs.ops[i];

		if (grant.kind != MOUNT_BIND || !S_ISDIR(grant.mode))
			continue;
		look_in_grant(&search, grant.source);

		size_t found = search.count;
		const char *above = grant.writable || !i ? look_above(&search, grant.source) : NULL;

		if (grant.source == plan->workspace && search.count > found) {
			enclosing = above;
			plan->gitdir = search.checkouts[found].gitdir;
		}
	}
	if (named_dir && *named_dir)
		look_at(&search,
			view_clean_copy(view, git_expand_path(view, named_dir, plan->start_dir)),
			false);
	for (size_t i = 0; i < search.count; i++)
		if (search.checkouts[i].worktree)
			look_at_submodules(&search, search.checkouts[i].worktree);
	search.own = gitnamed_of_caller(view);
	for_each_string(common, &view->gitdirs)
		if (!lies_in_another(view, common))
			protect_gitdir(&search, common);
	for_each_of(checkout, search.checkouts, search.count) {
		auto_git_named named =
			gitnamed_of_repository(view, checkout->gitdir, checkout->common);

		review_named(&search, &named, checkout->common,
			     checkout->worktree ? checkout->worktree : checkout->gitdir);
		if (gitdir && !strcmp(gitdir, checkout->gitdir))
			bring_ignore_file(view, &named);
		seal_inner_grants(view, checkout->common);
	}
	/* A repository may yet be made there. */
	if (plan->workspace && !gitdir)
		gitnamed_review(&search.own, plan->workspace);
	gitnamed_free(&search.own);
	git_hint(view, gitdir, enclosing);
	plan->gitdir = gitdir ? gitdir : plan->gitdir;
	plan->enclosing = gitdir ? NULL : enclosing;
}
