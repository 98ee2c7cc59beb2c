/*
 * Finds the workspace's git directory. All that is read from the workspace may have been written by
 * an earlier sandbox, so it gains a mount only when something outside the workspace vouches for it.
 */
#include "runtime/plan/gitgrant.h"

#include "base/fd.h"
#include "git/layout.h"
#include "runtime/plan/gitconfig.h"

static bool leads_to(struct view *view, const char *path, const char *wanted)
{
	auto_resolved place = { 0 };

	return trust_resolve(&view->plan->untrusted, path, &place, NO_ERROR) == 0 &&
	       !strcmp(place.path, wanted);
}

const char *git_common_dir(struct view *view, const char *gitdir)
{
	const char *parent = view_parent_of(view, gitdir);

	if (!strcmp(path_name(parent), "worktrees") && !view_holds(view, gitdir, "objects"))
		return view_parent_of(view, parent);
	return gitdir;
}

/* A linked worktree's record names its .git file; a submodule's config names its work tree. */
static bool points_back(struct view *view, const char *gitdir, const char *common)
{
	const char *workspace = view->plan->workspace;
	char named[PATH_MAX];

	if (path_in_any(&view->plan->untrusted, gitdir) || !view_holds(view, common, "objects"))
		return false;
	if (common != gitdir)
		return gitdir_read_pointer(view_join(view, gitdir, "gitdir"), "", named) &&
		       leads_to(view, named, view_join(view, workspace, ".git"));
	/* A sparse checkout moves the setting to the second file. */
	for (const char *const *name = WORDS("config", "config.worktree"); *name; name++) {
		auto_buffer text =
			file_load(AT_FDCWD, view_join(view, gitdir, *name), GITCONFIG_MAX_BYTES);
		struct gitconfig config = gitconfig_parse(view->arena, text);
		const char *worktree = gitconfig_get(&config, "core.worktree");

		if (worktree && leads_to(view, git_expand_path(view, worktree, gitdir), workspace))
			return true;
	}
	return false;
}

const char *git_grant(struct view *view)
{
	const char *workspace = view->plan->workspace;
	const char *entry = workspace ? view_join(view, workspace, ".git") : NULL;
	auto_resolved place = { 0 };
	auto_resolved repository = { 0 };
	char named[PATH_MAX];
	struct stat status;

	if (!entry || !view_found(view, lstat(entry, &status), entry))
		return NULL;
	if (!S_ISREG(status.st_mode) || !gitdir_read_pointer(entry, "gitdir: ", named) ||
	    trust_resolve(&view->plan->untrusted, named, &place, NO_ERROR) < 0 ||
	    !S_ISDIR(place.status.st_mode))
		return entry;

	const char *gitdir = view_copy(view, place.path);
	const char *common = git_common_dir(view, gitdir);

	if (points_back(view, gitdir, common) && path_resolve(common, &repository) == 0) {
		view_add_bind(view, &repository,
			      (struct mount_op){ .writable = view->plan->rootfs.ops[0].writable &&
							     !view->plan->cow,
						 .owner = OWNER_MAP });
		view_add_symlinks(view, &place);
		strings_add(&view->plan->untrusted, common);
	}
	return gitdir;
}

static void hint_at_alternates(struct view *view, const char *common)
{
	const char *objects = view_join(view, common, "objects");
	auto_free char *text =
		file_read(AT_FDCWD, view_join(view, objects, "info/alternates"), 1 << 16);

	for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
		const char *path = view_clean_copy(view, git_expand_path(view, line, objects));

		if (*line && *line != '#' && !view_shows(view, path))
			view_hint(view, HINT_OUTSIDE_OBJECTS, path, "");
	}
}

void git_hint(struct view *view, const char *gitdir, const char *enclosing)
{
	auto_resolved place = { 0 };

	if (!gitdir && enclosing && !view_shows(view, enclosing))
		view_hint(view, HINT_OUTSIDE_REPOSITORY, enclosing, "--workspace");
	if (!gitdir || path_resolve(gitdir, &place) < 0 || !S_ISDIR(place.status.st_mode))
		return;

	const char *common = git_common_dir(view, view_copy(view, place.path));

	if (view_shows(view, common))
		hint_at_alternates(view, common);
	else if (gitdir_is_one(AT_FDCWD, common))
		view_hint(view, HINT_OUTSIDE_REPOSITORY, common, "--write");
}
