/* The registry as a sandbox's owner uses it: creating, publishing, keeping and removing one. */
#include "store/registry.h"

#include <sys/file.h>
#include <sys/random.h>
#include <time.h>

#include "base/copy.h"
#include "base/fd.h"
#include "ns/ns.h"
#include "store/rundir.h"

enum { SEIZING_MS = 2000 };

int registry_new(struct registry_entry *entry, struct sbx_error *err)
{
	struct timespec now;
	unsigned long long bits;

	clock_gettime(CLOCK_REALTIME, &now);
	*entry = (struct registry_entry){ .dir = -1, .rundir = -1, .lock = -1 };
	entry->record = (struct record){ .created_ns = NANOSECONDS(now),
					 .pid = getpid(),
					 .runtime_dir = getenv("XDG_RUNTIME_DIR") };
	if (getrandom(&bits, sizeof(bits), 0) != sizeof(bits))
		return fail_errno(err, "get random bytes");
	snprintf(entry->record.id.text, SANDBOX_ID_LENGTH + 1, "%012llx", bits >> 16);
	return 0;
}

struct store registry_path(const struct registry_entry *entry, const char *name)
{
	return store_path(&entry->store, STORE_SANDBOXES, entry->record.id.text, name);
}

int registry_inherit(struct registry_entry *entry, const struct sandbox_id *parent,
		     struct sbx_error *err)
{
	struct store file = store_path(&entry->store, STORE_SANDBOXES, parent->text, STORE_RECORD);
	auto_record theirs = record_decode(store_read(AT_FDCWD, file.path, err), parent->text);

	entry->parent = *parent;
	entry->record.began_ns = theirs.began_ns;
	entry->record.inode = theirs.inode;
	entry->record.dirs = json_incref(theirs.dirs);
	entry->record.touched = json_incref(theirs.touched);
	entry->record.image = json_incref(theirs.image);
	return theirs.source ? 0 : -1;
}

static int copy_parent(void *context, struct sbx_error *err)
{
	static const char *const trees[] = { STORE_CHANGES, STORE_BASES, STORE_REFS,
					     STORE_INDEX,   STORE_ROOT,  STORE_PACKAGES };
	const struct registry_entry *entry = context;
	auto_fd parent = fd_open_dir(
		AT_FDCWD,
		store_path(&entry->store, STORE_SANDBOXES, entry->parent.text, NULL).path);

	for (size_t i = 0; parent >= 0 && i < COUNT(trees); i++)
		if (faccessat(parent, trees[i], F_OK, 0) == 0 &&
		    copy_tree(parent, trees[i], entry->dir, trees[i], COPY_EXACT, err) < 0)
			return fail_in(err, "cannot copy the sandbox's %s", trees[i]);
	/* Had it ended meanwhile, part of it could have been removed during the copy. */
	if (faccessat(parent, STORE_RECORD, F_OK, 0) < 0)
		return fail(err, ESRCH, "the sandbox %s ended while it was being forked",
			    entry->parent.text);
	return 0;
}

int registry_create_dir(struct registry_entry *entry, struct sbx_error *err)
{
	const char *id = entry->record.id.text;
	auto_fd all = store_open(&entry->store, STORE_SANDBOXES);

	/* The shared lock keeps a sweep from taking the directory before its own lock is held. */
	if (all < 0 || flock(all, LOCK_SH) < 0 || mkdirat(all, id, 0700) < 0 ||
	    (entry->dir = fd_open_dir(all, id)) < 0 || flock(entry->dir, LOCK_EX) < 0)
		return fail_errno_advise(err, "XDG_DATA_HOME moves it", "make a directory in %s",
					 entry->store.path);
	fd_close(&all);
	return *entry->parent.text ? ns_run_as_owner(copy_parent, entry, err) : 0;
}

int registry_save(struct registry_entry *entry, const struct buffer *policy, bool durable,
		  struct sbx_error *err)
{
	json_auto_t *object = record_encode(&entry->record, false);
	auto_fd file = policy ? openat(entry->dir, STORE_POLICY,
				       O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600)
			      : -1;
	int status = policy && (policy->failed || file < 0 ||
				fd_write_all(file, policy->data, policy->size) < 0)
			     ? fail_errno(err, "write the sandbox's policy")
			     : store_write(entry->dir, STORE_RECORD, object, durable, err);

	if (status < 0 && (err->code == ENOSPC || err->code == EDQUOT))
		error_advise(err, "make room in %s, or move it with XDG_DATA_HOME",
			     entry->store.path);
	return status;
}

/* A logout takes the runtime directory away, and the next login brings another. */
static int follow_rundir(struct registry_entry *entry, struct sbx_error *err)
{
	auto_fd current = rundir_open(entry->record.runtime_dir, err);

	if (current < 0 || fd_same_file(current, entry->rundir))
		return MIN(current, 0);
	if (entry->rundir >= 0)
		rundir_remove(entry->rundir, &entry->record, false);
	fd_close(&entry->rundir);
	entry->rundir = fd_take(&current);
	return 0;
}

