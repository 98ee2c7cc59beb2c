/* A rootless overlay cannot rename a directory that its lower layer has, so that is rebuilt in the
 * upper. */
#include "runtime/supervisor/renames.h"

#include "base/copy.h"
#include "base/fd.h"
#include "base/tree.h"

static int move_dir(int from, const char *name, int to, const char *new_name, int depth);

static int move_entries(int from, int to, int depth)
{
	auto_dir dir = dir_open(from, ".");

	for_each_entry(entry, dir)
		if (renameat(from, entry->d_name, to, entry->d_name) < 0 &&
		    (errno != EXDEV ||
		     move_dir(from, entry->d_name, to, entry->d_name, depth + 1) < 0))
			return -1;
	return errno ? -1 : 0;
}

/* The kernel copies each file up as it is renamed. After a failure, all is moved back. */
static int move_dir(int from, const char *name, int to, const char *new_name, int depth)
{
	auto_fd old =
		depth < TREE_MAX_DEPTH ? path_open_direct(from, name, O_RDONLY | O_DIRECTORY) : -1;
	struct copy_item item = { 0 };
	auto_buffer attributes = { 0 };

	if (old < 0 || fstat(old, &item.status) < 0 || copy_read_attributes(old, &attributes) < 0 ||
	    mkdirat(to, new_name, S_IRWXU) < 0)
		return -1;

	auto_fd new = path_open_direct(to, new_name, O_RDONLY | O_DIRECTORY);

	item.attributes = attributes;
	if (new >= 0 && move_entries(old, new, depth) == 0 &&
	    copy_metadata(new, &item, COPY_EXACT) == 0 &&
	    (depth ? unlinkat(from, name, AT_REMOVEDIR) : renameat(to, new_name, from, name)) == 0)
		return 0;
	move_entries(new, old, depth);
	unlinkat(to, new_name, AT_REMOVEDIR);
	return -1;
}

struct rebuild {
	const struct sandbox *sandbox;
	char *path;
};

static int rebuild_inside(void *context, struct sbx_error *err)
{
	const struct rebuild *rebuild = context;
	char *slash = strrchr(rebuild->path, '/');

	*slash = '\0';
	if (overmounts_enter(rebuild->sandbox, err) < 0)
		return -1;

	auto_fd parent = path_open_direct(rebuild->sandbox->overmounts.root.root, rebuild->path + 1,
					  O_PATH | O_DIRECTORY);

	return move_dir(parent, slash + 1, parent, text_of(".sbx-rename-%d", getpid()).text, 0);
}

void renames_rebuild_dir(const struct sandbox *sandbox, char *path)
{
	helper_run(0, rebuild_inside, &(struct rebuild){ sandbox, path }, NO_ERROR);
}
