/*
 * Shows what the caller's PATH leads to, with the files that those programs need. Any project may
 * once have been a workspace, so a symlink is followed only where installers put them.
 */
#include "runtime/plan/toolchains.h"

#include "base/fd.h"
#include "runtime/plan/system.h"

/* Relative to the home directory. Each holds programs, and none holds its manager's tokens. */
static const char *const install_trees[] = {
	".nvm",
	".volta",
	".nodenv",
	".bun/bin",
	".bun/install/global",
	".deno/bin",
	".npm-global",
	".pyenv",
	".rustup",
	".cargo/bin",
	".rbenv",
	".rvm",
	".goenv",
	".jenv",
	".asdf",
	".proto/tools",
	".pixi/envs",
	".sdkman/candidates",
	".ghcup",
	".opam",
	".elan",
	".nix-profile",
	".terminfo",
	"miniconda3",
	"anaconda3",
	"miniforge3",
	"micromamba",
	".conda/envs",
	".local/lib",
	".local/pipx",
	".local/share/pipx",
	".local/share/uv/python",
	".local/share/uv/tools",
	".local/share/mise",
	".local/state/mise/trusted-configs",
	".local/share/mamba",
	".local/share/fnm",
	".local/share/pnpm/global",
	".cache/ms-playwright",
	".cache/puppeteer",
	".cache/Cypress",
};

/* Each names such a tree, and is passed on if that shows. */
static const char *const tree_variables[] = {
	"ANDROID_HOME",  "ASDF_DATA_DIR",
	"ASDF_DIR",      "CONDA_PREFIX",
	"DOTNET_ROOT",   "FNM_DIR",
	"GOROOT",        "GRADLE_HOME",
	"JAVA_HOME",     "M2_HOME",
	"MAVEN_HOME",    "MAMBA_ROOT_PREFIX",
	"MISE_DATA_DIR", "NVM_DIR",
	"PYENV_ROOT",    "PLAYWRIGHT_BROWSERS_PATH",
	"RBENV_ROOT",    "PUPPETEER_CACHE_DIR",
	"RUSTUP_HOME",   "TERMINFO",
	"TZDIR",         "VOLTA_HOME",
};

/* A directory that has one of these was made whole by an installer: conda, Go, a JDK or Maven. */
static const char *const prefix_marks[] = { "conda-meta", "pkg/tool", "lib/jvm.cfg",
					    "bin/m2.conf" };

/* Never shown by way of PATH, nor is any directory above them. */
static const char *const secret_paths[] = {
	".ssh",
	".gnupg",
	".aws",
	".azure",
	".kube",
	".docker",
	".netrc",
	".pypirc",
	".git-credentials",
	".password-store",
	".claude.json",
	".claude/.credentials.json",
	".codex/auth.json",
	".gemini/oauth_creds.json",
	".config/gh",
	".config/gcloud",
	".cargo/credentials.toml",
	".local/share/keyrings",
	".local/share/opencode/auth.json",
	".gem/credentials",
	".m2/settings.xml",
	".gradle/gradle.properties",
};

bool toolchains_is_secret(const struct plan *plan, const char *path)
{
	const char *below = path_below(path, plan->home);

	if (path_below(plan->home, path))
		return true;
	for (size_t i = 0; below && i < COUNT(secret_paths); i++) {
		const char *inside = text_after(below + 1, secret_paths[i]);
		const char *above = text_after(secret_paths[i], below + 1);

		/* Docker Desktop and others keep a bin directory beside their secrets. */
		if ((above && (!*above || *above == '/')) ||
		    (inside && *inside == '/' && strcmp(inside, "/bin") != 0))
			return true;
	}
	return false;
}

static bool hides_default(const struct view *view, const char *path)
{
	const struct rootfs_plan *list = &view->plan->rootfs;

	for (size_t i = view->granted; i < list->count; i++)
		if (list->ops[i].kind != MOUNT_BIND && path_below(list->ops[i].target, path))
			return true;
	return path_below(path, "/proc") || path_below(path, "/sys") || path_below(path, "/dev");
}

