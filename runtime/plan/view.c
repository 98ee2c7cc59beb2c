/* Keeps the list of mounts, and tells what they show. */
#include "runtime/plan/view.h"

#include <libgen.h>

enum { MAX_MOUNTS = 4096 };

/* Whether a path is out of reach only because of a mode that a command could change back. */
static bool could_be_opened(const struct view *view, const char *path)
{
	auto_resolved place;
	struct stat status;

	path_resolve(path, &place);
	path_clean(place.path);
	while (lstat(place.path, &status) < 0) {
		if (!*place.path)
			return false;
		*strrchr(place.path, '/') = '\0';
	}
	return status.st_uid == geteuid() && view_can_write(view, place.path);
}

bool view_found(struct view *view, int status, const char *path)
{
	int error = status < 0 ? errno : 0;

	/* Commands cannot reach what the caller cannot, unless they can undo its mode. */
	if (error == EACCES && could_be_opened(view, path))
		error_set(
			&view->failure, error,
			"cannot look at %s, though a command could; `chmod u+rX` it and its directories",
			path);
	else if (error && error != ENOENT && error != ENOTDIR && error != ELOOP &&
		 error != EACCES && error != ENAMETOOLONG)
		error_set_errno(&view->failure, "look at %s", path);
	return status >= 0;
}

void view_add(struct view *view, struct mount_op op)
{
	struct rootfs_plan *list = &view->plan->rootfs;

	op.tree = -1;
	if (list->count < MAX_MOUNTS)
		*arena_push(view->arena, list->ops, list->count) = op;
	else
		error_set(&view->failure, E2BIG, "the sandbox would need more than %d mounts",
			  MAX_MOUNTS);
}

bool view_add_default(struct view *view, struct mount_op op)
{
	if (view_is_taken(view, op.target) ||
	    (op.kind != MOUNT_TEXT && view_binds(view, view->granted, op.target)))
		return false;
	view_add(view, op);
	return true;
}

const char *view_parent_of(struct view *view, const char *path)
{
	return dirname(view_copy(view, path));
}

bool view_holds(struct view *view, const char *dir, const char *name)
{
	const char *path = view_join(view, dir, name);

	return view_found(view, faccessat(AT_FDCWD, path, F_OK, AT_EACCESS), path);
}

void view_hint(struct view *view, enum reason reason, const char *path, const char *option)
{
	*arena_push(view->arena, view->plan->hints, view->plan->hint_count) =
		(struct hint){ reason, view_copy(view, path), option };
}

void view_free(struct view *view)
{
	struct buffer *lists[] = { &view->sealed,   &view->hidden,   &view->gitdirs,
				   &view->mirrored, &view->prefixes, &view->bundles };

	for_each_row(list, lists)
		buffer_free(*list);
}

const char *view_clean_copy(struct view *view, const char *path)
{
	char *copy = view_copy(view, path);

	path_clean(copy);
	return copy;
}

void view_add_bind(struct view *view, const struct resolved *source, struct mount_op op)
{
	op.kind = MOUNT_BIND;
	op.source = view_copy(view, source->path);
	op.target = op.target ? op.target : op.source;
	op.mode = source->status.st_mode;
	op.owner = view->plan->maps_owners ? op.owner : OWNER_AS_IS;
	view_add(view, op);
}

bool view_binds(const struct view *view, size_t count, const char *target)
{
	for_each_of(op, view->plan->rootfs.ops, count)
		if (op->kind == MOUNT_BIND && path_below(target, op->target))
			return true;
	return false;
}

static bool is_free_for_symlink(const struct view *view, const char *path)
{
	const struct rootfs_plan *list = &view->plan->rootfs;

	for_each_op(op, list)
		if (path_below(op->target, path) ||
		    (op->kind == MOUNT_SYMLINK && path_below(path, op->target)))
			return false;
	return !view_binds(view, list->count, path) && !path_below(path, "/proc") &&
	       !path_below(path, "/dev");
}

void view_add_symlinks(struct view *view, const struct resolved *source)
{
	char text[PATH_MAX];

	for_each_string(link, &source->symlinks)
		if (is_free_for_symlink(view, link) && path_read_symlink(AT_FDCWD, link, text))
			view_mount(view, MOUNT_SYMLINK, view_copy(view, link),
				   view_copy(view, text));
}

const char *view_shown_by(const struct mount_op *op, const char *path)
{
	return op->kind == MOUNT_BIND ? path_below(path, op->source) : NULL;
}

bool view_shows(const struct view *view, const char *path)
{
	for_each_op(op, &view->plan->rootfs)
		if (view_shown_by(op, path))
			return true;
	return false;
}

bool view_can_write(const struct view *view, const char *path)
{
	for_each_of(op, view->plan->rootfs.ops, view->granted)
		if (op->writable && view_shown_by(op, path))
			return true;
	return false;
}

bool view_is_taken(const struct view *view, const char *target)
{
	for_each_of(op, view->plan->rootfs.ops, view->granted)
		if (!strcmp(op->target, target))
			return true;
	return false;
}

bool view_can_bring(const struct view *view, const char *path)
{
	const struct plan *plan = view->plan;

	return !plan->image && !view_shows(view, path) && path_below(path, plan->home) &&
	       !strstr(path, "/../") && !path_in_any(&view->hidden, path) &&
	       trust_is_safe(&plan->untrusted, path);
}
