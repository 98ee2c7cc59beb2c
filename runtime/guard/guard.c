/*
 * Decides when the guard's parts run: before a command, before its result, and on each change in
 * between. Watches cost more than a short command does, so they are set only once one has run for
 * a few milliseconds. They are dnotify's, for the reason that overmounts.c gives.
 */
#include "runtime/guard/guard.h"

#include <time.h>

#include "base/fd.h"
#include "runtime/guard/entrances.h"
#include "runtime/guard/hardlinks.h"
#include "runtime/guard/notes.h"
#include "runtime/guard/repositories.h"
#include "runtime/guard/tree.h"
#include "runtime/guard/watched.h"

enum {
	ARMING_MS = 3,
	POLL_MS = 250, /* for what no watch shows */
	MAX_WATCHES = 512,
};

static void check(struct guard *guard, int status, const struct sbx_error *err)
{
	if (status < 0)
		guard->give_up(guard, err);
}

static void sweep_git(struct guard *guard)
{
	struct sbx_error err;

	check(guard, repositories_sweep(guard, BOTH_SIDES, &err), &err);
}

static void sweep_tree(struct guard *guard)
{
	struct sbx_error err;

	entrances_check(guard, false);
	check(guard, watched_sweep(guard, true, &err), &err);
}

/* Sweeps take at most a tenth of the time for git's files, and a twentieth for the rest. */
static void take_signal(struct watch *signals)
{
	struct pacer *pacer = CONTAINER_OF(signals, struct pacer, signals);
	bool for_git = pacer == &pacer->guard->git_pacer;
	uint64_t began_us = clock_now_us();

	signals_next(signals);
	if (!pacer->guard->armed)
		return;
	(for_git ? sweep_git : sweep_tree)(pacer->guard);
	if (timer_set(&pacer->pause,
		      1 + MIN((clock_now_us() - began_us) * (for_git ? 9 : 19) / 1000, POLL_MS)) ==
	    0)
		watch_set(signals, 0);
}

static void end_pause(struct watch *pause)
{
	timer_set(pause, 0);
	watch_set(&CONTAINER_OF(pause, struct pacer, pause)->signals, EPOLLIN);
}

static int arm(struct guard *guard, struct sbx_error *err)
{
	if (guard->git_pacer.signals.fd < 0 &&
	    (signals_watch(&guard->git_pacer.signals, SIGNALS(GUARD_GIT_SIGNAL)) < 0 ||
	     signals_watch(&guard->tree_pacer.signals, SIGNALS(GUARD_TREE_SIGNAL)) < 0))
		return fail_errno(err, "watch for changes");
	guard->room = MAX_WATCHES;
	guard->armed = true;
	return 0;
}

static void disarm(struct guard *guard)
{
	timer_set(&guard->clock, 0);
	if (!guard->armed)
		return;
	guard->armed = false;
	tree_unwatch(guard);
	for_each_repository(guarded, guard)
		mirror_unwatch(&guarded->mirror);
	for_each_watched(guarded, guard)
		mirror_unwatch(&guarded->mirror);
}

/* What changed before a watch was set shows only in the sweep after it. */
static void tick(struct watch *clock)
{
	struct guard *guard = CONTAINER_OF(clock, struct guard, clock);
	bool first = !guard->armed;
	struct sbx_error err;

	timer_set(clock, POLL_MS);
	check(guard, first ? arm(guard, &err) : hardlinks_unshare(guard, true, &err), &err);
	sweep_tree(guard);
	sweep_git(guard);
	if (first && guard->armed) {
		raise(GUARD_TREE_SIGNAL);
		raise(GUARD_GIT_SIGNAL);
	}
	guard->ask_if_idle(guard);
}

void guard_prepare(struct guard *guard, int loop)
{
	struct pacer *pacers[] = { &guard->git_pacer, &guard->tree_pacer };
	json_t **maps[] = { &guard->trusted,  &guard->indexes, &guard->repairs,
			    &guard->programs, &guard->watches, &guard->unsettled };

	for_each_row(pacer, pacers)
		**pacer = (struct pacer){ watch_of(loop, -1, take_signal),
					  watch_of(loop, -1, end_pause), guard };
	for_each_row(map, maps)
		**map = json_object();
	guard->clock = watch_of(loop, -1, tick);
	guard->start_dir = guard->stamps = -1;
}

static void describe_watched(struct guard *guard, size_t first)
{
	struct plan *plan = guard->plan;
	struct guarded *all = arena_alloc(&plan->arena, plan->watched_count * sizeof(*all));

	if (first)
		memcpy(all, guard->watched, first * sizeof(*all));
	for_each_of(watched, plan->watched ? plan->watched + first : NULL,
		    plan->watched_count - first) {
		struct stat owner = { .st_uid = plan->ns.host_uid, .st_gid = plan->ns.host_gid };
		struct guarded *guarded = &all[watched - plan->watched];

		*guarded = (struct guarded){ { watched->path, .terms.skipped = watched->skipped,
					       .slot = -1, .state = -1 },
					     guard,
					     watched };
		guarded->mirror.sides[REAL] = (struct mirror_side){ AT_FDCWD, watched->path };
		guarded->mirror.sides[COPY] =
			(struct mirror_side){ -1, watched->copy, owner.st_uid, owner.st_gid };
	}
	guard->watched = all;
}

