/* The registry as clients use it: finding, listing, reaching and stopping sandboxes. */
#include "store/registry.h"

#include <signal.h>
#include <sys/file.h>
#include <sys/pidfd.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/channel.h"
#include "base/fd.h"
#include "store/rundir.h"

enum {
	DYING_MS = 200, /* a supervisor that is killed drops its socket before its lock */
	REGISTERING_MS = 2000,
	STOPPING_MS = 5000
};

void registry_list_private(struct buffer *paths)
{
	struct store store;

	rundir_list_paths(getenv("XDG_RUNTIME_DIR"), paths);
	if (store_locate(&store))
		strings_add(paths, store.path);
}

int registry_open_notes(void)
{
	return rundir_open_notes(getenv("XDG_RUNTIME_DIR"));
}

int registry_list_stored(struct buffer *records, struct sbx_error *err)
{
	struct store store;

	if (!store_locate(&store))
		return 0;

	auto_dir all = dir_open(AT_FDCWD, store_path(&store, STORE_SANDBOXES, NULL, NULL).path);

	for_each_entry(entry, all) {
		auto_fd dir = fd_open_dir(dirfd(all), entry->d_name);
		struct record record = record_decode(
			dir < 0 ? NULL : store_read(dir, STORE_RECORD, err), entry->d_name);

		/* An unreadable one is listed too, so that it is not taken for gone. */
		record.unreadable = !record.source;
		if (dir < 0 || (record.unreadable && err->code == ENOENT))
			continue;
		record.has_changes = registry_has_changes(dir);
		record.in_use = flock(dir, LOCK_SH | LOCK_NB) < 0;
		buffer_push(records, record);
	}
	/* A store that this user cannot enter is not theirs. Any other error is reported. */
	if (records->failed || (errno && errno != ENOENT && errno != ENOTDIR && errno != EACCES))
		return fail_errno(err, "list the sandboxes in %s", store.path);
	return 0;
}

static int compare_ages(const void *left, const void *right)
{
	const struct record *a = left, *b = right;

	return COMPARE(a->created_ns, b->created_ns);
}

int registry_list_running(struct buffer *records, struct sbx_error *err)
{
	auto_fd dir = rundir_open(getenv("XDG_RUNTIME_DIR"), err);

	return dir < 0 ? -1 : rundir_list(dir, records, err);
}

int registry_list(struct buffer *records, struct sbx_error *err)
{
	auto_records stored = { 0 };

	if (registry_list_running(records, err) < 0 || registry_list_stored(&stored, err) < 0)
		return -1;
	for_each_item(struct record, record, &stored)
		if (record->has_changes && !record->in_use) {
			buffer_push(records, *record);
			*record = (struct record){ 0 };
		}
	buffer_sort(records, sizeof(struct record), compare_ages);
	return records->failed ? fail_memory(err) : 0;
}

/* Returns how many there are, or -1. */
static int find_kept(const char *wanted, struct sandbox_id *id, struct sbx_error *err)
{
	auto_records records = { 0 };
	int count = 0;

	if (registry_list_stored(&records, err) < 0)
		return -1;
	for_each_item(struct record, record, &records)
		if (*wanted && ((record->name && !strcmp(record->name, wanted)) ||
				text_after(record->id.text, wanted))) {
			*id = record->id;
			count++;
		}
	return count;
}

void registry_refer(struct sandbox_id id, struct sandbox_ref *ref)
{
	const char *runtime_dir = getenv("XDG_RUNTIME_DIR");

	ref->id = id;
	snprintf(ref->runtime_dir, PATH_MAX, "%s", runtime_dir ? runtime_dir : "");
}

int registry_find(const char *wanted, bool with_kept, struct sandbox_ref *ref,
		  struct sbx_error *err)
{
	registry_refer((struct sandbox_id){ "" }, ref);
	print_into(ref->id.text, "%s", wanted);
	if (record_is_id(wanted))
		return 0;

	auto_fd dir = rundir_open(ref->runtime_dir, err);
	int count = dir < 0 ? -1 : rundir_find(dir, wanted, &ref->id);

	if (!count) {
		rundir_recover(dir);
		count = rundir_find(dir, wanted, &ref->id);
	}
	if (!count && with_kept)
		count = find_kept(wanted, &ref->id, err);
	if (count > 1)
		return fail(err, EINVAL, "%d sandboxes answer to %s; give an id from `sbx-ctl ls`",
			    count, wanted);
	return count ? MIN(count, 0)
		     : fail(err, SBX_ERROR_UNKNOWN, "there is no sandbox '%.100s'", wanted);
}

