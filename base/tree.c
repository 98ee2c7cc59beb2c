/* Removes trees by descriptor, and makes directories. */
#include "base/tree.h"

#include <inttypes.h>
#include <limits.h>

#include "base/fd.h"

enum { REMOVAL_DEPTH = 32 };

/* Tries names until one is free. */
static int move_up(int parent, const char *name, int top, uint64_t *moves)
{
	int status;

	do {
		status = renameat2(parent, name, top, text_of("deep-%" PRIu64, ++*moves).text,
				   RENAME_NOREPLACE);
	} while (status < 0 && errno == EEXIST);
	return status;
}

/* A directory too deep to keep a descriptor for each level moves up to `top`, for another pass. */
static int remove_entry(int parent, const char *name, int top, int depth, uint64_t *moves)
{
	struct stat status;
	uint64_t moves_before;

	if (unlinkat(parent, name, 0) == 0 || errno == ENOENT)
		return 0;
	if (errno != EISDIR || fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
		return -1;
	if ((status.st_mode & S_IRWXU) != S_IRWXU &&
	    fchmodat(parent, name, S_IRWXU, AT_SYMLINK_NOFOLLOW) < 0)
		return -1;
	if (depth == REMOVAL_DEPTH)
		return move_up(parent, name, top, moves);

	auto_dir dir = dir_open(parent, name);

	if (!dir)
		return -1;
	do {
		moves_before = *moves;
		rewinddir(dir);
		for_each_entry(entry, dir)
			if (remove_entry(dirfd(dir), entry->d_name, depth ? top : dirfd(dir),
					 depth + 1, moves) < 0)
				return -1;
	} while (depth == 0 && *moves != moves_before);
	return unlinkat(parent, name, AT_REMOVEDIR);
}

int tree_remove(int parent, const char *name)
{
	return remove_entry(parent, name, -1, 0, &(uint64_t){ 0 });
}

int tree_make_dirs(const char *path, mode_t mode)
{
	if (mkdir(path, mode) == 0 || errno == EEXIST)
		return 0;

	auto_free char *parent = errno == ENOENT && *path ? strdup(path) : NULL;

	for (char *slash = parent; slash && (slash = strchr(slash + 1, '/')); *slash = '/') {
		*slash = '\0';
		if (mkdir(parent, mode) < 0 && errno != EEXIST)
			return -1;
	}
	return parent && (mkdir(path, mode) == 0 || errno == EEXIST) ? 0 : -1;
}
