/* Sandboxes write the trees in them, but never the directory that holds those and the record. */
#include "store/lasting.h"

#include <sys/file.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/hash.h"

static struct short_text name_of(const char *path)
{
	return text_of("%016jx", (uintmax_t)hash_bytes(path, strlen(path), 0));
}

struct store lasting_name_cache(const char *workspace, const char *target)
{
	struct store upper;

	print_into(upper.path, STORE_CACHES "/%s/%s", name_of(workspace).text,
		   name_of(target).text);
	return upper;
}

static int check_record(int dir, const char *name, struct sbx_error *err)
{
	json_auto_t *record = store_read(dir, STORE_RECORD, err);

	if (!record && (err->code == ENOENT || err->code == EBADMSG)) {
		record = json_pack("{so}", "name", store_encode(name));
		return store_write(dir, STORE_RECORD, record, false, err);
	}

	auto_free char *known = store_decode(json_object_get(record, "name"));

	if (record && (!known || strcmp(known, name) != 0))
		return fail(err, EEXIST, "the directory for %s in the store is another's", name);
	return record ? 0 : -1;
}

static int open_locked(const struct store *store, const char *part, const char *file,
		       const char *name, struct sbx_error *err)
{
	auto_fd all = store_open(store, part);
	struct stat status;

	/* It may be removed while we wait for its lock. */
	while (all >= 0) {
		auto_fd dir = fd_open_dir(all, file);

		if (dir < 0 && errno == ENOENT &&
		    (mkdirat(all, file, 0700) == 0 || errno == EEXIST))
			continue;
		if (dir < 0 || flock(dir, LOCK_SH) < 0 || fstat(dir, &status) < 0)
			break;
		if (status.st_nlink)
			return check_record(dir, name, err) < 0 ? -1 : fd_take(&dir);
	}
	return fail_errno(err, "open %s/%s/%s", store->path, part, file);
}

int lasting_open_home(const struct store *store, const char *name, struct sbx_error *err)
{
	return open_locked(store, STORE_HOMES, name, name, err);
}

int lasting_open_caches(const struct store *store, const char *workspace, struct sbx_error *err)
{
	return open_locked(store, STORE_CACHES, name_of(workspace).text, workspace, err);
}

static int compare_files(const struct dirent **left, const struct dirent **right)
{
	return strcmp((*left)->d_name, (*right)->d_name);
}

json_t *lasting_list(const char *part, struct sbx_error *err)
{
	auto_free struct dirent **entries = NULL;
	struct store store;

	if (store_find(&store, false, err) < 0)
		return NULL;

	int count =
		scandir(store_path(&store, part, NULL, NULL).path, &entries, NULL, compare_files);

	if (count < 0 && errno != ENOENT)
		return fail_null(fail_errno(err, "list %s/%s", store.path, part));

	json_t *list = json_array();

	for_each_of(entry, entries, MAX(count, 0)) {
		struct store path = store_path(&store, part, (*entry)->d_name, NULL);
		auto_fd dir = *(*entry)->d_name == '.' ? -1 : fd_open_dir(AT_FDCWD, path.path);
		json_auto_t *record = dir < 0 ? NULL : store_read(dir, STORE_RECORD, NO_ERROR);
		auto_free char *name = store_decode(json_object_get(record, "name"));

		if (dir >= 0)
			json_append(list, "{so sb so}", "name",
				    json_of_text(name ? name : (*entry)->d_name), "in_use",
				    flock(dir, LOCK_EX | LOCK_NB) < 0, "path",
				    json_of_text(path.path));
		free(*entry);
	}
	return list;
}

int lasting_remove(const char *part, const char *name, struct sbx_error *err)
{
	bool is_home = !strcmp(part, STORE_HOMES);
	struct short_text file = is_home ? text_of("%s", name) : name_of(name);
	struct store store;

	if (store_find(&store, false, err) < 0)
		return -1;

	auto_fd all = fd_open_dir(AT_FDCWD, store_path(&store, part, NULL, NULL).path);
	auto_fd dir =
		*file.text == '.' || strchr(file.text, '/') ? -1 : fd_open_dir(all, file.text);

	if (dir < 0)
		return fail(err, ENOENT, "there is no %s '%s'", is_home ? "home" : "cache for",
			    name);
	if (flock(dir, LOCK_EX | LOCK_NB) < 0)
		return fail(err, EBUSY, "a sandbox is using '%s'; end it first", name);
	return store_remove(all, file.text, err);
}
