/* Keeps the list of mounts: where overmounts go, what must be pinned, and in which order. */
#include "runtime/plan/view.h"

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
		if (path_below(op->target, path))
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

/* What is left of a host path below a bind's source, or NULL if the bind does not show it. */
static const char *shown_by(const struct mount_op *op, const char *path)
{
	return op->kind == MOUNT_BIND ? path_below(path, op->source) : NULL;
}

bool view_shows(const struct view *view, const char *path)
{
	for_each_op(op, &view->plan->rootfs)
		if (shown_by(op, path))
			return true;
	return false;
}

bool view_can_write(const struct view *view, const char *path)
{
	for_each_of(op, view->plan->rootfs.ops, view->granted)
		if (op->writable && shown_by(op, path))
			return true;
	return false;
}

static bool withhold(struct view *view, const char *path)
{
	const char *rest = view->plan->cow ? path_below(path, view->plan->workspace) : NULL;

	if (rest && *rest)
		strings_add(&view->plan->withheld, rest + 1);
	return rest;
}

void view_forbid(struct view *view, const char *path)
{
	if (!withhold(view, path))
		strings_add(&view->plan->unexpected, path);
}

static void overmount_everywhere(struct view *view, const char *path, enum mount_kind kind)
{
	const struct rootfs_plan *list = &view->plan->rootfs;

	if (kind != MOUNT_PIN)
		withhold(view, path);
	for (size_t i = 0, count = list->count; i < count; i++) {
		const struct mount_op *op = &list->ops[i];
		const char *rest = shown_by(op, path);

		if (kind == MOUNT_HIDE && op->kind == MOUNT_BIND && path_below(op->source, path))
			rest = "";
		if (rest && (kind == MOUNT_HIDE || op->writable) &&
		    !(op->overlay && view->withholding))
			view_mount(view, kind, view_printf(view, "%s%s", op->target, rest),
				   .optional = true);
	}
}

static void overmount_resolved(struct view *view, const struct resolved *place,
			       enum mount_kind kind)
{
	for_each_string(link, &place->symlinks)
		overmount_everywhere(view, link, MOUNT_SEAL);
	overmount_everywhere(view, place->path, kind);
}

int view_overmount(struct view *view, const char *path, enum mount_kind kind, struct sbx_error *err)
{
	auto_resolved place;

	if (path_resolve(path, &place) < 0) {
		if (errno != EACCES || kind != MOUNT_HIDE)
			return fail_errno(err, "open %s", path);
		view_found(view, -1, path);
		return 0;
	}
	/* To stop it from being created, we would have to put a placeholder in the work tree. */
	if (!place.status.st_mode && kind != MOUNT_HIDE)
		return fail(err, ENOENT, "%s does not exist", path);
	if (kind == MOUNT_HIDE && view->plan->workspace &&
	    path_below(view->plan->workspace, place.path))
		return fail(err, EINVAL, "%s holds the workspace; hide paths in it or beside it",
			    place.path);
	overmount_resolved(view, &place, kind);
	return 0;
}

void view_seal_or_forbid(struct view *view, const char *path)
{
	auto_resolved place;

	/* After a symlink loop or a closed directory, seal as much of the path as resolved. */
	bool reached = view_found(view, path_resolve(path, &place), path);

	if (reached && place.status.st_mode) {
		overmount_resolved(view, &place, MOUNT_SEAL);
		return;
	}
	for_each_string(link, &place.symlinks)
		overmount_everywhere(view, link, MOUNT_SEAL);
	path_clean(place.path);
	if (view_can_write(view, place.path)) {
		view_forbid(view, place.path);
		/* With its directory pinned, the path cannot be led elsewhere. */
		*strrchr(place.path, '/') = '\0';
		overmount_everywhere(view, place.path, MOUNT_PIN);
	}
}

