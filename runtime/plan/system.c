/* Shows the host's system directories and the caller's own toolchains, read-only. */
#include "runtime/plan/system.h"

#include <libgen.h>

static const char *const system_dirs[] = {
	"/usr",
	"/bin",
	"/sbin",
	"/lib",
	"/lib32",
	"/lib64",
	"/libx32",
	"/etc",
	"/opt",
	"/nix/store",
	"/gnu/store",
	"/snap",
	"/run/current-system",
	"/var/lib/texmf",
};

/* Relative to the home directory. Each holds programs, and none holds its manager's tokens. */
static const char *const install_trees[] = {
	".nvm",
	".volta",
	".bun/bin",
	".deno/bin",
	".npm-global",
	".pyenv",
	".rustup",
	".cargo/bin",
	".rbenv",
	".rvm",
	".asdf",
	".tool-versions",
	".sdkman/candidates",
	".ghcup",
	".opam",
	".elan",
	".nix-profile",
	"miniconda3",
	"anaconda3",
	"miniforge3",
	".local/lib",
	".local/pipx",
	".local/share/pipx",
	".local/share/uv/python",
	".local/share/uv/tools",
	".local/share/mise/installs",
	".local/share/fnm",
	".local/share/pnpm/global",
};

/* Never shown by way of PATH, nor is any directory above them. */
static const char *const secret_paths[] = {
	".ssh",
	".gnupg",
	".aws",
	".azure",
	".kube",
	".docker",
	".config/gh",
	".config/gcloud",
	".cargo/credentials.toml",
	".local/share/keyrings",
	".gem/credentials",
	".m2/settings.xml",
	".gradle/gradle.properties",
};

bool system_contains(const char *path)
{
	for_each_row(dir, system_dirs)
		if (path_below(path, *dir))
			return true;
	return false;
}

bool system_lies_in(const char *path)
{
	for_each_row(dir, system_dirs)
		if (path_below(*dir, path))
			return true;
	return false;
}

static void add_system_dir(struct view *view, const char *path)
{
	auto_resolved dir;

	if (trust_resolve(&view->plan->untrusted, path, &dir, NO_ERROR) < 0 ||
	    !S_ISDIR(dir.status.st_mode) || !strcmp(dir.path, "/"))
		return;
	if (!view_binds(view, view->plan->rootfs.count, dir.path) && !view_is_taken(view, dir.path))
		view_add_bind(view, &dir, (struct mount_op){ .optional = true });
	view_add_symlinks(view, &dir);
}

void system_add_dirs(struct view *view)
{
	for_each_row(dir, system_dirs)
		add_system_dir(view, *dir);
}

static bool is_secret(const struct view *view, const char *path)
{
	const char *home = view->plan->home, *below = path_below(path, home);

	if (path_below(home, path))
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

static bool is_shown(const struct view *view, const char *path)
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

static void show(struct view *view, const struct resolved *tree)
{
	if (!tree->status.st_mode || is_secret(view, tree->path) || hides_default(view, tree->path))
		return;
	if (!is_shown(view, tree->path) && !path_in_any(&view->plan->untrusted, tree->path))
		view_add_bind(view, tree,
			      (struct mount_op){ .optional = true, .owner = OWNER_MAP_IF_ABLE });
	view_add_symlinks(view, tree);
}

static void show_in(struct view *view, const char *dir, const char *name)
{
	char path[2 * PATH_MAX];
	auto_resolved tree;

	stpcpy(stpcpy(stpcpy(path, dir), "/"), name);
	if (trust_resolve(&view->plan->untrusted, path, &tree, NO_ERROR) == 0)
		show(view, &tree);
}

/* Programs in PREFIX/bin need its siblings, but not `share`: ~/.local/share holds secrets. */
static void show_path_entry(struct view *view, const char *entry)
{
	static const char *const siblings[] = { "lib", "lib64", "libexec", "include",
						"pyvenv.cfg" };
	auto_resolved dir;

	if (trust_resolve(&view->plan->untrusted, entry, &dir, NO_ERROR) < 0 ||
	    !S_ISDIR(dir.status.st_mode))
		return;

	const char *name = path_name(dir.path);
	bool fresh = !is_shown(view, dir.path);

	/* Another project's sandbox may have made a symlink on PATH: it must lead to programs. */
	if (dir.symlinks.size && !text_lists("bin sbin .bin shims", name, " "))
		return;
	show(view, &dir);
	if (!fresh || strcmp(name, "bin") != 0 || !strcmp(dirname(dir.path), view->plan->home))
		return;
	for_each_row(sibling, siblings)
		show_in(view, dir.path, *sibling);
}

void system_add_toolchains(struct view *view)
{
	const char *path = getenv("PATH");
	auto_fd home = open(view->plan->home, O_PATH | O_CLOEXEC);
	char *entries = path ? view_copy(view, path) : NULL;

	for (size_t i = 0; home >= 0 && i < COUNT(install_trees); i++)
		if (faccessat(home, install_trees[i], F_OK, AT_EACCESS) == 0)
			show_in(view, view->plan->home, install_trees[i]);
	for (char *entry; (entry = strsep(&entries, ":"));)
		if (*entry == '/' &&
		    (!system_contains(entry) || path_below(entry, view->plan->home)))
			show_path_entry(view, entry);
}
