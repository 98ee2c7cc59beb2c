/* Shows the host's system directories, read-only. */
#include "runtime/plan/system.h"

#include <glob.h>

#include "base/fd.h"

#define SSH_DIR "/etc/ssh"

enum { MAX_SSH_BYTES = 1 << 20, MAX_SSH_DEPTH = 3 };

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
	"/var/lib/dpkg",
	"/var/lib/rpm",
	"/var/lib/pacman/local",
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

/*
 * Root has no id inside, so its files seem to be nobody's, and ssh refuses to include those. It
 * gets copies that are the user's own.
 */
static void copy_ssh_includes(struct view *view, const char *path, int depth)
{
	auto_free char *text = file_read(AT_FDCWD, path, MAX_SSH_BYTES);

	if (text && depth && trust_is_safe(&view->plan->untrusted, path))
		view_mask(view, path, view_copy(view, text));
	for (char *rest = text, *line; depth < MAX_SSH_DEPTH && (line = strsep(&rest, "\n"));) {
		line += strspn(line, " \t");
		if (strncasecmp(strsep(&line, " \t="), "include", sizeof("include")) != 0)
			continue;
		for (char *word; (word = strsep(&line, " \t\r=\""));) {
			CLEANUP(globfree) glob_t found = { 0 };

			if (*word)
				glob(*word == '/' ? word : view_join(view, SSH_DIR, word), 0, NULL,
				     &found);
			for_each_of(included, found.gl_pathv, found.gl_pathc)
				copy_ssh_includes(view, *included, depth + 1);
		}
	}
}

void system_add_expected(struct view *view)
{
	if (view_add_default(view, (struct mount_op){ MOUNT_PRIVATE, "/run", .mode = 0755 })) {
		view_add_default(view, (struct mount_op){ MOUNT_DIR, "/run/lock" });
		view_add_default(view, (struct mount_op){ MOUNT_DIR, "/run/postgresql" });
		view_add_symlinks(view,
				  &(struct resolved){
					  .symlinks = buffer_of("/var/run", sizeof("/var/run")) });
	}
	copy_ssh_includes(view, SSH_DIR "/ssh_config", 0);
}
