/* A bind is of an inode, and editors and credential helpers replace a file by renaming over it. */
#include "runtime/supervisor/following.h"

#include "base/fd.h"
#include "runtime/supervisor/trees.h"

struct renewal {
	const struct sandbox *sandbox;
	struct mount_op op;
};

static int bind_again(void *context, struct sbx_error *err)
{
	struct renewal *renewal = context;
	struct stat status;

	if (trees_bring_inside(renewal->sandbox, &renewal->op, 1, err) < 0 ||
	    fstat(renewal->op.tree, &status) < 0 || !S_ISREG(status.st_mode))
		return -1;
	return rootfs_replace(&renewal->sandbox->overmounts.root, &renewal->op, renewal->op.tree,
			      err);
}

static bool is_covered(const struct rootfs_plan *rootfs, const struct mount_op *op)
{
	for (const struct mount_op *later = op + 1; later < rootfs->ops + rootfs->count; later++)
		if (path_below(op->target, later->target))
			return true;
	return false;
}

void following_renew(struct sandbox *sandbox)
{
	const struct plan *plan = &sandbox->plan;
	auto_buffer watched = { 0 };
	char parent[PATH_MAX];

	for_each_op(op, &plan->rootfs) {
		if (!op->follows || is_covered(&plan->rootfs, op))
			continue;
		print_into(parent, "%.*s", (int)(path_name(op->source) - op->source), op->source);
		path_clean(parent);
		/* There a command could choose what takes the file's place. */
		if (path_in_any(&plan->untrusted, parent))
			continue;

		int dir = strings_hold(&watched, parent)
				  ? -1
				  : dir_watch(path_open_direct(AT_FDCWD, parent,
							       O_RDONLY | O_DIRECTORY),
					      SIGIO, DN_CREATE);
		struct renewal renewal = { sandbox, *op };

		if (dir >= 0) {
			buffer_push(&sandbox->overmounts.dirs, dir);
			strings_add(&watched, parent);
		}
		renewal.op.tree = -1;
		if (access(op->source, F_OK) == 0 &&
		    !file_is_same(AT_FDCWD, op->source, sandbox->overmounts.root.root,
				  op->target + 1) &&
		    trees_open(plan, &renewal.op, 1, NO_ERROR) == 0)
			helper_run(0, bind_again, &renewal, NO_ERROR);
		trees_close(&renewal.op, 1);
	}
}
