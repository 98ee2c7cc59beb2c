/* Keeps the store. It is its owner's alone, so its records are trusted; its trees are not. */
#include "store/store.h"

#include <ctype.h>
#include <sys/file.h>

#include "base/fd.h"
#include "base/path.h"
#include "base/text.h"
#include "base/tree.h"
#include "ns/ns.h"
#include "store/paths.h"

enum {
	MAX_RECORD_BYTES = 256 << 20
};

const char *store_locate(struct arena *arena, struct sbx_error *err)
{
	auto_free char *path = paths_store();
	auto_resolved place = { 0 };

	if (!path) {
		error_set(err, ENOENT,
			  "there is nowhere to keep a sandbox's files; set HOME or XDG_DATA_HOME");
		return NULL;
	}
	if (tree_make_dirs(path, 0700) < 0 || path_resolve(path, &place) < 0) {
		error_set_errno(err, "make the directory %s", path);
		error_advise(err, "set XDG_DATA_HOME to one that you can write");
		return NULL;
	}
	auto_fd checked = paths_open_state(place.path, err);

	return checked < 0 ? NULL : arena_printf(arena, "%s", place.path);
}

int store_open(const char *store, const char *part)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/%s", store, part);

	int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (fd < 0 && errno == ENOENT && (mkdir(path, 0700) == 0 || errno == EEXIST))
		fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	return fd;
}

