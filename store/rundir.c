/* The runtime directory is its owner's alone and no sandbox sees it, so its files are trusted. */
#include "store/rundir.h"

#include <signal.h>
#include <sys/file.h>
#include <sys/pidfd.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <time.h>

#include "base/fd.h"
#include "base/path.h"
#include "cgroups/groups.h"
#include "store/store.h"

enum { GONE_KEPT_S = 24 * 60 * 60, MAX_RECORD_BYTES = 1 << 20, REGISTERING_US = 100000 };

#define entry_of(stem, ending) text_of("%s.%s", stem, ending)

static bool has_entry(int dir, const char *stem, const char *ending)
{
	return faccessat(dir, entry_of(stem, ending).text, F_OK, 0) == 0;
}

static bool split_entry(const char *name, const char *ending, struct sandbox_id *id)
{
	print_into(id->text, "%s", name);
	return record_is_id(id->text) && !strcmp(name + SANDBOX_ID_LENGTH, ending);
}

void rundir_list_paths(const char *runtime_dir, struct buffer *paths)
{
	uid_t uid = geteuid();
	struct stat status;

	/* After su, $XDG_RUNTIME_DIR still names the first user's directory. */
	if (runtime_dir && *runtime_dir == '/' && stat(runtime_dir, &status) == 0 &&
	    status.st_uid == uid)
		buffer_printf(paths, "%s/sbx%c", runtime_dir, 0);
	buffer_printf(paths, "/tmp/sbx-%u%c/run/user/%u/sbx%c", uid, 0, uid, 0);
}

static int open_as_it_is(const char *runtime_dir, struct sbx_error *err)
{
	auto_buffer paths = { 0 };

	rundir_list_paths(runtime_dir, &paths);
	return paths.failed ? fail_memory(err) : store_open_private(paths.data, err);
}

int rundir_open_notes(const char *runtime_dir)
{
	auto_fd dir = open_as_it_is(runtime_dir, NO_ERROR);
	int notes = dir < 0 ? -1 : fd_open_dir(dir, "notes");

	return notes < 0 && dir >= 0 && mkdirat(dir, "notes", 0700) == 0 ? fd_open_dir(dir, "notes")
									 : notes;
}

int rundir_open(const char *runtime_dir, struct sbx_error *err)
{
	int dir = open_as_it_is(runtime_dir, err);

	if (dir >= 0 && faccessat(dir, "complete", F_OK, 0) < 0) {
		rundir_recover(dir);
		file_create(dir, "complete", "", 0600);
	}
	return dir;
}

static bool read_name(int dir, const char *name, struct sandbox_id *id)
{
	*id = (struct sandbox_id){ 0 };
	return readlinkat(dir, entry_of(name, "name").text, id->text, SANDBOX_ID_LENGTH) > 0;
}

/* Names change hands under a lock on the directory, so that two cannot take over one at once. */
static void release_name(int dir, const char *name, const char *id)
{
	struct sandbox_id holder;

	if (name && *name && flock(dir, LOCK_EX) == 0) {
		if (read_name(dir, name, &holder) && !strcmp(holder.text, id))
			unlinkat(dir, entry_of(name, "name").text, 0);
		flock(dir, LOCK_UN);
	}
}

void rundir_add_reason(int dir, const char *id, const char *reason)
{
	auto_fd file = openat(dir, entry_of(id, "gone").text,
			      O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);

	dprintf(file, "%s%s", lseek(file, 0, SEEK_END) > 0 ? "; " : "", reason);
}

char *rundir_read_reason(int dir, const char *id)
{
	return file_read(dir, entry_of(id, "gone").text, 1 << 16);
}

void rundir_remove(int dir, const struct record *record, bool keep_reason)
{
	if (!keep_reason) {
		release_name(dir, record->name, record->id.text);
		unlinkat(dir, entry_of(record->id.text, "gone").text, 0);
	}
	unlinkat(dir, entry_of(record->id.text, "sock").text, 0);
	unlinkat(dir, entry_of(record->id.text, "json").text, 0);
}

