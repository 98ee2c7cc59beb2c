/*
 * A path that does not exist can have no mount, and sbx puts no placeholder in a work tree
 * beforehand. If a reviewed path appears while the guard is active, its contents are moved to a
 * private copy, which is mounted in its place, so the sandbox goes on using it.
 */
#include "runtime/guard/watched.h"

#include "base/fd.h"
#include "base/hash.h"
#include "runtime/guard/kept.h"
#include "runtime/guard/tree.h"

/* A program that makes a directory is given this long to fill it, and an editor to save a file. */
enum { PATIENCE_MS = 100, MAX_VACANT = 64 };

void watched_attach(struct guard *guard, int backing)
{
	for_each_watched(guarded, guard) {
		const struct watched *watched = guarded->watched;

		guarded->mirror.sides[COPY].dir = backing;
		for_each_op(op, &guard->plan->rootfs)
			if (op->source == (watched->copy ? watched->copy : watched->path))
				guarded->awake |= !op->dormant;
	}
}

static void set_awake(struct guarded *guarded, bool awake)
{
	const struct watched *watched = guarded->watched;
	const struct rootfs_plan *rootfs = &guarded->guard->plan->rootfs;

	guarded->awake = awake;
	guarded->noticed_us = 0;
	for_each_op(op, rootfs) {
		if (op->source != (watched->copy ? watched->copy : watched->path))
			continue;
		op->dormant = true;
		if (awake)
			rootfs_wake(rootfs, op);
	}
}

static bool has_lasted(struct guarded *guarded, bool patient)
{
	if (!patient || !guarded->guard->active)
		return true;
	if (!guarded->noticed_us) {
		guarded->noticed_us = clock_now_us();
		timer_set(&guarded->guard->clock, PATIENCE_MS + 1);
	}
	return clock_now_us() - guarded->noticed_us >= PATIENCE_MS * 1000ULL;
}

static int sweep_copy(struct guarded *guarded, bool patient, struct sbx_error *err)
{
	struct guard *guard = guarded->guard;
	struct mirror *mirror = &guarded->mirror;

	mirror->active = guard->active;
	guarded->foreign &= guard->active;
	if (guarded->exported)
		mirror_note_applied(mirror, kept_locate_bases(guarded).path);
	if (mirror_sweep(mirror, BOTH_SIDES, err) < 0)
		return -1;
	if (guarded->foreign && mirror_disown(mirror, kept_locate_bases(guarded).path)) {
		guard->tell(guard, NOTE_APPEARED, mirror->path, guarded->kept_as.text);
		if (mirror_sweep(mirror, BOTH_SIDES, err) < 0)
			return -1;
	}
	if (guard->armed)
		mirror_watch(mirror, GUARD_TREE_SIGNAL, &guard->room);

	int status = kept_update(guarded, err);

	guarded->untold =
		guarded->exported && (guarded->untold || (status > 0 && !guarded->foreign));
	if (guarded->untold && !patient) {
		guard->tell(guard, NOTE_REVIEW, mirror->path, guarded->kept_as.text);
		guarded->untold = false;
	}
	return status < 0                             ? -1
	       : !guard->active && mirror->stuck.code ? fail_as(err, &mirror->stuck)
						      : 0;
}

/* It had no symlink on its way when the plan was made, so the first one is the new thing. */
static bool check_way(struct guarded *guarded, const struct resolved *place)
{
	struct guard *guard = guarded->guard;
	mode_t mode = place->status.st_mode;
	uint64_t way = hash_bytes(place->path, strlen(place->path), mode & S_IFMT);

	if (!place->symlinks.size && (S_ISDIR(mode) || S_ISREG(mode)))
		return true;
	if (!guard->active)
		guarded->trusted_way = way;
	if (way != guarded->trusted_way)
		tree_set_aside(guard, place->symlinks.size ? place->symlinks.data : place->path,
			       DENIED_UNEXPECTED_FILE);
	return false;
}

