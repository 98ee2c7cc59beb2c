/* Reads the manifests of an OCI layout, or of a directory from `docker save`. They are hostile. */
#include "store/images/source.h"

#include <linux/openat2.h>
#include <nettle/sha2.h>
#include <sys/syscall.h>
#include <sys/xattr.h>

#include "base/fd.h"
#include "base/path.h"
#include "base/user.h"
#include "ns/ns.h"
#include "store/images/unpack.h"

#ifdef __aarch64__
#define ARCHITECTURE "arm64"
#else
#define ARCHITECTURE "amd64"
#endif

enum {
	MAX_MANIFEST_BYTES = 16 << 20,
	MAX_TABLE_BYTES = 16 << 20,
	MAX_PATH_STEPS = 64,
	MAX_INDEX_DEPTH = 4
};

/* `docker save` stores a repeated layer as a symlink, so those are followed within `dir`. */
int source_open(int dir, const char *path, struct sbx_error *err)
{
	struct open_how how = { O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC,
				.resolve = RESOLVE_BENEATH };
	auto_fd fd = (int)syscall(SYS_openat2, dir, path, &how, sizeof(how));
	struct stat status;

	if (fd < 0 && errno == EXDEV)
		return fail(err, EBADMSG, "%.200s points outside the image", path);
	if (fd < 0 || fstat(fd, &status) < 0)
		return fail_errno(err, "open %.200s in the image", path);
	return S_ISREG(status.st_mode) ? fd_take(&fd)
				       : fail(err, EBADMSG, "%.200s is not a file", path);
}

bool source_is_image(int dir)
{
	return faccessat(dir, "oci-layout", F_OK, 0) == 0 ||
	       (faccessat(dir, "manifest.json", F_OK, 0) == 0 &&
		faccessat(dir, "etc", F_OK, 0) < 0 &&
		faccessat(dir, "bin", F_OK, AT_SYMLINK_NOFOLLOW) < 0);
}

static json_t *read_json(int dir, const char *path, const char *digest, struct sbx_error *err)
{
	auto_fd fd = source_open(dir, path, err);
	size_t size = 0;
	auto_free char *text = fd < 0 ? NULL : fd_read_all(fd, MAX_MANIFEST_BYTES, &size);
	char found[DIGEST_ROOM];
	struct sha256_ctx hash;
	json_error_t problem;

	if (!text)
		return fd < 0 ? NULL : fail_null(fail_errno(err, "read %.200s", path));
	sha256_init(&hash);
	sha256_update(&hash, size, (uint8_t *)text);
	digest_finish(&hash, found);
	if (digest && strcmp(found, digest) != 0)
		return fail_null(fail(err, EBADMSG, "%.200s does not match its digest", path));

	json_t *value = json_loadb(text, size, 0, &problem);

	return value ? value
		     : fail_null(fail(err, EBADMSG, "%.200s is not JSON: %s", path, problem.text));
}

static const char *hex_of(const char *digest, struct arena *arena, struct sbx_error *err)
{
	const char *hex = digest ? text_after(digest, "sha256:") : NULL;

	if (!digest_is_sound(hex))
		return fail_null(fail(err, EBADMSG, "'%.100s' is not a SHA-256 digest",
				      digest ? digest : ""));
	return arena_strdup(arena, hex);
}

static json_t *read_blob(int dir, const json_t *descriptor, struct arena *arena,
			 struct sbx_error *err)
{
	const char *hex = hex_of(json_text_in(descriptor, "digest", ""), arena, err);

	return hex ? read_json(dir, arena_printf(arena, "blobs/sha256/%s", hex), hex, err) : NULL;
}

static bool is_tagged(const char *name, const char *tag)
{
	const char *colon = strrchr(name, ':');

	return !strcmp(name, tag) || (colon && !strcmp(colon + 1, tag));
}

static const char *name_of(const json_t *entry)
{
	return json_text_in(json_object_get(entry, "annotations"),
			    "org.opencontainers.image.ref.name", "");
}

static bool has_tag(const json_t *entry, const char *tag)
{
	for_each_json(name, json_object_get(entry, "RepoTags"))
		if (json_is_string(name) && is_tagged(json_string_value(name), tag))
			return true;
	return is_tagged(name_of(entry), tag);
}

static bool allows(const json_t *platform, const char *field, const char *ours)
{
	return !*json_text_in(platform, field, "") ||
	       !strcmp(json_text_in(platform, field, ""), ours);
}

/* Picks an image for this machine: by its tag, by its platform, or as the only one. */
static const json_t *choose(const json_t *manifests, const char *tag, struct sbx_error *err)
{
	const json_t *chosen = NULL, *unnamed = NULL;
	size_t count = 0;

	for_each_json(entry, manifests) {
		const json_t *platform = json_object_get(entry, "platform");

		if (!allows(platform, "architecture", ARCHITECTURE) ||
		    !allows(platform, "os", "linux"))
			continue;
		if (has_tag(entry, tag))
			return entry;
		if (!unnamed && *json_text_in(platform, "architecture", "") && !*name_of(entry))
			unnamed = entry;
		chosen = entry;
		count++;
	}
	if (unnamed)
		return unnamed;
	if (count != 1)
		return fail_null(fail(err, ENOENT,
				      "the source has %zu images for " ARCHITECTURE
				      ", and none is tagged %s; choose one with --tag",
				      count, tag));
	return chosen;
}

static int read_layout(int dir, const char *tag, struct source *source, struct arena *arena,
		       struct sbx_error *err)
{
	json_auto_t *manifest = read_json(dir, "index.json", NULL, err);