/* Returns the file. The record is left empty unless it is this sandbox's. */
static int open_record(int dir, const char *path, const char *id, struct record *record)
{
	auto_fd file = openat(dir, path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	struct stat status;
	auto_free char *text = fstat(file, &status) == 0 && S_ISREG(status.st_mode)
				       ? fd_read_all(file, MAX_RECORD_BYTES, NULL)
				       : NULL;
	json_auto_t *source = text ? json_loads(text, 0, NULL) : NULL;

	record_free(record);
	*record = record_decode(
		strcmp(json_text_in(source, "id", ""), id) ? NULL : json_incref(source), id);
	return fd_take(&file);
}

static void clear_remains(int dir, const struct record *record)
{
	for_each_json(cgroup, record->cgroups)
		if (json_is_string(cgroup))
			cgroup_remove_stale(json_string_value(cgroup));
	unlinkat(dir, entry_of(record->id.text, "new").text, 0);
	file_create(dir, entry_of(record->id.text, "gone").text, "its supervisor died", 0600);
	rundir_remove(dir, record, true);
}

bool rundir_read(int dir, const char *id, struct record *record)
{
	struct short_text name = entry_of(id, "json");

	for (;;) {
		auto_fd file = open_record(dir, name.text, id, record);

		/* A symlink from rundir_recover, whose supervisor has ended since. */
		if (!record->source && readlinkat(dir, name.text, &(char){ 0 }, 1) > 0)
			unlinkat(dir, name.text, 0);
		if (file < 0 || flock(file, LOCK_SH | LOCK_NB) < 0)
			return record->source;
		/* Otherwise it is unlocked only because it has just been replaced. */
		if (file_is_same(file, "", dir, name.text)) {
			clear_remains(dir, record);
			return false;
		}
	}
}

int rundir_claim_name(int dir, const struct record *record, struct sbx_error *err)
{
	const char *name = record->name;
	auto_record other = { 0 };
	struct sandbox_id holder;

	while (name && symlinkat(record->id.text, dir, entry_of(name, "name").text) < 0) {
		if (errno != EEXIST || (!read_name(dir, name, &holder) && errno != ENOENT))
			return fail_errno(err, "record the name %s", name);
		if (!strcmp(holder.text, record->id.text))
			break;
		if (rundir_read(dir, holder.text, &other))
			return fail(err, EEXIST, "the name %s is taken by the sandbox %s", name,
				    holder.text);
		release_name(dir, name, holder.text);
	}
	return 0;
}

int rundir_write(int dir, const struct record *record, int *lock, struct sbx_error *err)
{
	struct short_text temp = entry_of(record->id.text, "new");
	auto_free char *text = json_to_text(record_encode(record, true), JSON_COMPACT, err);
	auto_fd file = openat(dir, temp.text, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);

	if (!text || file < 0 || flock(file, LOCK_EX) < 0 ||
	    fd_write_all(file, text, strlen(text)) < 0 ||
	    renameat(dir, temp.text, dir, entry_of(record->id.text, "json").text) < 0 ||
	    (*lock = *lock < 0 ? fd_take(&file) : dup3(file, *lock, O_CLOEXEC)) < 0) {
		error_set_errno(err, "write the sandbox's record");
		unlinkat(dir, temp.text, 0);
		return -1;
	}
	return 0;
}

/* By way of the descriptor, since the directory's own path may not fit. */
static struct sockaddr_un address_of(int dir, const char *id)
{
	struct sockaddr_un address = { AF_UNIX };

	print_into(address.sun_path, "/proc/thread-self/fd/%d/%s.sock", dir, id);
	return address;
}

int rundir_listen(int dir, const char *id, struct sbx_error *err)
{
	struct sockaddr_un address = address_of(dir, id);
	auto_fd fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

	if (fd < 0 || fchmod(fd, 0600) < 0 ||
	    bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0 || listen(fd, SOMAXCONN) < 0)
		return fail_errno(err, "open the control socket");
	return fd_take(&fd);
}

int rundir_connect(int dir, const char *id)
{
	struct sockaddr_un address = address_of(dir, id);
	auto_fd fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);

	return fd < 0 || TEMP_FAILURE_RETRY(
				 connect(fd, (struct sockaddr *)&address, sizeof(address))) < 0
		       ? -1
		       : fd_take(&fd);
}

/* Returns how many ids have the prefix and an entry with this ending. */
static int find_prefix(int dir, const char *prefix, const char *ending, struct sandbox_id *id)
{
	auto_dir listing = dir_open(dir, ".");
	struct sandbox_id next;
	int count = 0;

	for_each_entry(entry, listing)
		if (!strncmp(entry->d_name, prefix, strlen(prefix)) &&
		    split_entry(entry->d_name, ending, &next)) {
			*id = next;
			count++;
		}
	return count;
}

int rundir_find(int dir, const char *wanted, struct sandbox_id *id)
{
	if (record_check_name(wanted, NO_ERROR) < 0)
		return 0;

	int count = read_name(dir, wanted, id) ? 1 : find_prefix(dir, wanted, ".json", id);

	return count ? count : find_prefix(dir, wanted, ".gone", id);
}

