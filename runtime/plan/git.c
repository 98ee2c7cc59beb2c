/*
 * Makes git work inside, while keeping what the host's git would later run out of reach. All that
 * is read from the workspace may have been written by an earlier sandbox: it can add overmounts,
 * but it gains a mount only when something outside the workspace vouches for it.
 */
#include "runtime/plan/git.h"

#include <libgen.h>

#include "base/fd.h"
#include "runtime/plan/gitconfig.h"

enum { MAX_MODULE_DEPTH = 12 };

struct findings {
	struct git_reader reader;
	const char *worktree, *name, *email;
};

static const char *join(struct view *view, const char *dir, const char *name)
{
	return view_printf(view, "%s/%s", dir, name);
}

static bool holds(struct view *view, const char *dir, const char *name)
{
	const char *path = join(view, dir, name);

	return view_found(view, faccessat(AT_FDCWD, path, F_OK, AT_EACCESS), path);
}

static bool is_dir(struct view *view, const char *path)
{
	struct stat status;

	return view_found(view, stat(path, &status), path) && S_ISDIR(status.st_mode);
}

static const char *parent_of(struct view *view, const char *path)
{
	return dirname(view_copy(view, path));
}

static void note_settings(struct git_reader *reader, const char *name, const char *value)
{
	struct findings *findings = CONTAINER_OF(reader, struct findings, reader);
	const char **slot = !strcmp(name, "user.name")       ? &findings->name
			    : !strcmp(name, "user.email")    ? &findings->email
			    : !strcmp(name, "core.worktree") ? &findings->worktree
							     : NULL;

	if (slot)
		*slot = view_copy(reader->view, value);
}

static void seal_settings(struct git_reader *reader, const char *name, const char *value)
{
	const char *worktree = CONTAINER_OF(reader, struct findings, reader)->worktree;

	if (*value && (!strcmp(name, "include.path") || !strcmp(name, "core.hookspath")))
		view_seal_or_forbid(reader->view, git_expand_path(reader, value, worktree));
}

static struct findings findings_of(struct view *view, const char *gitdir)
{
	return (struct findings){ { view, gitdir, note_settings } };
}

static void read_global_config(struct findings *findings)
{
	struct view *view = findings->reader.view;
	const char *named = getenv("GIT_CONFIG_GLOBAL");
	char config[PATH_MAX];

	if (named && *named == '/')
		return git_read_config(&findings->reader, named);
	path_in_xdg(config, "XDG_CONFIG_HOME", view->plan->home, ".config", "git/config");
	git_read_config(&findings->reader, config);
	git_read_config(&findings->reader, join(view, view->plan->home, ".gitconfig"));
}

/* The path in a one-line file, such as a worktree's .git, or NULL. */
static const char *read_pointer(struct view *view, const char *file, const char *prefix)
{
	auto_free char *text = file_read(AT_FDCWD, file, PATH_MAX);
	const char *path = text ? text_after(text, prefix) : NULL;

	if (!path)
		return NULL;
	path = arena_copy(view->arena, path, strcspn(path, "\r\n"));
	return *path == '/' ? path : join(view, parent_of(view, file), path);
}

static bool leads_to(struct view *view, const char *path, const char *wanted)
{
	auto_resolved place = { 0 };

	return path && trust_resolve(&view->plan->untrusted, path, &place, NO_ERROR) == 0 &&
	       !strcmp(place.path, wanted);
}

/* The directory that holds the objects, config and hooks. Never taken from a `commondir` file. */
static const char *common_dir(struct view *view, const char *gitdir)
{
	const char *parent = parent_of(view, gitdir);

	if (!strcmp(strrchr(parent, '/'), "/worktrees") && !holds(view, gitdir, "objects"))
		return parent_of(view, parent);
	return gitdir;
}

/* The work tree that a submodule's config names, or NULL. */
static const char *worktree_of(struct view *view, const char *gitdir)
{
	struct findings findings = findings_of(view, gitdir);

	git_read_config(&findings.reader, join(view, gitdir, "config"));
	return findings.worktree ? git_expand_path(&findings.reader, findings.worktree, gitdir)
				 : NULL;
}

/* A linked worktree's record names its .git file; a submodule's config names its work tree. */
static bool points_back(struct view *view, const char *gitdir, const char *common)
{
	const char *workspace = view->plan->workspace;

	if (trust_is_writable(&view->plan->untrusted, gitdir) || !holds(view, common, "objects"))
		return false;
	if (common != gitdir)
		return leads_to(view, read_pointer(view, join(view, gitdir, "gitdir"), ""),
				join(view, workspace, ".git"));
	return leads_to(view, worktree_of(view, gitdir), workspace);
}

