/* Keeps the state directory. It is its owner's alone and no sandbox sees it, so what it holds is
 * trusted. */
#include "store/registry.h"

#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <time.h>

#include "base/fd.h"
#include "cgroups/groups.h"
#include "sbx.h"
#include "store/paths.h"

#define HEX "0123456789abcdef"

enum {
	GONE_KEPT_S = 24 * 60 * 60,
	MAX_RECORD_BYTES = 1 << 20
};

struct entry {
	char text[SANDBOX_MAX_NAME + 8];
};

static struct entry entry_of(const char *stem, const char *ending)
{
	struct entry entry;

	snprintf(entry.text, sizeof(entry.text), "%.*s.%s", SANDBOX_MAX_NAME, stem, ending);
	return entry;
}

static bool has_entry(int state, const char *stem, const char *ending)
{
	return faccessat(state, entry_of(stem, ending).text, F_OK, 0) == 0;
}

int state_open(struct sbx_error *err)
{
	auto_buffer dirs = { 0 };

	paths_list_state(&dirs);
	return dirs.failed ? fail_memory(err) : paths_open_state(dirs.data, err);
}

static bool is_id(const char *text)
{
	return strlen(text) == SANDBOX_ID_LENGTH && !text[strspn(text, HEX)];
}

static bool is_name(const char *name)
{
	static const char letters[] =
		"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-";

	return *name && !strchr(".-", *name) && !name[strspn(name, letters)] &&
	       strlen(name) <= SANDBOX_MAX_NAME;
}

int state_check_name(const char *name, struct sbx_error *err)
{
	if (!is_name(name) || is_id(name))
		return fail(
			err, EINVAL,
			"'%.100s' cannot be a name: use up to 64 letters, digits, _ . and -, and nothing that looks like an id",
			name);
	return 0;
}

static bool read_name(int state, const char *name, struct sandbox_id *id)
{
	*id = (struct sandbox_id){ 0 };
	return readlinkat(state, entry_of(name, "name").text, id->text, SANDBOX_ID_LENGTH) > 0;
}

/* Names change hands under a lock on the directory, so that two cannot take over one at once. */
static void release_name(int state, const char *name, const char *id)
{
	struct sandbox_id holder;

	if (name && *name && flock(state, LOCK_EX) == 0) {
		if (read_name(state, name, &holder) && !strcmp(holder.text, id))
			unlinkat(state, entry_of(name, "name").text, 0);
		flock(state, LOCK_UN);
	}
}

void state_leave_reason(int state, const char *id, const char *reason)
{
	file_create(state, entry_of(id, "gone").text, reason, 0600);
}

void state_retire(int state, const char *id, const char *name)
{
	release_name(state, name, id);
	unlinkat(state, entry_of(id, "sock").text, 0);
	unlinkat(state, entry_of(id, "json").text, 0);
}

static void clear_remains(int state, const char *id, const json_t *record)
{
	const json_t *cgroup;
	size_t index;

	json_array_foreach(json_object_get(record, "cgroups"), index, cgroup)
		if (json_is_string(cgroup))
			cgroup_remove_stale(json_string_value(cgroup));
	unlinkat(state, entry_of(id, "new").text, 0);
	state_leave_reason(state, id, "its supervisor died");
	state_retire(state, id, NULL);
}

json_t *state_read(int state, const char *id)
{
	for (;;) {
		auto_fd file = openat(state, entry_of(id, "json").text, O_RDONLY | O_CLOEXEC);
		auto_free char *text = file < 0 ? NULL : fd_read_all(file, MAX_RECORD_BYTES, NULL);
		json_auto_t *record = text ? json_loads(text, 0, NULL) : NULL;
		struct stat status;

		if (!text || flock(file, LOCK_SH | LOCK_NB) < 0)
			return json_incref(record);
		/* Unlocked, and no longer in the directory: it has just been replaced. */
		if (fstat(file, &status) < 0 || status.st_nlink > 0) {
			clear_remains(state, id, record);
			return NULL;
		}
	}
}

int state_claim_name(int state, const char *name, const char *id, struct sbx_error *err)
{
	struct sandbox_id holder;

	while (symlinkat(id, state, entry_of(name, "name").text) < 0) {
		if (errno != EEXIST || (!read_name(state, name, &holder) && errno != ENOENT))
			return fail_errno(err, "record the name %s", name);

		json_auto_t *record = state_read(state, holder.text);

		if (record)
			return fail(err, EEXIST, "the name %s is taken by the sandbox %s", name,
				    holder.text);
		release_name(state, name, holder.text);
	}
	return 0;
}

int state_write(int state, const char *id, const json_t *record, int *lock, struct sbx_error *err)
{
	auto_free char *text = json_dumps(record, JSON_COMPACT);
	auto_fd file = openat(state, entry_of(id, "new").text,
			      O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);

	if (!text || file < 0 || flock(file, LOCK_EX) < 0 ||
	    fd_write_all(file, text, strlen(text)) < 0 ||
	    renameat(state, entry_of(id, "new").text, state, entry_of(id, "json").text) < 0) {
		error_set_errno(err, "write the sandbox's record");
		unlinkat(state, entry_of(id, "new").text, 0);
		return -1;
	}
	fd_close(lock);
	*lock = fd_take(&file);
	return 0;
}