static void prune(int dir, const char *file)
{
	const char *ending = strrchr(file, '.');
	struct short_text name = { "" };
	struct sandbox_id id;
	struct stat status;

	if (split_entry(file, ".gone", &id) && fstatat(dir, file, &status, 0) == 0 &&
	    status.st_mtime < time(NULL) - GONE_KEPT_S)
		unlinkat(dir, file, 0);
	if (!ending || strcmp(ending, ".name") != 0)
		return;
	print_into(name.text, "%.*s", (int)(ending - file), file);
	if (read_name(dir, name.text, &id) && !has_entry(dir, id.text, "json") &&
	    !has_entry(dir, id.text, "gone"))
		release_name(dir, name.text, id.text);
}

int rundir_list(int dir, struct buffer *records, struct sbx_error *err)
{
	auto_dir listing = dir_open(dir, ".");

	for_each_entry(entry, listing) {
		auto_record record = { 0 };
		struct sandbox_id id;

		if (!split_entry(entry->d_name, ".json", &id)) {
			prune(dir, entry->d_name);
		} else if (rundir_read(dir, id.text, &record)) {
			buffer_push(records, record);
			record = (struct record){ 0 };
		}
	}
	return errno || records->failed ? fail_errno(err, "list the runtime directory") : 0;
}

int rundir_open_supervisor(int pid, const char *id, struct record *record)
{
	auto_fd process = fd_open_dir(AT_FDCWD, text_of("/proc/%d", pid).text);
	auto_fd file = open_record(process, "fd/" AS_TEXT(RECORD_FD), id, record);

	return record->source && record->pid == pid ? fd_take(&process) : -1;
}

/* A zombie is closed to us too, and would be waited for in vain. */
static bool is_live_supervisor(int pid)
{
	auto_free char *status = file_read(AT_FDCWD, text_of("/proc/%d/status", pid).text, 1 << 20);

	return status && text_after(status, "Name:\tsbx-supervisor\n") &&
	       !strstr(status, "State:\tZ");
}

/*
 * Logging out empties $XDG_RUNTIME_DIR, but a supervisor still holds its record open in /proc. A
 * symlink to that lists it at once, even if it is stopped. SIGCONT makes it register again.
 *
 * A sandboxed process could hold a forged record, but never in our mount namespace. A process that
 * is elsewhere, or that we may not look into, gets only the signal. Returns whether this was one.
 */
static bool recover_one(int dir, int pid)
{
	struct short_text path = text_of("/proc/%d/fd/%d", pid, RECORD_FD),
			  mounts = text_of("/proc/%d/ns/mnt", pid);
	auto_record record = { 0 };
	auto_buffer paths = { 0 };
	char target[PATH_MAX];
	struct sandbox_id id;
	struct stat status;

	if (stat(text_of("/proc/%d", pid).text, &status) < 0 || status.st_uid != geteuid())
		return false;
	if (!path_read_symlink(AT_FDCWD, path.text, target))
		return errno != ENOENT && is_live_supervisor(pid) && kill(pid, SIGCONT) == 0;

	bool deleted = split_entry(path_name(target), ".json (deleted)", &id);

	/* A symlink is another client's, which may not have claimed the name yet. */
	if ((!deleted && !split_entry(path_name(target), ".json", &id)) ||
	    (fstatat(dir, entry_of(id.text, "json").text, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
	     S_ISREG(status.st_mode)))
		return false;
	if (!file_is_same(AT_FDCWD, mounts.text, AT_FDCWD, "/proc/self/ns/mnt"))
		return deleted && kill(pid, SIGCONT) == 0;

	auto_fd process = rundir_open_supervisor(pid, id.text, &record);

	rundir_list_paths(record.runtime_dir, &paths);
	if (process >= 0 && !paths.failed && file_is_same(AT_FDCWD, paths.data, dir, "")) {
		if (symlinkat(path.text, dir, entry_of(id.text, "json").text) == 0 ||
		    errno == EEXIST)
			rundir_claim_name(dir, &record, NO_ERROR);
		pidfd_send_signal(process, SIGCONT, NULL, 0);
	}
	return false;
}

void rundir_recover(int dir)
{
	auto_dir processes = dir_open(AT_FDCWD, "/proc");
	bool awaited = false;

	for_each_entry(entry, processes)
		awaited |= strspn(entry->d_name, "123456789") &&
			   recover_one(dir, (int)strtol(entry->d_name, NULL, 10));
	if (awaited)
		usleep(REGISTERING_US);
}
