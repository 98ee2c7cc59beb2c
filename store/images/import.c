/*
 * `image import` and `image pull`. All is unpacked in a locked directory that a sweep removes if we
 * die. Only when every layer is sound do they move into place, and the image's record comes last.
 */
#include "store/images/images.h"

#include <sys/file.h>
#include <sys/xattr.h>
#include <time.h>

#include "ns/ns.h"
#include "store/images/source.h"
#include "store/images/unpack.h"
#include "store/registry.h"

struct import {
	struct arena arena;
	struct import_request asked;
	struct registry_entry work; /* the directory to unpack in */
	char file[NAME_MAX + 1];    /* of the image's record */
	int layers;
	bool privileged, ranged;
	uint64_t bytes;
	struct source source;
	json_t *names; /* of the layers, lowest first */
};

static int make_target(struct import *import, const char *name, struct sbx_error *err)
{
	int target = mkdirat(import->work.dir, name, 0755) < 0
			     ? -1
			     : openat(import->work.dir, name, O_RDONLY | O_CLOEXEC);

	return target < 0 ? fail_errno(err, "make a directory in %s", import->work.store.path)
			  : target;
}

static const char *layer_name(struct import *import, const char *digest)
{
	return arena_printf(&import->arena, "%s%s", digest, import->ranged ? "" : "-flat");
}

static int unpack_into(struct import *import, int source, const char *name, bool has_digest,
		       struct unpacking *found, struct sbx_error *err)
{
	auto_fd target = make_target(import, name, err);

	*found = (struct unpacking){
		source,    target, import->ranged, import->asked.max_bytes, import->asked.name,
		has_digest
	};
	if (target < 0 || unpack(found, err) < 0)
		return -1;
	import->bytes += found->bytes;
	return 0;
}

static int take_layer(struct import *import, int dir, size_t index, struct sbx_error *err)
{
	const struct source_layer *layer = &import->source.layers[index];
	const char *name = layer_name(import, layer->digest);
	bool known = faccessat(import->layers, name, F_OK, 0) == 0 ||
		     faccessat(import->work.dir, name, F_OK, 0) == 0;
	struct unpacking found;
	struct stat status;

	json_array_append_new(import->names, json_string(name));
	if (!import->asked.quiet)
		fprintf(stderr, "layer %zu of %zu, %.12s: %s\n", index + 1, import->source.count,
			name, known ? "already here" : "unpacking");
	if (known)
		return 0;

	auto_fd source = source_open(dir, layer->path, err);

	if (source < 0 || fstat(source, &status) < 0)
		return -1;
	if (layer->size >= 0 && status.st_size != layer->size)
		return fail(err, EBADMSG,
			    "it has %lld bytes, and the manifest says that its size is %lld",
			    (long long)status.st_size, layer->size);
	if (unpack_into(import, source, name, true, &found, err) < 0)
		return -1;
	if (strcmp(found.digest, layer->digest) != 0 ||
	    (layer->packed_digest && strcmp(found.packed_digest, layer->packed_digest) != 0))
		return fail(err, EBADMSG, "it does not match its digest");
	return 0;
}

/* It is in the store already, or still in our own directory. */
static int open_layer(const struct import *import, size_t index)
{
	const char *name = json_string_value(json_array_get(import->names, index));
	int root = openat(import->layers, name, O_RDONLY | O_CLOEXEC);

	return root >= 0 ? root : openat(import->work.dir, name, O_RDONLY | O_CLOEXEC);
}

/* Overlayfs ignores the opaque mark on a layer's root, so the layers below are dropped here. */
static void drop_hidden_layers(struct import *import)
{
	json_t *names = import->names;
	auto_fd root = open_layer(import, json_array_size(names) - 1);

	if (fgetxattr(root, "user.overlay.opaque", NULL, 0) > 0)
		while (json_array_size(names) > 1)
			json_array_remove(names, 0);
}

static int take_image(struct import *import, int dir, struct sbx_error *err)
{
	if (source_read(dir, import->asked.tag, &import->source, &import->arena, err) < 0)
		return -1;

	const char *user = json_string_in(json_object_get(import->source.config, "config"), "User");

	/* An ordinary caller's id maps to one id inside, which must be that of the image's user. */
	if (user && *user && !text_lists("root 0 root: 0: 0:0 root:root", user, " ") &&
	    !import->privileged)
		import->ranged = false;
	for (size_t i = 0; i < import->source.count; i++) {
		if (take_layer(import, dir, i, err) < 0)
			return fail_in(err, "layer %zu", i + 1);
		drop_hidden_layers(import);
	}
	return 0;
}

/* An archive is unpacked first and looked at then: it holds an image, or is a root file system. */
static int take_archive(struct import *import, int source, struct sbx_error *err)
{
	struct unpacking found;

	if (!import->asked.quiet)
		fprintf(stderr, "%s: unpacking\n", import->asked.name);
	if (unpack_into(import, source, "archive", false, &found, err) < 0)
		return -1;

	auto_fd dir = openat(import->work.dir, "archive", O_RDONLY | O_CLOEXEC);
	const char *name = layer_name(import, found.digest);

	if (source_is_image(dir)) {
		import->bytes = 0;
		return take_image(import, dir, err);
	}
	json_array_append_new(import->names, json_string(name));
	return renameat(import->work.dir, "archive", import->work.dir, name) < 0
		       ? fail_errno(err, "name the layer")
		       : 0;
}