bool toolchains_is_shown(const struct view *view, const char *path)
{
	const struct rootfs_plan *list = &view->plan->rootfs;
	bool at_home = path_below(path, view->plan->home);

	/* A home that lies in a system directory is private all the same. */
	for (size_t i = 0; i < list->count; i++)
		if (list->ops[i].kind == MOUNT_BIND && path_below(path, list->ops[i].target) &&
		    (!at_home || i < view->granted ||
		     path_below(list->ops[i].target, view->plan->home)))
			return true;
	return false;
}

static bool holds(const char *dir, const char *name)
{
	char path[2 * PATH_MAX];

	stpcpy(stpcpy(stpcpy(path, dir), "/"), name);
	return faccessat(AT_FDCWD, path, F_OK, AT_EACCESS) == 0;
}

/* The top of the home directory, its bin and its hidden directories are no projects. */
static bool is_installers(struct view *view, const char *link)
{
	const char *below = path_below(link, view->plan->home);
	struct stat dir;

	if (!below)
		return system_contains(link) || path_below(view->plan->home, link) ||
		       (geteuid() != 0 && stat(view_parent_of(view, link), &dir) == 0 &&
			dir.st_uid != geteuid() && !(dir.st_mode & (S_IWGRP | S_IWOTH)));

	const char *top = view_printf(view, "%.*s", (int)(strchrnul(below + 1, '/') - link), link);

	for_each_row(tree, install_trees)
		if (path_below(below + 1, *tree))
			return true;
	return !strcmp(top, link) ||
	       ((below[1] == '.' || !strcmp(path_name(top), "bin")) && !holds(top, ".git"));
}

bool toolchains_resolve(struct view *view, const char *path, struct resolved *place)
{
	if (trust_resolve(&view->plan->untrusted, path, place, NO_ERROR) < 0)
		return false;
	for_each_string(link, &place->symlinks)
		if (!is_installers(view, link))
			return false;
	return place->status.st_mode;
}

static bool show(struct view *view, const struct resolved *tree)
{
	if (!tree->status.st_mode || toolchains_is_secret(view->plan, tree->path))
		return false;
	if (!toolchains_is_shown(view, tree->path)) {
		if (hides_default(view, tree->path) ||
		    path_in_any(&view->plan->untrusted, tree->path))
			return false;
		view_add_bind(view, tree,
			      (struct mount_op){ .optional = true,
						 .owner = OWNER_MAP_IF_ABLE,
						 .is_tool = S_ISDIR(tree->status.st_mode) });
	}
	view_add_symlinks(view, tree);
	return true;
}

bool toolchains_show(struct view *view, const char *path)
{
	auto_resolved tree = { 0 };

	return *path == '/' && toolchains_resolve(view, path, &tree) && show(view, &tree);
}

static void show_in(struct view *view, const char *dir, const char *name)
{
	if (holds(dir, name))
		toolchains_show(view, view_join(view, dir, name));
}

/* Returns whether it shows whole. ~/.local/share holds secrets, so that is no sibling. */
static bool show_prefix(struct view *view, const char *prefix)
{
	static const char *const siblings[] = { "lib",     "lib64",      "libexec",
						"include", "pyvenv.cfg", "share" };
	static const char *const of_homebrew[] = { "Cellar", "opt", "etc" };

	if (!strcmp(prefix, view->plan->home))
		return false;
	for_each_row(mark, prefix_marks)
		if (holds(prefix, *mark) && !holds(prefix, ".git") && toolchains_show(view, prefix))
			return true;
	for_each_row(sibling, siblings)
		show_in(view, prefix, *sibling);
	for_each_row(sibling, of_homebrew)
		if (!strcmp(path_name(prefix), ".linuxbrew"))
			show_in(view, prefix, *sibling);
	return false;
}

