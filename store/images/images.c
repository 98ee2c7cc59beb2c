/* Lists and removes images. */
#include "store/images/images.h"

#include <sys/file.h>

#include "base/fd.h"
#include "store/registry.h"

/* Fails on a record that it cannot read: that one's layers must not look unused. */
json_t *images_list(struct sbx_error *err)
{
	struct store store;

	if (store_find(&store, true, err) < 0)
		return NULL;

	auto_fd dir = store_open(&store, STORE_IMAGES);
	auto_dir listing = dir < 0 ? NULL : dir_open(dir, ".");
	json_auto_t *all = json_array();

	for_each_entry(entry, listing) {
		json_t *record = *entry->d_name == '.' ? NULL : store_read(dir, entry->d_name, err);
		json_auto_t *file = json_string(entry->d_name);
		auto_free char *name = store_decode(file);

		if (!record && *entry->d_name != '.' && err->code != ENOENT)
			return NULL;
		json_object_set_new(record, "name", json_string(name));
		json_array_append_new(all, record);
	}
	return errno ? fail_null(fail_errno(err, "list the images in %s", store.path))
		     : json_incref(all);
}

static void note_layers(const json_t *image, json_t *used)
{
	for_each_json(layer, json_object_get(image, "layers"))
		json_object_set_new(used, json_string_value(layer), json_true());
}

/* Layers are only moved under the lock, so that no start waits for their removal. */
static int collect(const struct registry_entry *trash, struct sbx_error *err)
{
	auto_fd layers = store_open(&trash->store, STORE_LAYERS);
	auto_dir dir = layers < 0 || flock(layers, LOCK_EX) < 0 ? NULL : dir_open(layers, ".");
	json_auto_t *images =
		dir ? images_list(err) : fail_null(fail_errno(err, "lock the layers"));
	json_auto_t *used = json_object();
	auto_records sandboxes = { 0 };

	if (!images || registry_list_stored(&sandboxes, err) < 0)
		return -1;
	for_each_json(image, images)
		note_layers(image, used);
	for_each_item(struct record, sandbox, &sandboxes) {
		if (sandbox->unreadable)
			return 0;
		note_layers(sandbox->image, used);
	}
	for_each_entry(entry, dir)
		if (!json_object_get(used, entry->d_name) &&
		    renameat(layers, entry->d_name, trash->dir, entry->d_name) < 0)
			return fail_errno(err, "remove the layer %s", entry->d_name);
	return 0;
}

int images_check_format(const struct store *store, const char *name, struct sbx_error *err)
{
	json_auto_t *record = store_read_image(store, name, err);

	return !record && err->code == ENOTSUP ? -1 : 0;
}

int images_remove(char **names, struct sbx_error *err)
{
	CLEANUP(registry_close) struct registry_entry trash;
	char file[NAME_MAX + 1];

	if (registry_new(&trash, err) < 0 || store_find(&trash.store, true, err) < 0)
		return -1;
	for (; *names; names++) {
		if (store_name_image(*names, file, err) < 0 ||
		    images_check_format(&trash.store, *names, err) < 0)
			return -1;
		if (unlink(store_path(&trash.store, STORE_IMAGES, file, NULL).path) < 0)
			return errno == ENOENT ? fail(err, ENOENT, "there is no image %s", *names)
					       : fail_errno(err, "remove %s", *names);
	}
	registry_sweep(&trash.store);

	int status = registry_create_dir(&trash, err) < 0 ? -1 : collect(&trash, err);

	return registry_remove(&trash, status < 0 ? NO_ERROR : err) < 0 ? -1 : status;
}
