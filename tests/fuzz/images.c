/*
 * What sbx-store reads. The first byte picks a reader, and the rest has "||" between its parts:
 *
 *   'O', 'D'  an OCI layout, or a directory from `docker save`. Each part is a blob, in which '@'
 *             stands for the digest of the one before, and the last is also the index
 *   'U'       an image's user, its /etc/passwd and its /etc/group
 *   'L'       what three symlinks say, in two layers, the first of them /etc/passwd
 *   'E'       a layer's entry: its name, and what it is a hard link to
 *   'R'       an image's record, and the user that a policy asks for
 *   other     a name, of an image or of a file
 *
 * libarchive reads the tar format itself. What would write an entry has a placeholder that checks
 * it.
 */
#include <archive.h>
#include <archive_entry.h>
#include <sys/xattr.h>

#include "base/path.h"
#include "base/user.h"
#include "runtime/plan/image.h"
#include "runtime/plan/view.h"
#include "store/images/source.h"
#include "tests/fuzz/directory.h"

static int check_entry(struct archive_entry *entry)
{
	const char *path = archive_entry_pathname(entry), *target = archive_entry_hardlink(entry);

	assert(*path && *path != '/' && (!target || *target != '/'));
	return ARCHIVE_OK;
}

static int check_dir(const char *path)
{
	assert(*path == '/' && !strstr(path, "/../") && strcmp(strrchr(path, '/'), "/..") != 0);
	return 0;
}

static int check_whiteout(const char *name)
{
	assert(*name && !strchr(name, '/') && strcmp(name, ".") != 0 && strcmp(name, "..") != 0);
	return 0;
}

#define archive_read_extract2(from, entry, to) ((void)(to), check_entry(entry))
#define tree_make_dirs(path, mode) check_dir(path)
#define path_open_direct(dir, path, flags) ((dir) == AT_FDCWD ? fd_of_memory("", 0) : -1)
#define mknodat(dir, name, mode, device) check_whiteout(name)
#define fsetxattr(...) 0
#include "base/fd.h"
/* NOLINTBEGIN(bugprone-suspicious-include) */
#include "runtime/plan/environment.c"
#include "store/changes/patch.c"
#include "store/images/unpack.c"
/* NOLINTEND(bugprone-suspicious-include) */

static void put_file(int dir, const char *name, const char *text)
{
	assert(file_create(dir, name, text, 0600) == 0 || errno == EEXIST);
}

/* Returns the last. */
static const char *put_blobs(int dir, char *parts, struct arena *arena)
{
	char digest[DIGEST_ROOM] = "";
	const char *blob = "";

	assert(mkdirat(dir, "blobs", 0700) == 0 && mkdirat(dir, "blobs/sha256", 0700) == 0);
	for (int count = 0; *parts && count < 8; count++) {
		auto_buffer text = { 0 };
		struct sha256_ctx hash;

		for (char *rest = next_part(&parts); rest;) {
			const char *piece = strsep(&rest, "@");

			buffer_printf(&text, "%s%s", piece, rest ? digest : "");
		}
		blob = arena_copy(arena, text.size ? text.data : "", text.size);
		sha256_init(&hash);
		sha256_update(&hash, text.size, (const uint8_t *)blob);
		digest_finish(&hash, digest);
		put_file(dir, arena_printf(arena, "blobs/sha256/%s", digest), blob);
	}
	return blob;
}

/* A layer's digest becomes the name of a directory in the store. */
static void read_manifests(int dir, const char *index, char *parts, struct arena *arena)
{
	struct source source = { 0 };
	struct sbx_error err = { 0 };

	put_file(dir, index, put_blobs(dir, parts, arena));
	if (succeeded(source_read(dir, "latest", &source, arena, &err), &err)) {
		assert(source.count && source.count <= 128);
		for (struct source_layer *at = source.layers; at < source.layers + source.count;
		     at++) {
			auto_fd layer = source_open(dir, at->path, &err);

			assert(digest_is_sound(at->digest) && (layer < 0 || *at->path != '/'));
		}
	}
	json_decref(source.config);
}

static FILE *open_text(char *text)
{
	return *text ? fmemopen(text, strlen(text), "r") : NULL;
}

/* The ids are in range, and are those that were asked for: by number, or by an entry's name. */
static void check_user(const char *text, FILE *users, FILE *groups, uint32_t max_id)
{
	auto_free char *name = strndup(text, strcspn(text, ":"));
	const char *group = text + strlen(name) + (text[strlen(name)] == ':');
	struct sbx_error err = { 0 };
	struct user user;

	if (!succeeded(user_parse(text, users, groups, max_id, &user, &err), &err))
		return;
	assert(user.uid <= max_id && user.gid <= max_id && user.has_group == (*group != '\0'));
	assert(!user.entry ||
	       (user.entry->pw_uid == user.uid && !strspn(user.entry->pw_name, "+-")));
	if (!user.entry || strcmp(user.entry->pw_name, name) != 0)
		assert((!strcmp(name, "root") || text_has_only(name, DIGITS)) &&
		       user.uid == strtoull(name, NULL, 10));
	/* No table can give root's name to another id. */
	assert(strcmp(name, "root") != 0 || user.uid == 0);
	if (!*group)
		assert(user.gid == (user.entry ? user.entry->pw_gid : 0));
	else if (!groups)
		assert(user.gid == strtoull(group, NULL, 10));
}