	for (int depth = 0;
	     manifest && json_object_get(manifest, "manifests") && depth < MAX_INDEX_DEPTH;
	     depth++) {
		json_auto_t *outer = manifest;
		const json_t *chosen = choose(json_object_get(outer, "manifests"), tag, err);

		manifest = chosen ? read_blob(dir, chosen, arena, err) : NULL;
	}
	if (!manifest ||
	    !(source->config = read_blob(dir, json_object_get(manifest, "config"), arena, err)))
		return -1;
	for_each_json(layer, json_object_get(manifest, "layers")) {
		const char *hex = hex_of(json_text_in(layer, "digest", ""), arena, err);

		if (!hex)
			return -1;
		*arena_push(arena, source->layers, source->count) =
			(struct source_layer){ arena_printf(arena, "blobs/sha256/%s", hex), hex,
					       .size = json_number_in(layer, "size") };
	}
	return 0;
}

static int read_saved(int dir, const char *tag, struct source *source, struct arena *arena,
		      struct sbx_error *err)
{
	json_auto_t *manifests = read_json(dir, "manifest.json", NULL, err);
	const json_t *manifest = manifests ? choose(manifests, tag, err) : NULL;
	const char *config = json_text_in(manifest, "Config", "");
	const char *named = arena_printf(arena, "%.64s", path_name(config));

	if (!manifest ||
	    !(source->config = read_json(dir, config, digest_is_sound(named) ? named : NULL, err)))
		return -1;
	for_each_json(layer, json_object_get(manifest, "Layers"))
		*arena_push(arena, source->layers, source->count) = (struct source_layer){
			arena_strdup(arena, json_is_string(layer) ? json_string_value(layer) : ""),
			.size = -1
		};
	return 0;
}

int source_read(int dir, const char *tag, struct source *source, struct arena *arena,
		struct sbx_error *err)
{
	if ((faccessat(dir, "manifest.json", F_OK, 0) == 0 ? read_saved : read_layout)(
		    dir, tag, source, arena, err) < 0)
		return -1;

	const json_t *digests =
		json_object_get(json_object_get(source->config, "rootfs"), "diff_ids");
	const char *architecture = json_text_in(source->config, "architecture", "");

	if (*architecture && strcmp(architecture, ARCHITECTURE) != 0)
		return fail(err, ENOEXEC,
			    "the image is for %.32s, and this machine is " ARCHITECTURE,
			    architecture);
	if (!source->count || source->count > MAX_LAYERS ||
	    json_array_size(digests) != source->count)
		return fail(err, EBADMSG,
			    "the image must have 1 to %d layers, each with a digest in its config",
			    MAX_LAYERS);
	for (size_t i = 0; i < source->count; i++)
		if (!(source->layers[i].digest =
			      hex_of(json_string_value(json_array_get(digests, i)), arena, err)))
			return -1;
	return 0;
}

static bool is_below_opaque(int layer, const char *path)
{
	for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
		auto_free char *above = strndup(path, (size_t)(slash - path));
		auto_fd dir = above ? path_open_direct(layer, above, O_RDONLY | O_DIRECTORY) : -1;

		if (fgetxattr(dir, "user.overlay.opaque", NULL, 0) > 0)
			return true;
	}
	return false;
}

/* Opens what overlayfs would show at a path, which may be a whiteout. No symlink is followed. */
static int open_topmost(const int *layers, size_t count, const char *path, int flags)
{
	while (count-- > 0) {
		int fd = path_open_direct(layers[count], path, flags | O_NOFOLLOW);

		if (fd >= 0 || errno != ENOENT || is_below_opaque(layers[count], path))
			return fd;
	}
	return -1;
}

/* A symlink may lead to another layer, so it is resolved here, and never by the kernel. */
FILE *source_open_table(const int *layers, size_t count, const char *path)
{
	CLEANUP(arena_free) struct arena arena = { 0 };
	const char *reached = "./";
	struct stat status = { 0 };

	for (int steps = 0; *(path += strspn(path, "/")); steps++) {
		int length = (int)strcspn(path, "/");
		char *next = arena_printf(&arena, "%s/%.*s", reached, length, path);
		char target[PATH_MAX] = "";

		path_clean(next + 1);
		path += length;

		auto_fd fd = open_topmost(layers, count, next, O_PATH);

		if (steps == MAX_PATH_STEPS || fd < 0 || fstat(fd, &status) < 0)
			return NULL;
		if (readlinkat(fd, "", target, sizeof(target) - 1) > 0)
			path = arena_printf(&arena, "%s%s", target, path);
		reached = *target == '/' ? "./" : *target ? reached : next;
	}
	if (!S_ISREG(status.st_mode) || status.st_size >= MAX_TABLE_BYTES)
		return NULL;

	int fd = open_topmost(layers, count, reached, O_RDONLY);

	return fd < 0 ? NULL : fdopen(fd, "r");
}

int source_describe_user(const struct source *source, FILE *users, FILE *groups, json_t *record,
			 struct sbx_error *err)
{
	const char *wanted = json_text_in(json_object_get(source->config, "config"), "User", "");
	struct user user;

	if (user_parse(wanted, users, groups, NS_RANGE - 1, &user, err) < 0)
		return fail(
			err, ENOENT,
			"the image's user, %.100s, is not in its /etc/passwd or /etc/group, or has an id above 65535",
			wanted);

	json_t *name = user.entry ? json_string(user.entry->pw_name)
		       : user.uid ? json_sprintf("%u", user.uid)
				  : json_string("root");
	const char *home = user.entry ? user.entry->pw_dir : user.uid ? "/" : "/root";

	if (json_merge(record, "{si si so ss}", "uid", user.uid, "gid", user.gid, "user", name,
		       "home", home) < 0)
		return fail(err, EBADMSG, "the image's /etc/passwd is not UTF-8");
	return 0;
}