/* By way of the descriptor, since the directory's own path may not fit. */
static struct sockaddr_un address_of(int state, const char *id)
{
	struct sockaddr_un address = { AF_UNIX };

	snprintf(address.sun_path, sizeof(address.sun_path), "/proc/thread-self/fd/%d/%s.sock",
		 state, id);
	return address;
}

int state_listen(int state, const char *id, struct sbx_error *err)
{
	struct sockaddr_un address = address_of(state, id);
	auto_fd fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

	if (fd < 0 || fchmod(fd, 0600) < 0 ||
	    bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0 || listen(fd, SOMAXCONN) < 0)
		return fail_errno(err, "open the control socket");
	return fd_take(&fd);
}

int state_explain_absence(int state, const char *id, struct sbx_error *err)
{
	json_auto_t *record = state_read(state, id);

	/* A supervisor that is killed drops its socket a moment before its lock. */
	for (int waited_ms = 0; record && waited_ms < 200; waited_ms++) {
		usleep(1000);
		json_decref(record);
		record = state_read(state, id);
	}
	auto_free char *reason = file_read(state, entry_of(id, "gone").text, 4096);

	if (reason)
		return fail(err, SBX_ERROR_EXPIRED, "the sandbox %s has expired: %s", id, reason);
	if (record)
		return fail(err, EPIPE, "the sandbox %s does not answer", id);
	return fail(err, SBX_ERROR_UNKNOWN, "there is no sandbox %s", id);
}

int state_connect(int state, const char *id, struct sbx_error *err)
{
	struct sockaddr_un address = address_of(state, id);
	auto_fd fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);

	if (fd >= 0 &&
	    TEMP_FAILURE_RETRY(connect(fd, (struct sockaddr *)&address, sizeof(address))) == 0)
		return fd_take(&fd);
	if (errno == ENOENT || errno == ECONNREFUSED)
		return state_explain_absence(state, id, err);
	return fail_errno(err, "connect to the sandbox %s", id);
}

static bool split_entry(const char *name, const char *ending, struct sandbox_id *id)
{
	snprintf(id->text, sizeof(id->text), "%s", name);
	return is_id(id->text) && !strcmp(name + SANDBOX_ID_LENGTH, ending);
}

/* Returns how many ids have the prefix and an entry with this ending. */
static int find_prefix(int state, const char *prefix, const char *ending, struct sandbox_id *id)
{
	auto_dir dir = dir_open(state, ".");
	struct sandbox_id next;
	int count = 0;

	for (struct dirent *entry; dir && (entry = dir_next(dir));)
		if (!strncmp(entry->d_name, prefix, strlen(prefix)) &&
		    split_entry(entry->d_name, ending, &next)) {
			*id = next;
			count++;
		}
	return count;
}

int state_find(int state, const char *wanted, struct sandbox_id *id, struct sbx_error *err)
{
	int count = 0;

	if (is_id(wanted)) {
		memcpy(id->text, wanted, sizeof(id->text));
		return 0;
	}
	if (is_name(wanted) && read_name(state, wanted, id))
		return 0;
	if (is_name(wanted) && !(count = find_prefix(state, wanted, ".json", id)))
		count = find_prefix(state, wanted, ".gone", id);
	if (count > 1)
		return fail(err, EINVAL,
			    "%d sandboxes have ids that start with %s; give more of it", count,
			    wanted);
	return count ? 0 : fail(err, SBX_ERROR_UNKNOWN, "there is no sandbox '%.100s'", wanted);
}

static void prune(int state, const char *file)
{
	const char *ending = strrchr(file, '.');
	struct entry name = { "" };
	struct sandbox_id id;
	struct stat status;

	if (split_entry(file, ".gone", &id) && fstatat(state, file, &status, 0) == 0 &&
	    status.st_mtime < time(NULL) - GONE_KEPT_S)
		unlinkat(state, file, 0);
	if (!ending || strcmp(ending, ".name") != 0)
		return;
	snprintf(name.text, sizeof(name.text), "%.*s", (int)(ending - file), file);
	if (read_name(state, name.text, &id) && !has_entry(state, id.text, "json") &&
	    !has_entry(state, id.text, "gone"))
		release_name(state, name.text, id.text);
}

json_t *state_list(int state, struct sbx_error *err)
{
	auto_dir dir = dir_open(state, ".");
	json_auto_t *records = json_array();
	struct sandbox_id id;

	if (!dir || !records) {
		error_set_errno(err, "list the state directory");
		return NULL;
	}
	for (struct dirent *entry; (entry = dir_next(dir));)
		if (split_entry(entry->d_name, ".json", &id))
			json_array_append_new(records, state_read(state, id.text));
		else
			prune(state, entry->d_name);
	return errno ? fail_null(fail_errno(err, "list the state directory"))
		     : json_incref(records);
}