/* The shared lock keeps a sweep from taking the directory before its own lock is held. */
int store_claim(const char *store, const char *id, struct sbx_error *err)
{
	auto_fd all = store_open(store, "sandboxes");
	auto_fd dir = all < 0 || flock(all, LOCK_SH) < 0 || mkdirat(all, id, 0700) < 0
			      ? -1
			      : openat(all, id, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (dir < 0 || flock(dir, LOCK_EX) < 0) {
		error_set_errno(err, "make a directory in %s", store);
		return fail_advise(err, "XDG_DATA_HOME moves it");
	}
	return fd_take(&dir);
}

struct removal {
	int parent;
	const char *name;
};

static int remove_now(void *context, struct sbx_error *err)
{
	const struct removal *removal = context;

	return tree_remove(removal->parent, removal->name) < 0
		       ? fail_errno(err, "remove %s", removal->name)
		       : 0;
}

int store_remove(int parent, const char *name, struct sbx_error *err)
{
	struct removal removal = { parent, name };

	if (remove_now(&removal, err) == 0)
		return 0;
	return err->code == EACCES || err->code == EPERM
		       ? ns_run_as_owner(remove_now, &removal, err)
		       : -1;
}

/* The record goes first: should this be cut short, what is left is then swept, not applied. */
int store_release(const char *store, const char *id, int *dir, struct sbx_error *err)
{
	auto_fd all = store_open(store, "sandboxes");
	auto_fd lock = fd_take(dir);

	unlinkat(lock, STORE_RECORD, 0);
	return store_remove(all, id, err);
}

bool store_has_changes(int dir)
{
	if (faccessat(dir, STORE_RECORD, F_OK, 0) < 0 && errno == ENOENT)
		return false;

	auto_dir changes = dir_open(dir, STORE_CHANGES);

	/* A command can close the directory to us. When in doubt, nothing is thrown away. */
	return changes ? dir_next(changes) || errno : errno != ENOENT;
}

void store_sweep(const char *store)
{
	auto_fd all = store_open(store, "sandboxes");
	auto_dir listing = all < 0 ? NULL : dir_open(all, ".");
	struct sbx_error unused;

	for (struct dirent *entry; listing && (entry = dir_next(listing));) {
		auto_fd dir = openat(all, entry->d_name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

		if (dir < 0 || store_has_changes(dir) || flock(all, LOCK_EX | LOCK_NB) < 0)
			continue;

		bool stale = flock(dir, LOCK_EX | LOCK_NB) == 0;

		flock(all, LOCK_UN);
		/* What a later sbx left is not ours to judge. */
		json_auto_t *record = stale ? store_read(dir, STORE_RECORD, &unused) : NULL;

		if (stale && (record || unused.code != ENOTSUP) && !store_has_changes(dir))
			store_release(store, entry->d_name, &dir, &unused);
	}
}

json_t *store_read(int dir, const char *name, struct sbx_error *err)
{
	auto_free char *text = file_read(dir, name, MAX_RECORD_BYTES);
	json_auto_t *record = text ? json_loads(text, 0, NULL) : NULL;
	json_int_t format = json_integer_value(json_object_get(record, "format"));

	if (!text)
		error_set_errno(err, "read %s", name);
	else if (format < 1)
		error_set(err, EBADMSG, "the record %s is damaged", name);
	else if (format > STORE_FORMAT)
		error_set(err, ENOTSUP,
			  "%s is in format %lld, from a later sbx; this one reads format %d", name,
			  format, STORE_FORMAT);
	else
		return json_incref(record);
	return NULL;
}

int store_write(int dir, const char *name, json_t *record, bool durable, struct sbx_error *err)
{
	char temp[32];

	snprintf(temp, sizeof(temp), ".draft-%d", getpid());
	json_object_set_new(record, "format", json_integer(STORE_FORMAT));

	auto_free char *text = json_dumps(record, JSON_COMPACT);
	auto_fd file = openat(dir, temp, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);

	if (!text || file < 0 || fd_write_all(file, text, strlen(text)) < 0 ||
	    (durable && fsync(file) < 0) || renameat(dir, temp, dir, name) < 0 ||
	    (durable && fsync(dir) < 0)) {
		error_set_errno(err, "write the record %s", name);
		unlinkat(dir, temp, 0);
		return -1;
	}
	return 0;
}

json_t *store_list(struct sbx_error *err)
{
	auto_free char *store = paths_store();
	auto_fd top = store ? open(store, O_PATH | O_CLOEXEC) : -1;
	auto_dir all = top < 0 ? NULL : dir_open(top, "sandboxes");
	int absence = store && !all ? errno : 0;
	json_auto_t *records = json_array();

	for (struct dirent *entry; all && (entry = dir_next(all));) {
		auto_fd dir = openat(dirfd(all), entry->d_name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
		json_t *record = dir < 0 ? NULL : store_read(dir, STORE_RECORD, err);

		/* Listed all the same, so that it is not taken for gone. */
		if (!record && dir >= 0 && err->code != ENOENT)
			record = json_pack("{ss}", "problem", err->message);
		if (!record)
			continue;
		json_object_set_new(record, "id", json_string(entry->d_name));
		json_object_set_new(record, "changed", json_boolean(store_has_changes(dir)));
		json_object_set_new(record, "live",
				    json_boolean(flock(dir, LOCK_SH | LOCK_NB) < 0));
		json_array_append_new(records, record);
	}
	if (!records)
		(void)fail_memory(err);
	/* A store that this user cannot enter is not theirs. A part of one must not pass for all.
	 */
	errno = all ? errno : absence;
	if (errno && errno != ENOENT && errno != ENOTDIR && errno != EACCES)
		return fail_null(fail_errno(err, "list the sandboxes in %s", store));
	return json_incref(records);
}

static void encode(struct buffer *out, const char *bytes, const char *also)
{
	buffer_reserve(out, strlen(bytes));
	for (const unsigned char *at = (const void *)bytes; *at; at++)
		if (*at < 0x20 || *at > 0x7e || strchr(also, *at))
			buffer_printf(out, "%%%02X", *at);
		else
			buffer_add(out, at, 1);
}

json_t *store_encode(const char *bytes)
{
	auto_buffer text = { 0 };

	if (!bytes)
		return json_null();
	encode(&text, bytes, "%");
	return text.failed ? NULL : json_string(text.data);
}

char *store_decode(const json_t *text, struct arena *arena)
{
	if (!json_is_string(text))
		return NULL;

	char *bytes = arena_alloc(arena, json_string_length(text) + 1);

	text_decode_percents(json_string_value(text), json_string_length(text), bytes);
	return bytes;
}

const char *store_image_file(const char *name, struct arena *arena, struct sbx_error *err)
{
	static const char *const implied[] = { "docker://", "docker.io/", "library/" };
	const char *given = name;
	auto_buffer file = { 0 };

	for (size_t i = 0; i < COUNT(implied); i++)
		name = text_after(name, implied[i]) ? text_after(name, implied[i]) : name;

	const char *last = strrchr(name, '/');

	encode(&file, name, "%/");
	if (!strchr(last ? last : name, ':'))
		buffer_printf(&file, ":latest");
	if (!isalnum((unsigned char)*name) || file.size > NAME_MAX || file.failed ||
	    name[strspn(name,
			"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-/:@")]) {
		error_set(err, EINVAL, "'%.200s' is not an image's name, such as debian:12", given);
		return NULL;
	}
	return arena_printf(arena, "%s", file.data);
}