/* Whether it holds not one byte. It is watched from then on. */
static bool is_vacant(struct guard *guard, const char *path, int *room)
{
	char inner[PATH_MAX];
	struct stat status;

	if (--*room < 0 || lstat(path, &status) < 0 || !S_ISDIR(status.st_mode))
		return *room >= 0 && lstat(path, &status) == 0 && S_ISREG(status.st_mode) &&
		       !status.st_size;
	if (guard->armed)
		tree_watch(guard, path, DN_CREATE | DN_MODIFY);

	auto_dir dir = dir_open(AT_FDCWD, path);

	for_each_entry(entry, dir)
		if (print_into(inner, "%s/%s", path, entry->d_name) >= PATH_MAX ||
		    !is_vacant(guard, inner, room))
			return false;
	return dir;
}

static int take_new(struct guarded *guarded, bool patient, struct sbx_error *err)
{
	struct guard *guard = guarded->guard;
	const struct watched *watched = guarded->watched;
	auto_resolved place = { 0 };

	/* An agent's own sandbox makes empty files and directories there, to mount on for a while.
	 */
	if (guard->plan->rootfs.mountable && guard->active && watched->copy &&
	    is_vacant(guard, watched->path, &(int){ MAX_VACANT }))
		return 0;
	path_resolve(watched->path, &place);
	if (!check_way(guarded, &place) || (watched->copy && !has_lasted(guarded, patient)))
		return 0;
	if (guard->active && (!watched->copy || kept_prepare(guarded, NO_ERROR) < 0)) {
		tree_set_aside(guard, watched->path, DENIED_UNEXPECTED_FILE);
		return 0;
	}
	/* The copy is filled before it is mounted, so that the sandbox never misses a file. */
	guarded->mirror.active = true;
	if (watched->copy && mirror_sweep(&guarded->mirror, BOTH_SIDES, err) < 0)
		return -1;
	set_awake(guarded, true);
	guarded->foreign = guarded->placeholder = guard->active;
	return guard->remount(guard, err);
}

static void watch_above(struct guard *guard, const char *path, mode_t mode)
{
	char dir[PATH_MAX];

	print_into(dir, "%s", path);
	do
		*strrchr(dir, '/') = '\0';
	while (*dir && access(dir, F_OK) < 0);
	tree_watch(guard, dir, DN_CREATE | (S_ISREG(mode) ? DN_MODIFY : 0));
}

int watched_sweep(struct guard *guard, bool patient, struct sbx_error *err)
{
	for_each_watched(guarded, guard) {
		const struct watched *watched = guarded->watched;
		struct stat status = { 0 };
		bool exists = lstat(watched->path, &status) == 0;

		if (!exists && errno != ENOENT && errno != ENOTDIR && errno != ELOOP &&
		    errno != EACCES)
			return fail_errno(err, "look at %s", watched->path);
		if (guard->armed)
			watch_above(guard, watched->path, status.st_mode);
		if (exists == guarded->awake)
			guarded->noticed_us = 0;
		else if (exists && take_new(guarded, patient, err) < 0)
			return -1;
		else if (!exists && has_lasted(guarded, patient))
			set_awake(guarded, false);
		if (watched->copy && (guarded->awake || guarded->mirror.entries.size) &&
		    sweep_copy(guarded, patient, err) < 0)
			return -1;
	}
	return 0;
}

void watched_close(struct guard *guard)
{
	for_each_watched(guarded, guard) {
		const char *path = guarded->watched->path;
		auto_fd direct =
			guarded->placeholder ? path_open_direct(AT_FDCWD, path, O_PATH) : -1;
		struct stat status;

		if (direct >= 0 && fstat(direct, &status) == 0 &&
		    (S_ISDIR(status.st_mode) || !status.st_size))
			remove(path);
		mirror_free(&guarded->mirror);
	}
}