const char *git_grant(struct view *view)
{
	const char *workspace = view->plan->workspace;
	const char *entry = workspace ? join(view, workspace, ".git") : NULL;
	auto_resolved place = { 0 };
	auto_resolved repository = { 0 };
	struct stat status;

	if (!entry || !view_found(view, lstat(entry, &status), entry))
		return NULL;

	const char *named = S_ISREG(status.st_mode) ? read_pointer(view, entry, "gitdir: ") : NULL;

	if (!named || trust_resolve(&view->plan->untrusted, named, &place, NO_ERROR) < 0 ||
	    !S_ISDIR(place.status.st_mode))
		return entry;

	const char *gitdir = view_copy(view, place.path);
	const char *common = common_dir(view, gitdir);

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

static void protect_repository(struct view *view, const char *dir, int depth);

static void protect_worktree(struct view *view, const char *dir, UNUSED int depth)
{
	view_seal_or_forbid(view, join(view, dir, "commondir"));
	view_seal_or_forbid(view, join(view, dir, "config.worktree"));
}

static void each_dir(struct view *view, const char *parent,
		     void (*protect)(struct view *, const char *, int), int depth)
{
	auto_dir dir = dir_open(AT_FDCWD, parent);

	if (!view_found(view, dir ? 0 : -1, parent) || depth >= MAX_MODULE_DEPTH)
		return;
	for (struct dirent *entry; !view->failure.code && (entry = dir_next(dir));)
		if (entry->d_type == DT_DIR || entry->d_type == DT_UNKNOWN)
			protect(view, join(view, parent, entry->d_name), depth + 1);
	if (!view->failure.code && errno)
		view_found(view, -1, parent);
}

/* What any of a repository's settings include or name as its hooks, on whichever branch. */
static void protect_named(struct view *view, const char *gitdir, const char *common,
			  const char *worktree)
{
	struct findings findings = { { view, gitdir, seal_settings, .every_include = true },
				     worktree };

	git_read_config(&findings.reader, "/etc/gitconfig");
	read_global_config(&findings);
	git_read_config(&findings.reader, join(view, common, "config"));
	git_read_config(&findings.reader, join(view, gitdir, "config.worktree"));
}

/*
 * A submodule's name may hold slashes, so its repository may lie a few directories down. It is
 * known by its config, which a command can neither take away nor plant on the way there.
 */
static void protect_module(struct view *view, const char *dir, int depth)
{
	const char *config = join(view, dir, "config");
	bool taken = holds(view, dir, "config");

	if (taken && !is_dir(view, config)) {
		const char *worktree = worktree_of(view, dir);

		protect_repository(view, dir, depth);
		protect_named(view, dir, dir, worktree ? worktree : dir);
		return;
	}
	if (!taken)
		view_seal_or_forbid(view, config);
	each_dir(view, dir, protect_module, depth);
}

static void protect_repository(struct view *view, const char *dir, int depth)
{
	static const char *const controls[] = { "hooks", "config", "config.worktree" };

	for_each_row(control, controls)
		view_seal_or_forbid(view, join(view, dir, *control));
	/* A `commondir` file would redirect all three, and git never puts one here. */
	auto_resolved place;

	if (view_found(view, path_resolve(dir, &place), dir) && view_can_write(view, place.path))
		view_forbid(view, join(view, place.path, "commondir"));
	each_dir(view, join(view, dir, "worktrees"), protect_worktree, depth);
	each_dir(view, join(view, dir, "modules"), protect_module, depth);
}

void git_protect(struct view *view, const char *gitdir)
{
	const char *entry = join(view, view->plan->workspace, ".git");
	const char *common = common_dir(view, gitdir);

	if (!view->plan->rootfs.ops[0].writable)
		return;
	if (!is_dir(view, entry))
		view_seal_or_forbid(view, entry);
	if (!is_dir(view, common))
		return;
	protect_repository(view, common, 0);
	if (common != gitdir)
		view_seal_or_forbid(view, join(view, gitdir, "gitdir"));
	protect_named(view, gitdir, common, view->plan->workspace);
}

static void add_setting(struct buffer *text, const char *name, const char *value)
{
	if (!value)
		return;
	buffer_printf(text, "\t%s = \"", name);
	for (; *value; value++)
		buffer_printf(text, "%s%c", strchr("\"\\\n", *value) ? "\\" : "",
			      *value == '\n' ? 'n' : *value);
	buffer_printf(text, "\"\n");
}

const char *git_identity(struct view *view, const char *gitdir)
{
	struct findings findings = findings_of(view, gitdir);
	auto_buffer text = { 0 };

	read_global_config(&findings);
	add_setting(&text, "name", findings.name);
	add_setting(&text, "email", findings.email);
	return text.data ? view_printf(view, "[user]\n%s", text.data) : NULL;
}
