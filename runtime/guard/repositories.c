/* Joins each repository's mirror to the plan, the store and the user's messages. */
#include "runtime/guard/repositories.h"

#include "base/fd.h"
#include "runtime/guard/entrances.h"
#include "runtime/guard/kept.h"
#include "runtime/guard/tree.h"

enum { LOCK_WAIT_MS = 2000 };

static void tell(struct mirror *mirror, enum mirror_event event, const char *path,
		 const char *detail)
{
	struct guard *guard = CONTAINER_OF(mirror, struct guarded, mirror)->guard;
	char whole[2 * PATH_MAX];

	print_into(whole, "%s%s", mirror->path, path);
	if (event == MIRROR_SET_ASIDE)
		tree_note_repair(guard, whole, DENIED_UNEXPECTED_FILE, detail);
	else
		guard->tell(guard, event == MIRROR_KEPT_BOTH ? NOTE_KEPT_BOTH : DENIED_CROSSING,
			    whole, detail);
}

/* A gitlink that the host has known all along leads to nothing new. */
static void secure(struct mirror *mirror, const char *worktree)
{
	struct guard *guard = CONTAINER_OF(mirror, struct guarded, mirror)->guard;
	bool active = guard->active;

	guard->active = true;
	entrances_check_submodule(guard, worktree);
	guard->active = active;
}

/* For root, files are the sandbox's through an idmapped mount if they are the grant's owner's. */
static int describe(struct guard *guard, const struct repository *repository,
		    struct guarded *guarded, struct sbx_error *err)
{
	struct plan *plan = guard->plan;
	struct stat owner = { .st_uid = plan->ns.host_uid, .st_gid = plan->ns.host_gid };
	const char *worktree = repository->worktree ? repository->worktree : "";
	size_t size = strlen(repository->gitdir) + 1 + (*worktree ? strlen(worktree) + 1 : 0);
	char *places = arena_alloc(&plan->arena, size + 1);
	int real = path_open_direct(AT_FDCWD, repository->gitdir, O_PATH | O_DIRECTORY);

	stpcpy(stpcpy(places, repository->gitdir) + 1, worktree);
	*guarded = (struct guarded){ { repository->gitdir, .is_git = true,
				       .protected = &guard->protected, tell, secure, .slot = -1,
				       .state = -1 },
				     guard };
	if (plan->maps_owners)
		stat(plan_find_writer(plan, repository->gitdir)->source, &owner);
	guarded->mirror.sides[REAL] = (struct mirror_side){ real, ".", owner.st_uid, owner.st_gid };
	guarded->mirror.sides[COPY] = (struct mirror_side){ -1, ".", owner.st_uid, owner.st_gid };
	guarded->mirror.terms = (struct mirror_terms){ { { { owner.st_uid, owner.st_gid },
							   { plan->ns.uid, plan->ns.gid } },
							 plan->git_filter,
							 repository->is_borrowed },
						       buffer_of(places, size),
						       repository->shared,
						       repository->shown,
						       repository->skipped,
						       repository->frozen,
						       plan->untrusted,
						       guard->in_place };
	return real < 0 ? fail_errno(err, "open %s", repository->gitdir) : 0;
}

static int sweep(struct guarded *guarded, unsigned sides, struct sbx_error *err)
{
	struct guard *guard = guarded->guard;
	struct mirror *mirror = &guarded->mirror;

	if (mirror_sweep(mirror, sides, err) < 0)
		return -1;
	if (guard->armed)
		mirror_watch(mirror, GUARD_GIT_SIGNAL, &guard->room);
	return 0;
}

static int keep_held(struct guarded *guarded, struct sbx_error *err)
{
	int status = kept_update(guarded, err);

	if (status > 0)
		guarded->guard->tell(guarded->guard, NOTE_REVIEW, guarded->mirror.path,
				     guarded->kept_as.text);
	/* The copy still has it, and must then not be cleared. */
	if (status < 0)
		guarded->mirror.stuck = *err;
	return 0;
}

static void tell_if_stuck(struct guarded *guarded)
{
	const struct mirror *mirror = &guarded->mirror;

	guarded->was_stuck = mirror->stuck.code;
	if (mirror->stuck.code)
		guarded->guard->tell(guarded->guard, NOTE_STUCK, mirror->path,
				     mirror->stuck.message);
}

