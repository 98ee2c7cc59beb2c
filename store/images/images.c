/* `image ls` and `image rm`. */
#include "tools/sbx-store/store.h"

#include <sys/file.h>

#include "base/fd.h"

/* Fails on a record that it cannot read: that one's layers must not look unused. */
static json_t *read_images(const char *store, struct arena *arena, struct sbx_error *err)
{
	auto_fd dir = store_open(store, "images");
	auto_dir listing = dir < 0 ? NULL : dir_open(dir, ".");
	json_auto_t *all = json_array();

	if (!listing)
		return fail_null(fail_errno(err, "open the images in %s", store));
	for (struct dirent *entry; (entry = dir_next(listing));) {
		json_t *record = *entry->d_name == '.' ? NULL : store_read(dir, entry->d_name, err);
		json_auto_t *file = json_string(entry->d_name);

		if (!record && *entry->d_name != '.' && err->code != ENOENT)
			return NULL;
		json_object_set_new(record, "name", json_string(store_decode(file, arena)));
		json_array_append_new(all, record);
	}
	return errno ? fail_null(fail_errno(err, "list the images in %s", store))
		     : json_incref(all);
}

int image_list(struct call *call)
{
	CLEANUP(arena_free) struct arena arena = { 0 };
	const char *json = NULL, *store;
	const json_t *image;
	size_t index;

	if (call_parse(call, (struct usage){ .options = OPTIONS(JSON_OPTION(&json)) }) < 0 ||
	    !(store = store_locate(&arena, &call->err)))
		return -1;

	json_auto_t *all = read_images(store, &arena, &call->err);

	if (!all || json)
		return all ? print_json(call, all, true) : -1;
	printf("%-40s %-7s %s\n", "NAME", "LAYERS", "IDS");
	json_array_foreach(all, index, image) {
		print_safely(json_string_value(json_object_get(image, "name")), 40);
		printf(" %-7zu %s\n", json_array_size(json_object_get(image, "layers")),
		       json_is_true(json_object_get(image, "ranged")) ? "65536" : "1");
	}
	return 0;
}

static void note_layers(const json_t *image, json_t *used)
{
	const json_t *layer;
	size_t index;

	json_array_foreach(json_object_get(image, "layers"), index, layer)
		json_object_set_new(used, json_string_value(layer), json_true());
}

/* Layers are only moved under the lock, so that no start waits for their removal. */
static int collect(const char *store, int trash, struct arena *arena, struct sbx_error *err)
{
	auto_fd layers = store_open(store, "layers");
	auto_dir dir = layers < 0 || flock(layers, LOCK_EX) < 0 ? NULL : dir_open(layers, ".");
	json_auto_t *images = dir ? read_images(store, arena, err)
				  : fail_null(fail_errno(err, "lock the layers"));
	json_auto_t *sandboxes = images ? store_list(err) : NULL;
	json_auto_t *used = json_object();
	const json_t *record;
	size_t index;

	if (!sandboxes)
		return -1;
	json_array_foreach(images, index, record)
		note_layers(record, used);
	json_array_foreach(sandboxes, index, record) {
		if (json_object_get(record, "problem"))
			return 0;
		note_layers(json_object_get(record, "image"), used);
	}
	for (struct dirent *entry; (entry = dir_next(dir));)
		if (!json_object_get(used, entry->d_name) &&
		    renameat(layers, entry->d_name, trash, entry->d_name) < 0)
			return fail_errno(err, "remove the layer %s", entry->d_name);
	return 0;
}

int image_check_format(const char *store, const char *file, struct sbx_error *err)
{
	auto_fd images = store_open(store, "images");
	json_auto_t *record = store_read(images, file, err);

	return !record && err->code == ENOTSUP ? -1 : 0;
}

int image_remove(struct call *call)
{
	CLEANUP(arena_free) struct arena arena = { 0 };
	struct sbx_error *err = &call->err;
	const char *store;

	if (call_parse(call, (struct usage){ 0 }) < 0 || !(store = store_locate(&arena, err)))
		return -1;

	auto_fd images = store_open(store, "images");

	for (char **name = call->operands; *name; name++) {
		const char *file = store_image_file(*name, &arena, err);

		if (!file || image_check_format(store, file, err) < 0)
			return -1;
		if (unlinkat(images, file, 0) < 0)
			return errno == ENOENT ? fail(err, ENOENT, "there is no image %s", *name)
					       : fail_errno(err, "remove %s", *name);
	}
	store_sweep(store);

	const char *id =
		arena_printf(&arena, "trash-%d-%llx", getpid(), (unsigned long long)clock_now_us());
	auto_fd trash = store_claim(store, id, err);
	int status = trash < 0 ? -1 : collect(store, trash, &arena, err);

	return trash < 0 || store_release(store, id, &trash,
					  status < 0 ? &(struct sbx_error){ 0 } : err) < 0
		       ? -1
		       : status;
}
