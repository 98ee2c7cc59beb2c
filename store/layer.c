/* A layer is in overlayfs's form; see docs/store.md. It may hold a sandbox's symlinks. */
#include "store/layer.h"

#include "base/fd.h"
#include "base/path.h"
#include "base/tree.h"

/* `path` starts with the layer's name. */
static int open_or_make(struct layer layer, char *path)
{
	int dir = path_open_direct(layer.dir, path, O_RDONLY | O_DIRECTORY);
	char *slash = strrchr(path, '/'), whole[2 * PATH_MAX];
	struct stat host = { .st_mode = 0755 };

	if (dir >= 0 || errno != ENOENT)
		return dir;
	print_into(whole, "%s%s", layer.host, path + strlen(layer.name));
	if (slash)
		*slash = '\0';

	auto_fd parent = slash ? open_or_make(layer, path) : fd_dup(layer.dir);
	const char *name = slash ? slash + 1 : path;

	if (slash)
		*slash = '/';
	if (parent < 0 || (mkdirat(parent, name, 0700) < 0 && errno != EEXIST))
		return -1;

	auto_fd made = path_open_direct(parent, name, O_RDONLY | O_DIRECTORY);

	if (lstat(whole, &host) == 0 && !S_ISDIR(host.st_mode))
		host.st_mode = 0755;
	return made < 0 || fchmod(made, (host.st_mode & 07777) | S_IRWXU) < 0 ? -1 : fd_take(&made);
}

/* Without the slash that may end it. */
static char *join(struct layer layer, const char *path, char whole[PATH_MAX])
{
	size_t length = strlen(path) - (*path && path[strlen(path) - 1] == '/');

	if (snprintf(whole, PATH_MAX, "%s%.*s", layer.name, (int)length, path) >= PATH_MAX)
		return errno = ENAMETOOLONG, NULL;
	return whole;
}

int layer_open_parent(struct layer layer, const char *path)
{
	char whole[PATH_MAX];

	if (!join(layer, path, whole))
		return -1;
	*(strrchr(whole, '/') ? strrchr(whole, '/') : strchr(whole, '\0')) = '\0';
	return open_or_make(layer, whole);
}

int layer_put(struct layer layer, const char *path, const struct stat *status, struct buffer bytes)
{
	char whole[PATH_MAX];
	auto_fd dir = join(layer, path, whole) ? layer_open_parent(layer, path) : -1;
	const char *name = path_name(whole);
	mode_t mode = status->st_mode;

	if (dir < 0)
		return -1;
	if (S_ISDIR(mode)) {
		unlinkat(dir, name, 0);

		auto_fd made = open_or_make(layer, whole);

		return MIN(made, 0);
	}
	/* A path that is both deleted as a file and made as a directory, or the reverse, is the
	 * latter. */
	if (!mode)
		return mknodat(dir, name, S_IFCHR, 0) < 0 && errno != EEXIST ? -1 : 0;
	if (tree_remove(dir, name) < 0)
		return -1;
	if (S_ISLNK(mode))
		return symlinkat(bytes.data, dir, name);

	auto_fd file = fd_create(dir, name, 0600);

	if (file < 0 || fd_write_all(file, bytes.data, bytes.size) < 0 ||
	    fchmod(file, mode & 0777) < 0)
		return -1;
	return status->st_mtime
		       ? futimens(file, (struct timespec[]){ status->st_atim, status->st_mtim })
		       : 0;
}

int layer_remove(struct layer layer, const char *path)
{
	char whole[PATH_MAX];

	if (!join(layer, path, whole))
		return -1;
	for (bool first = true; first || strchr(whole, '/'); first = false) {
		char *slash = strrchr(whole, '/');

		if (slash)
			*slash = '\0';

		auto_fd parent = slash ? path_open_direct(layer.dir, whole, O_PATH | O_DIRECTORY)
				       : fd_dup(layer.dir);
		const char *name = slash ? slash + 1 : whole;

		if (parent < 0 ||
		    (first ? tree_remove(parent, name) : unlinkat(parent, name, AT_REMOVEDIR)) < 0)
			return first && errno != ENOENT && errno != ENOTDIR ? -1 : 0;
	}
	return 0;
}