/* As registry_read. It looks through /proc only if no reason says that the sandbox has ended. */
static int look_up(int dir, const char *id, struct record *record, struct sbx_error *err)
{
	if (dir < 0 || rundir_read(dir, id, record))
		return MIN(dir, 0);

	auto_free char *reason = rundir_read_reason(dir, id);

	if (reason)
		return fail(err, SBX_ERROR_EXPIRED, "the sandbox %s has expired: %s", id, reason);
	rundir_recover(dir);
	return rundir_read(dir, id, record)
		       ? 0
		       : fail(err, SBX_ERROR_UNKNOWN, "there is no sandbox %s", id);
}

int registry_read(const struct sandbox_ref *ref, struct record *record, struct sbx_error *err)
{
	auto_fd dir = rundir_open(ref->runtime_dir, err);

	return look_up(dir, ref->id.text, record, err);
}

/* Returns a pidfd. The socket gives the pid as we see it, and takes no right to look into /proc. */
static int wake(int connection, const struct record *record)
{
	auto_record held = { 0 };
	struct ucred peer;
	int supervisor = getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer,
				    &(socklen_t){ sizeof(peer) }) == 0
				 ? pidfd_open(peer.pid, 0)
				 : rundir_open_supervisor(record->pid, record->id.text, &held);

	pidfd_send_signal(supervisor, SIGCONT, NULL, 0);
	return supervisor;
}

int registry_wake(const struct sandbox_ref *ref, struct record *record, struct sbx_error *err)
{
	int status = registry_read(ref, record, err);
	UNUSED auto_fd supervisor = status < 0 ? -1 : wake(-1, record);

	return status;
}

int registry_explain_absence(const struct sandbox_ref *ref, struct sbx_error *err)
{
	auto_record record = { 0 };

	for (int waited_ms = 0; registry_read(ref, &record, err) == 0; usleep(1000))
		if (waited_ms++ == DYING_MS)
			return fail(err, EPIPE, "the sandbox %s does not answer", ref->id.text);
	return -1;
}

int registry_connect(const struct sandbox_ref *ref, struct sbx_error *err)
{
	auto_fd dir = rundir_open(ref->runtime_dir, err);
	auto_record record = { 0 };

	for (int waited_ms = 0; dir >= 0 && waited_ms < REGISTERING_MS; waited_ms++) {
		int connection = rundir_connect(dir, ref->id.text);

		if (connection >= 0)
			return connection;
		if (errno != ENOENT && errno != ECONNREFUSED)
			return fail_errno(err, "connect to the sandbox %s", ref->id.text);
		if (waited_ms % 10 == 0 && registry_wake(ref, &record, err) < 0)
			return -1;
		usleep(1000);
	}
	return dir < 0 ? -1 : fail(err, EPIPE, "the sandbox %s does not answer", ref->id.text);
}

/* Both the message and SIGUSR1 end it in good order. After SIGKILL, the clean-up is left to us. */
int registry_stop(const struct sandbox_ref *ref, struct sbx_error *err)
{
	auto_fd dir = rundir_open(ref->runtime_dir, err);
	auto_record record = { 0 }, now = { 0 };
	struct store store;
	int waited_ms = 0;

	if (look_up(dir, ref->id.text, &record, err) < 0)
		return dir < 0 ? -1 : 0;

	auto_fd connection = rundir_connect(dir, ref->id.text);
	auto_fd supervisor = wake(connection, &record);

	channel_post(connection, REGISTRY_STOP);
	for (; rundir_read(dir, ref->id.text, &now); usleep(1000), waited_ms++) {
		if (waited_ms % STOPPING_MS == 0)
			pidfd_send_signal(supervisor, waited_ms ? SIGKILL : SIGUSR1, NULL, 0);
		if (waited_ms == 2 * STOPPING_MS)
			return fail(err, EBUSY,
				    "cannot end the sandbox %s; end its supervisor, process %d",
				    ref->id.text, record.pid);
	}
	if (waited_ms > STOPPING_MS) {
		rundir_remove(dir, &record, false);
		if (store_locate(&store))
			registry_sweep(&store);
	}
	return 1;
}

int registry_read_policy(const struct sandbox_id *id, struct buffer *packed)
{
	struct store store;
	auto_fd file =
		store_locate(&store)
			? open(store_path(&store, STORE_SANDBOXES, id->text, STORE_POLICY).path,
			       O_RDONLY | O_CLOEXEC)
			: -1;

	return file >= 0 && (packed->data = fd_read_all(file, MESSAGE_MAX_BYTES, &packed->size))
		       ? 0
		       : -1;
}
