/*
 * `apply`. Each step is atomic, and the upper layer is not touched until all of them are on the
 * disk. What has been applied no longer differs, so running it again simply does the rest.
 */
#include "store/changes/steps.h"

#include <sys/file.h>

#include "base/fd.h"
#include "base/hash.h"
#include "base/path.h"
#include "ns/ns.h"
#include "store/changes/bases.h"
#include "store/changes/conflicts.h"
#include "store/changes/refs.h"

enum { MAX_NAMED = 5, LISTING_MS = 20 };

struct run {
	struct changes *changes;
	const struct application *application;
	struct access_helper access;
	bool is_live; /* the sandbox goes on, so its upper layer must be left alone */
};

/* A path needs the directories above it, and a directory cannot go while something in it stays. */
static void choose_consistently(struct changes *changes)
{
	const char *needed = NULL, *staying = NULL;

	for (struct change *change = changes->all + changes->count; change-- > changes->all;) {
		if (needed && S_ISDIR(change->after.st_mode) && !S_ISDIR(change->before.st_mode) &&
		    path_below(needed, change->path))
			change->chosen = true;
		needed = (change->chosen || (change->harmless.data && change->beneath_named)) &&
					 change->after.st_mode
				 ? change->path
				 : needed;
	}
	for_each_change(change, changes) {
		if (staying && S_ISDIR(change->before.st_mode) && !S_ISDIR(change->after.st_mode) &&
		    path_below(staying, change->path))
			change->chosen = false;
		staying = !change->chosen && change->before.st_mode ? change->path : staying;
	}
}

/* What an overlay shows is undefined once its lower directory changes. */
static int check_alone(const struct changes *changes, struct sbx_error *err)
{
	auto_records records = { 0 };

	if (registry_list_stored(&records, err) < 0)
		return -1;
	for_each_item(struct record, other, &records)
		if (other->cow && !other->reviewed && other->in_use &&
		    strcmp(other->id.text, changes->ref.id.text) != 0 &&
		    (path_below(other->workspace, changes->workspace) ||
		     path_below(changes->workspace, other->workspace)))
			return fail(err, EBUSY, "the sandbox %s still overlays %s; end it first",
				    other->id.text, other->workspace);
	return 0;
}

/*
 * Locks a byte for the workspace, and shares one for each directory above it, so that applies to
 * one directory or to nested ones take turns. Returns the file, which holds the locks.
 */
static int await_turn(const struct changes *changes, struct sbx_error *err)
{
	const char *workspace = changes->workspace;
	auto_fd turns = open(store_path(&changes->entry.store, STORE_TURNS, NULL, NULL).path,
			     O_RDWR | O_CREAT | O_CLOEXEC, 0600);

	for (const char *end = workspace; turns >= 0 && *end;) {
		end = strchrnul(end + 1, '/');

		struct flock lock = {
			*end ? F_RDLCK : F_WRLCK, SEEK_SET,
			(off_t)(hash_bytes(workspace, (size_t)(end - workspace), 0) >> 2), 1
		};

		if (TEMP_FAILURE_RETRY(fcntl(turns, F_OFD_SETLKW, &lock)) < 0)
			fd_close(&turns);
	}
	return turns < 0 ? fail_errno(err, "wait for other applies to %s", workspace)
			 : fd_take(&turns);
}

static int refuse_conflicts(const struct changes *changes, const char *outcome,
			    struct sbx_error *err)
{
	auto_buffer names = { 0 };
	size_t count = 0;

	for_each_change(change, changes)
		if (change->chosen && change->conflict && count++ < MAX_NAMED)
			buffer_printf(&names, "%s%.100s (%s)", names.size ? ", " : "", change->path,
				      change->conflict);
	if (!count)
		return 0;
	return fail(
		err, ESTALE,
		"%s, because the host has changed %s%s since the sandbox began; name other paths, or take the sandbox's version of one with `sbx-ctl apply --force %s PATH`",
		outcome, names.data, count > MAX_NAMED ? " and more" : "", changes->ref.id.text);
}