static void list_in_place(struct guard *guard)
{
	buffer_free(&guard->in_place);
	for_each_op(op, &guard->plan->rootfs)
		if (op->kind == MOUNT_BIND && op->writable && !op->overlay && !op->lasts &&
		    !strcmp(op->source, op->target))
			strings_add(&guard->in_place, op->source);
}

int guard_open(struct guard *guard, struct sbx_error *err)
{
	struct plan *plan = guard->plan;

	list_in_place(guard);
	if (plan_find_writer(plan, plan->start_dir) &&
	    !strings_hold(&plan->untrusted, plan->start_dir))
		guard->start_dir = open(".", O_PATH | O_CLOEXEC);
	describe_watched(guard, 0);
	return repositories_open(guard, 0, err);
}

/* Takes all that is on the host now for the host's own. */
static int learn(struct guard *guard, struct sbx_error *err)
{
	entrances_check(guard, true);
	notes_check_search_path(guard);
	return hardlinks_unshare(guard, false, err);
}

int guard_fill(struct guard *guard, struct sbx_error *err)
{
	guard->fresh = !guard->plan->purpose.persistent;
	return repositories_fill(guard, 0, err) < 0 ? -1 : learn(guard, err);
}

int guard_attach(struct guard *guard, int backing, struct sbx_error *err)
{
	watched_attach(guard, guard->backing = backing);
	return watched_sweep(guard, false, err);
}

int guard_refresh(struct guard *guard, struct sbx_error *err)
{
	return repositories_sweep(guard, guard->active ? BOTH_SIDES : 1U << REAL, err) < 0
		       ? -1
		       : watched_sweep(guard, true, err);
}

static bool has_work(const struct guard *guard)
{
	for_each_op(op, &guard->plan->rootfs)
		if (op->kind == MOUNT_BIND && op->writable && !op->overlay && !op->lasts)
			return true;
	return false;
}

int guard_begin(struct guard *guard, struct sbx_error *err)
{
	bool fresh = guard->fresh;

	guard->fresh = false;
	if (!fresh &&
	    (guard_refresh(guard, err) < 0 ||
	     (guard->active ? hardlinks_unshare(guard, true, err) : learn(guard, err)) < 0))
		return -1;
	if (guard->active)
		return 0;
	guard->active = true;
	clock_gettime(CLOCK_REALTIME_COARSE, &guard->since);
	return has_work(guard) && timer_set(&guard->clock, ARMING_MS) < 0
		       ? fail_errno(err, "set the guard's clock")
		       : 0;
}

int guard_extend(struct guard *guard, size_t repositories, size_t watched, struct sbx_error *err)
{
	bool active = guard->active;

	list_in_place(guard);
	describe_watched(guard, watched);
	if (repositories_open(guard, repositories, err) < 0)
		return -1;
	watched_attach(guard, guard->backing);
	guard->active = false;

	int status = repositories_fill(guard, repositories, err) < 0 ? -1 : learn(guard, err);

	guard->active = active;
	return status == 0 && active && timer_set(&guard->clock, ARMING_MS) < 0
		       ? fail_errno(err, "set the guard's clock")
		       : status;
}

void guard_settle(struct guard *guard, bool alone)
{
	struct sbx_error err;

	if (!guard->active)
		return;
	if (alone)
		disarm(guard);
	guard->alone = alone;
	check(guard, repositories_flush(guard, &err), &err);
	entrances_check(guard, true);
	check(guard, watched_sweep(guard, false, &err), &err);
	notes_check_search_path(guard);
	notes_check_commits(guard);
	clock_gettime(CLOCK_REALTIME_COARSE, &guard->since);
	guard->active = !alone;
	guard->alone = false;
}

void guard_close(struct guard *guard)
{
	json_t *maps[] = { guard->trusted,  guard->indexes, guard->repairs,
			   guard->programs, guard->watches, guard->unsettled };
	struct watch *watches[] = { &guard->git_pacer.signals, &guard->git_pacer.pause,
				    &guard->tree_pacer.signals, &guard->tree_pacer.pause,
				    &guard->clock };

	/* What had to wait for the host's lock gets one more try. */
	for_each_repository(guarded, guard)
		if (guarded->was_stuck && !guard->active)
			repositories_flush(guard, NO_ERROR);
	guard_settle(guard, true);
	repositories_close(guard);
	watched_close(guard);
	for_each_row(map, maps)
		json_decref(*map);
	for_each_row(watch, watches)
		watch_close(*watch);
	fd_close(&guard->start_dir);
	fd_close(&guard->stamps);
	buffer_free(&guard->in_place);
	buffer_free(&guard->protected);
}
