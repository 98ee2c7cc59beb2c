/*
 * `rm -r` of a repository has deleted its objects by the time that it meets a mount, so stopping it
 * there would leave the host with half of one. The host's side goes instead, and the mount with it.
 */
#include "runtime/supervisor/removals.h"

#include "base/copy.h"
#include "base/fd.h"
#include "base/tree.h"

static bool is_empty(const struct sandbox *sandbox, const char *path)
{
	auto_fd fd =
		path_open_direct(sandbox->overmounts.root.root, path + 1, O_PATH | O_DIRECTORY);
	auto_dir dir = fd < 0 ? NULL : dir_open(fd, ".");

	return dir && !dir_next(dir) && !errno;
}

static int remove_below(int top, const char *path, bool whole)
{
	char parent[PATH_MAX];

	print_into(parent, "%s%.*s", *path == '/' ? "" : "./", (int)(path_name(path) - path), path);

	auto_fd dir = path_open_direct(top, parent, O_PATH | O_DIRECTORY);

	return dir < 0 ? -1
	       : whole ? tree_remove(dir, path_name(path))
		       : unlinkat(dir, path_name(path), AT_REMOVEDIR);
}

static bool remove_in_mirror(struct sandbox *sandbox, const struct mount_op *op, const char *path)
{
	const char *rest = path_below(path, op->target);

	for_each_repository(guarded, &sandbox->guard) {
		struct mirror *mirror = &guarded->mirror;

		if (op->source != mirror->slot_path || mirror->terms.frozen.size ||
		    mirror->terms.rules.is_borrowed ||
		    (*rest && !strings_hold(&op->shared, rest + 1)) || !is_empty(sandbox, path))
			continue;
		mirror->stale = true;
		if (*rest) {
			if (remove_below(mirror->sides[REAL].dir, rest + 1, false) < 0)
				return false;
			mirror_unshare(mirror, rest + 1);
			return remove_below(mirror->sides[COPY].dir, rest + 1, false) == 0;
		}
		mirror->is_gone =
			file_is_same(mirror->sides[REAL].dir, "", AT_FDCWD, mirror->path) &&
			!strings_hold(&sandbox->plan.untrusted, mirror->path) &&
			remove_below(AT_FDCWD, mirror->path, true) == 0;
		return mirror->is_gone;
	}
	return false;
}

/* A reviewed directory stays, empty: the host's own is not the sandbox's to remove. */
bool removals_remove_dir(struct sandbox *sandbox, const char *path)
{
	for_each_op(op, &sandbox->plan.rootfs)
		if (op->kind == MOUNT_MIRROR && path_below(path, op->target))
			return remove_in_mirror(sandbox, op, path);
		else if (op->kind == MOUNT_REVIEW && !op->dormant && !strcmp(path, op->target))
			return is_empty(sandbox, path);
	return false;
}

struct replacement {
	const struct sandbox *sandbox;
	const char *from, *to;
};

static int replace_inside(void *context, struct sbx_error *err)
{
	const struct replacement *wanted = context;
	char parent[PATH_MAX];

	print_into(parent, ".%.*s", (int)(path_name(wanted->to) - wanted->to), wanted->to);
	if (overmounts_enter(wanted->sandbox, err) < 0 || ns_drop_privilege(0, 0, err) < 0)
		return -1;

	auto_fd dir = path_open_direct(wanted->sandbox->overmounts.root.root, parent,
				       O_PATH | O_DIRECTORY);

	return copy_rename_over(dir, path_name(wanted->from), path_name(wanted->to));
}

/* Editors and `sed -i` write a file beside the old one, and rename it. */
bool removals_replace_file(struct sandbox *sandbox, const char *from, const char *to)
{
	size_t length = (size_t)(path_name(to) - to);

	for_each_op(op, &sandbox->plan.rootfs)
		if (op->kind == MOUNT_REVIEW && !op->dormant && !strcmp(to, op->target))
			return !strncmp(from, to, length) && path_name(from) == from + length &&
			       helper_run(0, replace_inside,
					  &(struct replacement){ sandbox, from, to },
					  NO_ERROR) == 0;
	return false;
}