/*
 * So that the host can go on editing what has been applied, while the rest waits. What must stay
 * in the upper layer becomes the base of any later change there.
 */
static void forget_applied(const struct run *run)
{
	const struct changes *changes = run->changes;
	struct layer bases = { changes->entry.dir, STORE_BASES, changes->workspace };
	char path[PATH_MAX];

	for_each_change(change, changes) {
		bool stays = run->is_live || change->in_replaced;

		if (!change->applied || S_ISDIR(change->after.st_mode) || change->is_derived)
			continue;
		print_into(path, "/%s", change->path);

		if (stays)
			bases_keep(bases, change->contents.data ? changes->upper : changes->host,
				   path);
		else
			layer_remove(bases, path);
		if (!stays)
			unlinkat(changes->upper, change->path, 0);
	}
}

static int prepare(const struct run *run, struct stat *owner, struct sbx_error *err)
{
	struct changes *changes = run->changes;
	ino_t inode = (ino_t)changes->entry.record.inode;

	if (changes_find(changes, err) < 0 ||
	    changes_choose(changes, run->application->paths, err) < 0)
		return -1;
	for_each_change(change, changes)
		if (run->application->force && change->beneath_named)
			change->conflict = NULL;
	choose_consistently(changes);
	if (fstat(changes->host, owner) < 0)
		return fail_errno(err, "look at the workspace");
	if (inode && inode != owner->st_ino)
		return fail(
			err, ESTALE,
			"nothing was applied, because the host has put another directory at %s; move the first one back",
			changes->workspace);
	return refuse_conflicts(changes, "nothing was applied", err);
}

static int apply(void *context, struct sbx_error *err)
{
	const struct run *run = context;
	struct changes *changes = run->changes;
	bool is_whole = !run->is_live;
	struct stat owner;

	if (prepare(run, &owner, err) < 0 || conflicts_note_beginning(changes, err) < 0 ||
	    steps_take(changes, &run->access, &owner, !run->is_live, err) < 0)
		return -1;
	for_each_change(change, changes)
		is_whole &= change->applied;
	if (!is_whole) {
		forget_applied(run);
		refs_note_applied(changes);
		if (conflicts_note_end(changes, err) < 0 ||
		    refuse_conflicts(changes, "the rest was applied, but not all", err) < 0)
			return -1;
	}
	if (run->application->report(changes, run->application->context, err) < 0)
		return -1;
	return is_whole ? registry_remove(&changes->entry, err) : 0;
}

/* A listing holds the lock for a moment too. */
static bool is_running(const struct changes *changes)
{
	for (int waited_ms = 0; flock(changes->entry.dir, LOCK_EX | LOCK_NB) < 0; usleep(1000))
		if (waited_ms++ == LISTING_MS)
			return true;
	return false;
}

int changes_apply(struct changes *changes, const struct application *application,
		  struct sbx_error *err)
{
	struct record *record = &changes->entry.record;
	struct run run = { changes, application };

	if (application->force && !*application->paths)
		return fail(err, EINVAL,
			    "--force needs the paths whose conflicts the sandbox is to win");

	auto_fd turn = await_turn(changes, err);

	if (turn < 0 || check_alone(changes, err) < 0)
		return -1;
	run.is_live = *application->paths && is_running(changes);
	if (run.is_live ? registry_reread(&changes->entry, err) < 0
			: registry_seize(&changes->entry, &changes->ref, err) < 0)
		return -1;
	/* A sandbox that changed nothing has removed its directory as it ended. */
	if (!record->cow)
		return application->report(changes, application->context, err);
	if (!record->touched)
		record->touched = json_object();
	if (access_start(&run.access, err) < 0)
		return -1;

	int status = ns_run_as_owner(apply, &run, err);

	access_stop(&run.access);
	return status;
}