/* Such as ~/.tool/1.2 and ~/.local/share/tool/1.2. Settings and tokens lie a level higher. */
static bool is_release_dir(const struct view *view, const char *dir)
{
	const char *below = path_below(dir, view->plan->home);
	const char *own = below ? text_after(below, "/.local/share/") : NULL;

	if (own || !below || below[1] != '.')
		return own && strchr(own, '/');
	return !text_matches("/.config* /.cache* /.local/state* /.local/share", below) &&
	       strchr(below + 1, '/');
}

static void show_program(struct view *view, const char *link)
{
	auto_resolved program = { 0 };

	if (!toolchains_resolve(view, link, &program) || !S_ISREG(program.status.st_mode) ||
	    !(program.status.st_mode & 0111) || toolchains_is_secret(view->plan, program.path))
		return;

	const char *dir = view_parent_of(view, program.path);
	bool is_bin = text_lists("bin sbin", path_name(dir), " ");

	if (!toolchains_is_shown(view, program.path)) {
		show_prefix(view, is_bin ? view_parent_of(view, dir) : dir);
		if (is_bin || is_release_dir(view, dir))
			toolchains_show(view, dir);
	}
	show(view, &program);
}

static void follow_symlinks(struct view *view, const char *dir)
{
	auto_dir listing = dir_open(AT_FDCWD, dir);
	char text[PATH_MAX], target[2 * PATH_MAX];

	for_each_entry(entry, listing) {
		if (dir_entry_type(listing, entry) != DT_LNK ||
		    !path_read_symlink(dirfd(listing), entry->d_name, text))
			continue;
		print_into(target, "%s/%s", *text == '/' ? "" : dir, text);
		path_clean(target);
		if (!toolchains_is_shown(view, target))
			show_program(view, view_join(view, dir, entry->d_name));
	}
}

static void show_path_entry(struct view *view, const char *entry)
{
	auto_resolved dir;

	if (trust_resolve(&view->plan->untrusted, entry, &dir, NO_ERROR) < 0 ||
	    !S_ISDIR(dir.status.st_mode) || path_in_any(&view->plan->untrusted, dir.path))
		return;

	const char *name = path_name(dir.path), *prefix = view_parent_of(view, dir.path);
	bool is_bin = !strcmp(name, "bin");

	/* Another project's sandbox may have made a symlink on PATH: it must lead to programs. */
	if (dir.symlinks.size && !text_lists("bin sbin .bin shims", name, " "))
		return;
	if (is_bin && !toolchains_is_shown(view, prefix) &&
	    !toolchains_is_secret(view->plan, dir.path))
		show_prefix(view, prefix);
	if (!show(view, &dir))
		return;
	if (is_bin && !strings_hold(&view->prefixes, prefix))
		strings_add(&view->prefixes, prefix);
	/* The symlinks of a whole install stay within it, and those of /usr/bin within the system.
	 */
	if (path_below(dir.path, "/usr/local") || !toolchains_is_shown(view, prefix))
		follow_symlinks(view, dir.path);
}

void toolchains_add(struct view *view)
{
	const char *path = getenv("PATH"), *home = view->plan->home;
	auto_fd top = open(home, O_PATH | O_CLOEXEC);
	char *entries = path ? view_copy(view, path) : NULL;

	for (size_t i = 0; top >= 0 && i < COUNT(install_trees); i++)
		if (faccessat(top, install_trees[i], F_OK, AT_EACCESS) == 0)
			toolchains_show(view, view_join(view, home, install_trees[i]));
	for_each_row(name, tree_variables) {
		const char *tree = getenv(*name);

		if (tree && toolchains_show(view, tree))
			strings_add_variable(&view->plan->callers_env, *name);
	}
	for (char *entry; (entry = strsep(&entries, ":"));)
		if (*entry == '/' && !text_lists("/usr/bin /usr/sbin /bin /sbin", entry, " "))
			show_path_entry(view, entry);
	toolchains_show(view, "/etc/localtime");
}
