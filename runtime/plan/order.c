/* Finishes the list of mounts: what must be pinned, and in which order they go. */
#include "runtime/plan/view.h"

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

/*
 * A mount point cannot be moved, but a directory above it can, which would free its old path. A
 * mirror needs no pin: the guard treats a new .git at the old path as it does any other.
 */
static void pin_parents(struct view *view)
{
	const struct rootfs_plan *list = &view->plan->rootfs;

	for (size_t i = 0, count = list->count; i < count; i++) {
		const struct mount_op *bind = enclosing(list->ops, &list->ops[i], true);
		const char *target = list->ops[i].target;

		if (!bind || bind->kind != MOUNT_BIND || !bind->writable || bind->lasts)
			continue;

		const char *pinned = enclosing(list->ops, &list->ops[i], false)->target;

		for (const char *slash = target + strlen(pinned);
		     *slash && (slash = strchr(slash + 1, '/'));) {
			size_t length = (size_t)(slash - target);

			/* The op before this one has pinned the directories that they share. */
			if (strncmp(list->ops[i - 1].target, target, length + 1) != 0)
				view_mount(view, MOUNT_PIN, arena_copy(view->arena, target, length),
					   .optional = true, .dormant = true);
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
	if (op->kind == MOUNT_FILE && (same || (!op->source && !(above && above->lasts))))
		return true;
	if (same && op->kind == MOUNT_MIRROR && above->kind == MOUNT_MIRROR)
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
	op->make_target =
		!above || above->kind == MOUNT_PRIVATE || above->kind == MOUNT_PROC || above->lasts;
	op->in_root = !above;
	op->lasting_length = above && above->lasts ? strlen(above->target) : 0;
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
	for_each_op(op, list)
		if (op->kind != MOUNT_PIN && op->kind != MOUNT_MIRROR && !op->dormant)
			rootfs_wake(list, op);
	return 0;
}