static void close_mirror(struct mirror *mirror, bool in_use)
{
	if (in_use)
		mirror_leave_slot(mirror);
	mirror_free(mirror);
	fd_close(&mirror->sides[REAL].dir);
}

/* A second round takes what had to wait for the first, such as a submodule's gitlink. */
static int recover(struct guard *guard, const struct repository *repository, struct sbx_error *err)
{
	auto_buffer tried = { 0 };

	for (int status = 1; status > 0;) {
		struct guarded crashed;

		status = describe(guard, repository, &crashed, err) < 0
				 ? -1
				 : mirror_open_crashed(&crashed.mirror, &tried);
		crashed.mirror.active = true;
		if (status > 0 && sweep(&crashed, BOTH_SIDES, &crashed.mirror.stuck) == 0 &&
		    sweep(&crashed, BOTH_SIDES, &crashed.mirror.stuck) == 0 &&
		    !crashed.mirror.doubted)
			keep_held(&crashed, err);
		tell_if_stuck(&crashed);
		close_mirror(&crashed.mirror, status > 0);
		if (status < 0)
			return -1;
	}
	return 0;
}

static void rename_source(const struct plan *plan, const char *old, const char *new)
{
	for_each_op(op, &plan->rootfs)
		if (op->kind == MOUNT_MIRROR && op->source == old)
			op->source = new;
}

int repositories_open(struct guard *guard, size_t first, struct sbx_error *err)
{
	struct plan *plan = guard->plan;
	struct guarded *all = arena_alloc(&plan->arena, plan->repository_count * sizeof(*all));
	int status = 0;

	for (size_t i = 0; i < first; i++) {
		all[i] = guard->repositories[i];
		all[i].mirror.terms.in_place = guard->in_place;
		rename_source(plan, guard->repositories[i].mirror.slot_path,
			      all[i].mirror.slot_path);
	}
	for_each_of(repository, plan->repositories ? plan->repositories + first : NULL,
		    plan->repository_count - first) {
		strings_add(&guard->protected, repository->gitdir);
		if (repository->worktree)
			strings_add(&guard->protected, repository->worktree);
		status |= describe(guard, repository, &all[repository - plan->repositories], err);
	}
	guard->repositories = all;
	for (size_t i = first; status == 0 && i < plan->repository_count; i++) {
		struct mirror *mirror = &all[i].mirror;

		if (recover(guard, &plan->repositories[i], err) < 0 ||
		    mirror_open_slot(mirror, err) < 0)
			return -1;
		rename_source(plan, mirror->path, mirror->slot_path);
	}
	return status;
}

static int sweep_from(struct guard *guard, size_t first, unsigned sides, struct sbx_error *err)
{
	for_each_repository(guarded, guard) {
		struct mirror *mirror = &guarded->mirror;

		if (guarded < guard->repositories + first)
			continue;
		mirror->active = guard->active;
		if (sweep(guarded, sides, err) < 0)
			return -1;
		/* The host's `git gc` may have moved refs while the copy was first made. */
		if (!guard->active && mirror->is_new && sweep(guarded, sides, err) < 0)
			return -1;
		mirror->is_new = false;
		if (!guard->active && mirror->stuck.code && mirror->stuck.code != EAGAIN &&
		    !guarded->was_stuck)
			return fail_as(err, &mirror->stuck);
	}
	return 0;
}

int repositories_sweep(struct guard *guard, unsigned sides, struct sbx_error *err)
{
	return sweep_from(guard, 0, sides, err);
}

int repositories_fill(struct guard *guard, size_t first, struct sbx_error *err)
{
	return sweep_from(guard, first, 1U << REAL, err);
}

int repositories_flush(struct guard *guard, struct sbx_error *err)
{
	if (repositories_sweep(guard, 1U << COPY, err) < 0)
		return -1;
	for_each_repository(guarded, guard) {
		uint64_t until_us = clock_now_us() + (guarded->was_stuck ? 0 : LOCK_WAIT_MS * 1000);

		while (guarded->mirror.stuck.code == EAGAIN && clock_now_us() < until_us) {
			usleep(1000);
			if (sweep(guarded, BOTH_SIDES, err) < 0)
				return -1;
		}
		keep_held(guarded, err);
		tell_if_stuck(guarded);
	}
	return 0;
}

void repositories_close(struct guard *guard)
{
	for_each_repository(guarded, guard)
		close_mirror(&guarded->mirror, guarded->mirror.slot >= 0);
}
