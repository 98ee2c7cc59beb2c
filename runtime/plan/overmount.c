/* Plans the mounts that go over the host's files, at each place where those show. */
#include "runtime/plan/view.h"

static void add_everywhere(struct view *view, const char *path, struct mount_op model)
{
	const struct rootfs_plan *list = &view->plan->rootfs;
	/* A cow workspace lets these change, and `apply` then leaves them out. */
	bool lenient = model.kind == MOUNT_MIRROR || model.kind == MOUNT_REVIEW || model.dormant;

	for (size_t i = 0, count = list->count; i < count; i++) {
		const struct mount_op *op = &list->ops[i];
		const char *rest = view_shown_by(op, path);

		if (model.kind == MOUNT_HIDE && op->kind == MOUNT_BIND &&
		    path_below(op->source, path))
			rest = "";
		if (!rest || (model.kind != MOUNT_HIDE && !op->writable) ||
		    (op->overlay && lenient))
			continue;
		model.target = view_printf(view, "%s%s", op->target, rest);
		model.optional = model.kind != MOUNT_MIRROR;
		view_add(view, model);
	}
}

static void overmount(struct view *view, const char *path, enum mount_kind kind)
{
	if (view_can_write(view, path))
		strings_add(&view->plan->withheld, path);
	add_everywhere(view, path, (struct mount_op){ kind });
}

/* A mirror lets no symlink out, and a cow workspace none that is withheld. */
void view_seal_symlinks(struct view *view, const struct resolved *place)
{
	for_each_string(link, &place->symlinks)
		if (!view_writes_through(view, link) && view_can_write(view, link))
			strings_add(&view->plan->withheld, link);
		else if (!path_in_any(&view->mirrored, link))
			overmount(view, link, MOUNT_SEAL);
}

static void overmount_resolved(struct view *view, const struct resolved *place,
			       enum mount_kind kind)
{
	for_each_string(link, &place->symlinks)
		overmount(view, link, MOUNT_SEAL);
	overmount(view, place->path, kind);
	strings_add(kind == MOUNT_HIDE ? &view->hidden : &view->sealed, place->path);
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

void view_watch(struct view *view, struct watched watched, bool exists)
{
	struct plan *plan = view->plan;

	if (view_writes_through(view, watched.path))
		*arena_push(view->arena, plan->watched, plan->watched_count) = watched;
	add_everywhere(view, watched.path,
		       (struct mount_op){ watched.copy ? MOUNT_REVIEW : MOUNT_SEAL,
					  .source = watched.copy ? watched.copy : watched.path,
					  .writable = watched.copy, .dormant = !exists,
					  .shared = watched.shared });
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
		overmount(view, link, MOUNT_SEAL);
	path_clean(place.path);
	if (!view_can_write(view, place.path))
		return;
	strings_add(&view->plan->withheld, place.path);
	view_watch(view, (struct watched){ view_copy(view, place.path) }, false);
}

/* The supervisor names the copy in `source`, once it has locked one. */
void view_mirror(struct view *view, struct repository repository)
{
	struct plan *plan = view->plan;

	*arena_push(view->arena, plan->repositories, plan->repository_count) = repository;
	plan->pauses |= PAUSE_RMDIRS;
	add_everywhere(view, repository.gitdir,
		       (struct mount_op){ MOUNT_MIRROR, .source = repository.gitdir,
					  .shared = repository.shared, .shown = repository.shown });
}

/* Of the binds on one path, a writable one is on top, and so is its mirror. */
static bool lies_under_mirror(const struct view *view, const char *path, const char *target)
{
	for_each_of(op, view->plan->rootfs.ops, view->granted) {
		const char *rest = view_shown_by(op, path),
			   *inside = path_below(target, op->target);

		if (op->writable && !op->overlay && rest && inside && !strcmp(rest, inside))
			return path_in_any(&view->mirrored, path);
	}
	return false;
}

void view_mask(struct view *view, const char *path, const char *text)
{
	struct plan *plan = view->plan;
	auto_resolved place;

	if (!view_found(view, path_resolve(path, &place), path))
		return;
	/* A mirror knows only git's own two names for a config, so it leaves any other out. */
	for_each_of(repository, plan->repositories, plan->repository_count)
		if (!text_matches("*/config */config.worktree", place.path))
			path_list_within(&buffer_of(place.path, strlen(place.path) + 1),
					 repository->gitdir, &repository->skipped);
	for (size_t i = 0, count = plan->rootfs.count; i < count; i++) {
		const struct mount_op *op = &plan->rootfs.ops[i];
		const char *rest = view_shown_by(op, place.path);
		const char *target = rest ? view_printf(view, "%s%s", op->target, rest) : NULL;

		if (rest && op->overlay && view_is_in_gitdir(view, place.path))
			*arena_push(view->arena, plan->masks, plan->mask_count) =
				(struct mask){ view_copy(view, rest), text };
		else if (rest && !lies_under_mirror(view, place.path, target))
			view_mount(view, MOUNT_TEXT, target, text, .optional = true);
	}
}