/* A slash sorts first, so that what lies below a path comes straight after it. */
static int compare_ops(const void *left, const void *right)
{
	const struct mount_op *a = left, *b = right;
	const unsigned char *x = (const void *)a->target, *y = (const void *)b->target;

	while (*x && *x == *y)
		x++, y++;
	if (*x != *y)
		return (*x == '/' ? 1 : *x << 1) - (*y == '/' ? 1 : *y << 1);
	/* On one path the strictest goes on top. */
	if (a->kind != b->kind)
		return (int)a->kind - (int)b->kind;
	return b->writable - a->writable;
}

/* The innermost mount above an op in a sorted list, not counting overmounts if `solid` is set. */
static const struct mount_op *enclosing(const struct mount_op *first, const struct mount_op *op,
					bool solid)
{
	for (const struct mount_op *above = op; above-- > first;)
		if (above->kind != MOUNT_DIR && path_below(op->target, above->target) &&
		    !(solid && mount_is_overmount(above)))
			return above;
	return NULL;
}

/* A mount point cannot be moved, but a directory above it can, which would free its old path. */
static void pin_parents(struct view *view)
{
	const struct rootfs_plan *list = &view->plan->rootfs;

	for (size_t i = 0, count = list->count; i < count; i++) {
		const struct mount_op *bind = enclosing(list->ops, &list->ops[i], true);
		const char *target = list->ops[i].target;

		if (!bind || bind->kind != MOUNT_BIND || !bind->writable)
			continue;

		const char *pinned = enclosing(list->ops, &list->ops[i], false)->target;

		for (const char *slash = target + strlen(pinned);
		     *slash && (slash = strchr(slash + 1, '/'));) {
			size_t length = (size_t)(slash - target);

			/* The op before this one has pinned the directories that they share. */
			if (strncmp(list->ops[i - 1].target, target, length + 1) != 0)
				view_mount(view, MOUNT_PIN, arena_copy(view->arena, target, length),
					   .optional = true);
		}
	}
}

/* Whether an op adds nothing to the one that it lies on or in, or gives way to the next. */
static bool is_needless(const struct mount_op *op, const struct mount_op *above,
			const struct mount_op *next)
{
	bool same = above && !strcmp(above->target, op->target);

	if (above && above->kind == MOUNT_HIDE)
		return true;
	return mount_is_overmount(op) &&
	       ((same && op->kind == MOUNT_PIN) || (next && !strcmp(next->target, op->target)));
}

static int place(struct mount_op *op, const struct mount_op *above, struct sbx_error *err)
{
	if (above && (above->kind == MOUNT_SYMLINK || above->kind == MOUNT_FILE))
		return fail(err, EINVAL,
			    "cannot mount on %s: in the sandbox, %s is not a directory", op->target,
			    above->target);
	op->make_target = !above || above->kind == MOUNT_PRIVATE || above->kind == MOUNT_PROC;
	return 0;
}

int view_finish(struct view *view, struct sbx_error *err)
{
	struct rootfs_plan *list = &view->plan->rootfs;
	size_t kept = 0;

	qsort(list->ops, list->count, sizeof(*list->ops), compare_ops);
	pin_parents(view);
	if (view->failure.code)
		return fail_as(err, &view->failure);
	qsort(list->ops, list->count, sizeof(*list->ops), compare_ops);
	for (size_t i = 0; i < list->count; i++) {
		struct mount_op *op = &list->ops[kept];

		*op = list->ops[i];

		const struct mount_op *above = enclosing(list->ops, op, false);

		if (is_needless(op, above, i + 1 < list->count ? &list->ops[i + 1] : NULL))
			continue;
		if (place(op, above, err) < 0)
			return -1;
		kept++;
	}
	list->count = kept;
	return 0;
}

bool view_is_taken(const struct view *view, const char *target)
{
	for_each_of(op, view->plan->rootfs.ops, view->granted)
		if (!strcmp(op->target, target))
			return true;
	return false;
}