static void rewind_table(FILE *table)
{
	assert(!table || fseek(table, 0, SEEK_SET) == 0);
}

static void read_user(char *parts)
{
	const char *wanted = next_part(&parts);
	json_auto_t *config = json_pack("{s{ss}}", "config", "User", wanted);
	json_auto_t *record = json_object();
	auto_file users = open_text(next_part(&parts));
	auto_file groups = open_text(next_part(&parts));
	struct sbx_error err = { 0 };
	json_int_t uid, gid;

	if (succeeded(source_describe_user(&(struct source){ config }, users, groups, record, &err),
		      &err))
		assert(json_unpack(record, "{sI sI}", "uid", &uid, "gid", &gid) == 0 &&
		       (uint64_t)uid < NS_RANGE && (uint64_t)gid < NS_RANGE);
	rewind_table(users);
	rewind_table(groups);
	check_user(wanted, users, groups, UINT32_MAX - 1);
	check_user(wanted, NULL, NULL, NS_RANGE - 1);
}

/* Wherever the symlinks point, only the image's own file is read. */
static void follow_symlinks(int dir, char *parts)
{
	assert(mkdirat(dir, "0", 0700) == 0 && mkdirat(dir, "1", 0700) == 0 &&
	       mkdirat(dir, "1/etc", 0700) == 0);
	put_file(dir, "f", "outside");
	put_file(dir, "0/f", "inside");
	symlinkat(next_part(&parts), dir, "1/etc/passwd");
	symlinkat(next_part(&parts), dir, "1/a");
	symlinkat(next_part(&parts), dir, "0/b");

	auto_fd lower = openat(dir, "0", O_RDONLY | O_CLOEXEC);
	auto_fd upper = openat(dir, "1", O_RDONLY | O_CLOEXEC);
	auto_file file = source_open_table((int[]){ lower, upper }, 2, "etc/passwd");
	char text[16];

	assert(!file || (fgets(text, sizeof(text), file) && !strcmp(text, "inside")));
}

static void read_entry(char *parts)
{
	static struct work work;
	struct archive_entry *entry = archive_entry_new();
	struct sbx_error err = { 0 };

	archive_entry_copy_pathname(entry, next_part(&parts));
	archive_entry_copy_hardlink(entry, *parts ? parts : NULL);
	succeeded(write_entry(&work, NULL, NULL, entry, &err), &err);
	for_each_string(path, &work.whiteouts)
		succeeded(write_whiteout(path, &err), &err);
	buffer_free(&work.whiteouts);
	archive_entry_free(entry);
}

/* Much of a record is the image's own words, such as the directory to start in. */
static void read_record(int dir, char *parts)
{
	auto_policy policy = { 0 };
	static const struct registry_entry entry = { .record.id = { "a" }, .store = { "/store" } };
	struct plan plan = { .policy = &policy, .entry = &entry, .cwd = "/" };
	struct sbx_error err = { 0 };

	put_file(dir, "record", next_part(&parts));
	policy_add(&policy, KEY_IMAGE_USER, parts, &err);

	json_auto_t *image = store_read(dir, "record", &err);

	plan.image = image;
	if (succeeded(plan.image ? image_plan_account(&plan, &err) : -1, &err)) {
		image_add_root(&(struct view){ &plan, &plan.arena });
		check_dir(plan.cwd);
		add_image_variables(&plan);
		for_each_string(variable, &plan.env)
			assert(*variable && strchr(variable + 1, '='));
	}
	plan_free(&plan);
}

static void read_name(const char *name)
{
	struct sbx_error err = { 0 };
	char file[NAME_MAX + 1];
	json_auto_t *encoded = store_encode(name);
	auto_free char *decoded = store_decode(encoded);
	const struct changes changes = { .withheld = buffer_of("a b/c", sizeof("a b/c")) };

	if (succeeded(store_name_image(name, file, &err), &err))
		assert(*file != '.' && !strchr(file, '/') && strchr(file, ':'));
	assert(!strcmp(decoded, name));
	assert(changes_withhold(&changes, name, S_IFREG) || !text_after(name, "a b/c/"));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (!size)
		return 0;

	CLEANUP(arena_free) struct arena arena = { 0 };
	auto_free char *parts = strndup((const char *)data + 1, size - 1);
	auto_fd top = open(private_dir, O_RDONLY | O_CLOEXEC);
	auto_fd dir = strchr("ODLR", *data) && mkdirat(top, "a", 0700) == 0
			      ? openat(top, "a", O_RDONLY | O_CLOEXEC)
			      : -1;

	if (*data == 'O' || *data == 'D')
		read_manifests(dir, *data == 'O' ? "index.json" : "manifest.json", parts, &arena);
	else if (*data == 'U')
		read_user(parts);
	else if (*data == 'L')
		follow_symlinks(dir, parts);
	else if (*data == 'E')
		read_entry(parts);
	else if (*data == 'R')
		read_record(dir, parts);
	else
		read_name(parts);
	assert(tree_remove(top, "a") == 0);
	return 0;
}
