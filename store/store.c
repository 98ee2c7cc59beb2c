/* The store is its owner's alone, so its records are trusted. Its trees are not. */
#include "store/store.h"

#include <ctype.h>

#include "base/fd.h"
#include "base/path.h"
#include "base/tree.h"
#include "ns/ns.h"

enum { MAX_RECORD_BYTES = 256 << 20 };

bool store_locate(struct store *store)
{
	return path_in_xdg(store->path, "XDG_DATA_HOME", getenv("HOME"), ".local/share", "sbx");
}

int store_open_private(const char *path, struct sbx_error *err)
{
	const int flags = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
	auto_fd dir = open(path, flags);
	struct stat status;

	if (dir < 0 && errno == ENOENT && (mkdir(path, 0700) == 0 || errno == EEXIST))
		dir = open(path, flags);
	if (dir < 0 || fstat(dir, &status) < 0)
		return fail_errno(err, "open the state directory %s", path);
	if (status.st_uid != geteuid() || (status.st_mode & 077))
		return fail(
			err, EPERM,
			"the directory %s is not this user's alone; remove it, or move it with XDG_RUNTIME_DIR or XDG_DATA_HOME",
			path);
	return fd_take(&dir);
}

int store_find(struct store *store, bool create, struct sbx_error *err)
{
	auto_resolved place = { 0 };

	if (!store_locate(store))
		return fail(
			err, ENOENT,
			"there is nowhere to keep a sandbox's files; set HOME or XDG_DATA_HOME");
	if ((create && tree_make_dirs(store->path, 0700) < 0) ||
	    path_resolve(store->path, &place) < 0)
		return fail_errno_advise(err, "set XDG_DATA_HOME to one that you can write",
					 "make the directory %s", store->path);
	memcpy(store->path, place.path, strlen(place.path) + 1);

	auto_fd checked = create ? store_open_private(store->path, err) : -1;

	return create && checked < 0 ? -1 : 0;
}

struct store store_path(const struct store *store, const char *part, const char *name,
			const char *inner)
{
	struct store whole;

	snprintf(whole.path, PATH_MAX,
		 inner  ? "%s/%s/%s/%s"
		 : name ? "%s/%s/%s"
			: "%s/%s",
		 store->path, part, name, inner);
	return whole;
}

int store_open(const struct store *store, const char *part)
{
	struct store dir = store_path(store, part, NULL, NULL);
	int fd = fd_open_dir(AT_FDCWD, dir.path);

	if (fd < 0 && errno == ENOENT && (mkdir(dir.path, 0700) == 0 || errno == EEXIST))
		fd = fd_open_dir(AT_FDCWD, dir.path);
	return fd;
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

json_t *store_read(int dir, const char *name, struct sbx_error *err)
{
	auto_free char *text = file_read(dir, name, MAX_RECORD_BYTES);
	json_auto_t *record = text ? json_loads(text, 0, NULL) : NULL;
	json_int_t format = json_number_in(record, "format");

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
	struct short_text temp = text_of(".draft-%d", getpid());

	json_object_set_new(record, "format", json_integer(STORE_FORMAT));

	auto_free char *text = json_dumps(record, JSON_COMPACT);
	auto_fd file = openat(dir, temp.text, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);

	if (!text || file < 0 || fd_write_all(file, text, strlen(text)) < 0 ||
	    (durable && fsync(file) < 0) || renameat(dir, temp.text, dir, name) < 0 ||
	    (durable && fsync(dir) < 0)) {
		error_set_errno(err, "write the record %s", name);
		unlinkat(dir, temp.text, 0);
		return -1;
	}
	return 0;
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

json_t *store_encode_below(const struct buffer *paths, const char *dir)
{
	json_auto_t *array = json_array();
	auto_buffer within = { 0 };

	path_list_within(paths, dir, &within);
	for_each_string(path, &within)
		if (json_array_append_new(array, store_encode(path)) < 0)
			return NULL;
	return json_incref(array);
}

char *store_decode(const json_t *text)
{
	char *bytes = json_is_string(text) ? strdup(json_string_value(text)) : NULL;

	if (bytes)
		text_decode_percents(bytes, strlen(bytes), bytes);
	return bytes;
}

int store_name_image(const char *name, char file[NAME_MAX + 1], struct sbx_error *err)
{
	static const char *const implied[] = { "docker://", "docker.io/", "library/" };
	const char *given = name;
	auto_buffer encoded = { 0 };

	for_each_row(prefix, implied)
		name = text_after(name, *prefix) ? text_after(name, *prefix) : name;
	encode(&encoded, name, "%/");
	if (!strchr(path_name(name), ':'))
		buffer_printf(&encoded, ":latest");
	if (!isalnum((unsigned char)*name) || encoded.size > NAME_MAX || encoded.failed ||
	    !text_has_only(name, ALPHANUMERIC "._-/:@"))
		return fail(err, EINVAL, "'%.200s' is not an image's name, such as debian:12",
			    given);
	memcpy(file, encoded.data, encoded.size + 1);
	return 0;
}

json_t *store_read_image(const struct store *store, const char *name, struct sbx_error *err)
{
	char file[NAME_MAX + 1];

	return store_name_image(name, file, err) < 0
		       ? NULL
		       : store_read(AT_FDCWD, store_path(store, STORE_IMAGES, file, NULL).path,
				    err);
}