/* By way of tar, which gives it a digest and the same treatment as any other layer. */
static int take_dir(struct import *import, int dir, struct sbx_error *err)
{
	int ends[2];

	if (pipe2(ends, O_CLOEXEC) < 0)
		return fail_errno(err, "make a pipe");

	auto_fd ours = ends[0];
	pid_t pid = fork();

	if (pid == 0) {
		if (fchdir(dir) == 0 && dup2(ends[1], STDOUT_FILENO) >= 0)
			execlp("tar", "tar", "--create", "--sort=name", "--numeric-owner",
			       "--one-file-system", ".", NULL);
		_exit(127);
	}
	close(ends[1]);

	int status = pid < 0 ? fail_errno(err, "start tar") : take_archive(import, ours, err);

	fd_close(&ours);
	if (pid > 0 && process_reap(pid) != 0 && status == 0)
		return fail(err, EIO, "tar could not read all of the directory");
	return status;
}

static FILE *open_in_image(const struct import *import, const char *path)
{
	size_t count = json_array_size(import->names);
	int layers[MAX_LAYERS];

	for (size_t i = 0; i < count; i++)
		layers[i] = open_layer(import, i);

	FILE *file = source_open_table(layers, count, path);

	for (size_t i = 0; i < count; i++)
		fd_close(&layers[i]);
	return file;
}

static int publish(struct import *import, struct sbx_error *err)
{
	const json_t *config = json_object_get(import->source.config, "config");
	json_auto_t *record = json_pack(
		"{ss sI sI sb sO sO? sO? sO? sO?}", "name", import->asked.name, "imported",
		(json_int_t)time(NULL), "new_bytes", (json_int_t)import->bytes, "ranged",
		import->ranged, "layers", import->names, "env", json_object_get(config, "Env"),
		"folder", json_object_get(config, "WorkingDir"), "entrypoint",
		json_object_get(config, "Entrypoint"), "command", json_object_get(config, "Cmd"));
	auto_fd images = store_open(&import->work.store, STORE_IMAGES);
	auto_file users = open_in_image(import, "etc/passwd");
	auto_file groups = open_in_image(import, "etc/group");

	if (source_describe_user(&import->source, users, groups, record, err) < 0)
		return -1;
	/* A layer that has its name is whole, even after a power cut. */
	if (syncfs(import->work.dir) < 0)
		return fail_errno(err, "write the layers to the disk");
	for_each_json(name, import->names)
		if (renameat2(import->work.dir, json_string_value(name), import->layers,
			      json_string_value(name), RENAME_NOREPLACE) < 0 &&
		    errno != ENOENT && errno != EEXIST)
			return fail_errno(err, "put a layer in place");
	if (!import->ranged && !import->asked.quiet && !json_number_in(record, "uid"))
		fputs("This image has a single id, so chown to others, useradd and apt-get will fail in it. For those, install\n"
		      "uidmap, give this user 65536 ids in /etc/subuid and /etc/subgid, and import it again.\n",
		      stderr);
	return store_write(images, import->file, record, true, err);
}

static int take(void *context, struct sbx_error *err)
{
	struct import *import = context;
	auto_fd source = strcmp(import->asked.path, "-")
				 ? open(import->asked.path, O_RDONLY | O_CLOEXEC)
				 : dup(STDIN_FILENO);
	struct stat status;

	if (source < 0 || fstat(source, &status) < 0)
		return fail_errno(err, "open %s", import->asked.path);
	if ((!S_ISDIR(status.st_mode)  ? take_archive
	     : source_is_image(source) ? take_image
				       : take_dir)(import, source, err) < 0)
		return fail_in(err, "cannot import %s", import->asked.name);
	return publish(import, err);
}

static int fetch(struct import *import, struct sbx_error *err)
{
	const char *reference = import->asked.reference;
	const char *argv[] = {
		"skopeo",
		"copy",
		import->asked.insecure ? "--src-tls-verify=false" : "--retry-times=1",
		import->asked.quiet ? "--quiet" : "--remove-signatures",
		"--",
		arena_printf(&import->arena, "%s%s",
			     text_after(reference, "docker://") ? "" : "docker://", reference),
		"oci:pulled:latest",
		NULL
	};
	struct complaint said;
	int status = process_run(argv, (const char *const *)environ, import->work.dir, &said);

	if (status < 0)
		return fail_errno_advise(err, "install it to pull images", "run skopeo");
	import->asked.path =
		arena_strdup(&import->arena, registry_path(&import->work, "pulled").path);
	if (status == 0)
		return 0;

	const char *message = strstr(said.text, "msg=");

	return fail(err, EIO, "cannot pull %s: %s", reference, message ? message + 4 : said.text);
}

static int run_import(struct import *import, struct sbx_error *err)
{
	struct store *store = &import->work.store;
	struct ns_plan ids = { 0 };

	if (registry_new(&import->work, err) < 0 ||
	    store_name_image(import->asked.name, import->file, err) < 0 ||
	    ns_probe(&ids, err) < 0 || store_find(store, true, err) < 0 ||
	    images_check_format(store, import->asked.name, err) < 0)
		return -1;
	import->privileged = ids.privileged;
	import->ranged = ns_take_range(&ids);
	if (!import->asked.tag)
		import->asked.tag = strrchr(import->file, ':') + 1;
	registry_sweep(store);

	auto_fd layers = import->layers = store_open(store, STORE_LAYERS);

	/* So that `image rm` takes no layer that we have found here already. */
	if (layers < 0 || flock(layers, LOCK_SH) < 0)
		return fail_errno(err, "open the layers in %s", store->path);
	if (registry_create_dir(&import->work, err) < 0 ||
	    (import->asked.reference && fetch(import, err) < 0))
		return -1;
	return ns_run_as_owner(take, import, err);
}

int images_import(struct import_request request, struct sbx_error *err)
{
	json_auto_t *names = json_array();
	struct import import = { .asked = request, .names = names };
	int status = run_import(&import, err);

	registry_remove(&import.work, NO_ERROR);
	json_decref(import.source.config);
	arena_free(&import.arena);
	return status;
}