/* The record comes first: a name or a socket without one would be taken for a dead sandbox's. */
int registry_publish(struct registry_entry *entry, int *listener, struct sbx_error *err)
{
	bool again = entry->rundir >= 0;

	if (follow_rundir(entry, err) < 0 ||
	    rundir_write(entry->rundir, &entry->record, &entry->lock, err) < 0 ||
	    (rundir_claim_name(entry->rundir, &entry->record, err) < 0 && !again))
		return -1;
	*listener = rundir_listen(entry->rundir, entry->record.id.text, err);
	return *listener < 0 && !(again && err->code == EADDRINUSE) ? -1 : 0;
}

void registry_add_reason(struct registry_entry *entry, const char *reason)
{
	if (entry->rundir >= 0 && follow_rundir(entry, NO_ERROR) == 0)
		rundir_add_reason(entry->rundir, entry->record.id.text, reason);
}

int registry_reread(struct registry_entry *entry, struct sbx_error *err)
{
	struct sandbox_id id = entry->record.id;

	record_free(&entry->record);
	entry->record = record_decode(
		entry->dir < 0 ? NULL : store_read(entry->dir, STORE_RECORD, err), id.text);
	return entry->record.source || entry->dir < 0 || err->code == ENOENT ? 0 : -1;
}

int registry_open(struct registry_entry *entry, const struct sandbox_ref *ref,
		  struct sbx_error *err)
{
	*entry = (struct registry_entry){ { ref->id }, .dir = -1, .rundir = -1, .lock = -1 };
	if (store_find(&entry->store, true, err) < 0)
		return -1;
	entry->dir = fd_open_dir(AT_FDCWD, registry_path(entry, NULL).path);
	return registry_reread(entry, err);
}

int registry_seize(struct registry_entry *entry, const struct sandbox_ref *ref,
		   struct sbx_error *err)
{
	auto_record running = { 0 };

	/* Someone is at work in an sbx-run. */
	if (registry_read(ref, &running, NO_ERROR) == 0 && running.foreground)
		return fail(err, EBUSY,
			    "the changes of %s are in use, by an sbx-run that has not ended",
			    ref->id.text);
	if (registry_stop(ref, err) < 0)
		return -1;
	/* A listing, or an apply that has just been killed, may hold it for a moment more. */
	for (int waited_ms = 0; flock(entry->dir, LOCK_EX | LOCK_NB) < 0; usleep(1000))
		if (waited_ms++ == SEIZING_MS)
			return fail(
				err, EBUSY,
				"the changes of %s are in use, by an sbx-run that has not ended or by another apply",
				ref->id.text);
	return registry_reread(entry, err);
}

bool registry_has_changes(int dir)
{
	if (faccessat(dir, STORE_RECORD, F_OK, 0) < 0 && errno == ENOENT)
		return false;

	auto_dir changes = dir_open(dir, STORE_CHANGES);

	/* A command can close the directory to us. When in doubt, nothing is thrown away. */
	return changes ? dir_next(changes) || errno : errno != ENOENT;
}

/* The record goes first: should this be cut short, what is left is then swept, not applied. */
static int remove_dir(const struct store *store, const char *name, int *dir, struct sbx_error *err)
{
	auto_fd all = store_open(store, STORE_SANDBOXES);
	auto_fd lock = fd_take(dir);

	unlinkat(lock, STORE_RECORD, 0);
	return store_remove(all, name, err);
}

int registry_remove(struct registry_entry *entry, struct sbx_error *err)
{
	return entry->dir < 0 ? 0
			      : remove_dir(&entry->store, entry->record.id.text, &entry->dir, err);
}

void registry_sweep(const struct store *store)
{
	auto_fd all = store_open(store, STORE_SANDBOXES);
	auto_dir listing = all < 0 ? NULL : dir_open(all, ".");
	struct sbx_error why;

	for_each_entry(entry, listing) {
		auto_fd dir = fd_open_dir(all, entry->d_name);

		if (dir < 0 || registry_has_changes(dir) || flock(all, LOCK_EX | LOCK_NB) < 0)
			continue;

		bool stale = flock(dir, LOCK_EX | LOCK_NB) == 0;

		flock(all, LOCK_UN);
		/* What a later version of sbx wrote is left alone. */
		json_auto_t *record = stale ? store_read(dir, STORE_RECORD, &why) : NULL;

		if (stale && (record || why.code != ENOTSUP) && !registry_has_changes(dir))
			remove_dir(store, entry->d_name, &dir, &why);
	}
}

void registry_close(struct registry_entry *entry)
{
	fd_close(&entry->dir);
	if (entry->rundir >= 0) {
		follow_rundir(entry, NO_ERROR);

		auto_free char *reason = rundir_read_reason(entry->rundir, entry->record.id.text);

		rundir_remove(entry->rundir, &entry->record, reason);
	}
	fd_close(&entry->lock);
	fd_close(&entry->rundir);
	record_free(&entry->record);
}
