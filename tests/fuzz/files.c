/*
 * The readers of small files, and the helpers for text and paths. The first byte picks one. Each is
 * compiled in here with a placeholder for file_read, by which every file holds the rest of the
 * input.
 */
#include <elf.h>
#include <termios.h>

#include "base/fd.h"
#include "base/json.h"
#include "git/layout.h"
#include "tests/fuzz/directory.h"

static const char *input;
static size_t input_size;

/* NOLINTBEGIN(bugprone-suspicious-include) */
#define file_read(dir, path, max) ((void)(dir), (void)(path), strdup(input))
#include "cgroups/probe.c"
#include "netfilter/link.c"
#include "ns/ranges.c"
#include "runtime/packages/indexes.c"
#include "runtime/plan/account.c"
#define cgroup_remove_stale(path) assert(path)
#include "store/rundir.c"
#define tcgetattr(fd, modes) (*(modes) = (struct termios){ .c_lflag = ISIG, .c_cc[VSUSP] = 'z' }, 0)
#define tcgetsid(fd) ((void)(fd), 1)
#define tcgetpgrp(fd) 1
#include "tools/common/terminal.c"
#define geteuid() 0 /* only root reads its map */
#include "ns/ns.c"
/* NOLINTEND(bugprone-suspicious-include) */

/* A copy of a loader names "/" as its own, unless it named one already. */
static void read_elf(UNUSED struct view *view)
{
	auto_fd dir = open(private_dir, O_PATH | O_CLOEXEC);
	char original[64], copy[64], loader[PATH_MAX] = "";

	snprintf(original, sizeof(original), "%s/original", private_dir);
	snprintf(copy, sizeof(copy), "%s/copy", private_dir);

	auto_fd saved = open(original, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);

	assert(fd_write_all(saved, input, input_size) == 0);
	assert(loader_of(original, loader) < 0 || !*loader || *loader == '/');
	if (loader_copy(original, dir, "copy") == 0 &&
	    !memmem(input, input_size, &(uint32_t){ PT_INTERP }, 4) &&
	    ((const Elf64_Ehdr *)input)->e_phoff >= sizeof(Elf64_Ehdr))
		assert(loader_of(copy, loader) == 0 && !strcmp(loader, "/"));
	unlink(copy);
}

/* The first line is also identity.user. No table makes that root, or puts it in root's group. */
static void read_accounts(struct view *view)
{
	struct plan *plan = view->plan;
	const char *wanted = arena_copy(view->arena, input, strcspn(input, "\n"));
	struct sbx_error err = { 0 };

	plan->ns.privileged = true;
	plan->home = "/home/a";
	if (!succeeded(choose_user(plan, wanted, &err), &err))
		return;
	assert(plan->ns.host_uid && plan->ns.host_gid);
	for (size_t i = 0; i < plan->ns.group_count; i++)
		assert(plan->ns.groups[i]);
	/* A user with no entry has no home, and choose_home would give it this one. */
	plan->home = plan->home ? plan->home : FALLBACK_HOME;
	name_user(plan);
	assert(*plan->user && !strpbrk(plan->user, ":\n") && strcmp(plan->user, "root") != 0);
}

static void read_kernel_files(struct view *view)
{
	auto_free char *lines = strdup(input);
	const char *v1 = own_cgroup(lines, "memory", view->arena);
	const char *v2 = own_cgroup(lines, NULL, view->arena);
	struct sbx_error err;

	assert(!v1 || (strstr(input, "memory") && !strchr(v1, '\n')));
	assert(!v2 || (strstr(input, "::") && !strchr(v2, '\n')));
	assert(ns_probe(&view->plan->ns, &err) == 0 && view->plan->ns.uid);
	assert(!link_count_unrouted("snmp") || strstr(input, "OutNoRoutes"));
	assert(!text_field(input, "oom_kill") || strstr(input, "oom_kill "));
	assert(!find_range("/etc/subuid", "a") || strchr(input, ':') != strrchr(input, ':'));
	assert(!means_suspend(&(struct terminal){ 0 }, "z", 1) || strstr(input, "\nSigIgn:"));
}

/* An index opens the way to named hosts, never to a pattern. */
static void read_installer_settings(UNUSED struct view *view)
{
	auto_policy policy = { 0 };
	struct sbx_error err = { 0 };

	succeeded(allow_index(input, &policy, &err), &err);
	for_each_string(rule, policy_list(&policy, KEY_ALLOW))
		assert(!strpbrk(rule, "*/"));
}

static void read_git_pointer(UNUSED struct view *view)
{
	char file[64], path[PATH_MAX];

	snprintf(file, sizeof(file), "%s/pointer", private_dir);

	auto_fd saved = open(file, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);

	assert(fd_write_all(saved, input, input_size) == 0);
	assert(!gitdir_read_pointer(file, "gitdir: ", path) ||
	       (*path == '/' && !strpbrk(path, "\r\n")));
	unlink(file);
}

static void check_path(struct view *view)
{
	char *path = arena_printf(view->arena, "/%s", input);

	path_clean(path);

	char *again = arena_printf(view->arena, "%s", path);
	const char *closed = arena_printf(view->arena, "%s/", path), *rest = path_below(path, "/a");

	path_clean(again);
	assert(*path == '/' && !strcmp(path, again) && !*path_below(path, path));
	assert(!path[1] || (!strstr(closed, "//") && !strstr(closed, "/./")));
	assert(!strstr(closed, "/../") && !rest == !text_after(closed, "/a/"));
}

/* The lines are a path in the private directory, and what two symlinks there say. Nothing is read.
 */
static void follow_symlinks(struct view *view)
{
	char *rest = arena_printf(view->arena, "%s\n\n", input);
	const char *path = arena_printf(view->arena, "%s/%s", private_dir, strsep(&rest, "\n"));
	auto_fd dir = open(private_dir, O_PATH | O_CLOEXEC);
	auto_resolved resolved = { 0 };
	char real[PATH_MAX];

	symlinkat(strsep(&rest, "\n"), dir, "a");
	symlinkat(strsep(&rest, "\n"), dir, "b");
	if (path_resolve(path, &resolved) == 0) {
		assert(*resolved.path == '/' && !strstr(resolved.path, "/../"));
		/* libc is the judge, except of symlinks that depend on which descriptors are open.
		 */
		if (!strstr(input, "proc") && !strstr(input, "dev") && realpath(path, real))
			assert(!strcmp(real, resolved.path) && resolved.status.st_mode);
	}
	unlinkat(dir, "a", 0);
	unlinkat(dir, "b", 0);
}

static bool is_same_text(const char *one, const char *other)
{
	return one && other ? !strcmp(one, other) : one == other;
}

static bool is_same_json(const json_t *one, const json_t *other)
{
	return one == other || json_equal(one, other);
}

/* A path is decoded where it stands, and so differs from the file's. */
static void expect_path(json_t *expected, const char *name, const char *path)
{
	auto_free char *decoded = store_decode(json_object_get(expected, name));

	assert(is_same_text(path, decoded));
	if (decoded)
		json_object_set_new(expected, name, json_string_nocheck(decoded));
}

/* A record counts while it is locked. After that it is cleared away, whatever it holds. */
static void read_rundir(UNUSED struct view *view)
{
	auto_fd dir = open(private_dir, O_RDONLY | O_CLOEXEC);
	auto_fd lock = fd_create(dir, "a.json", 0600);
	json_auto_t *expected = json_loads(input, 0, NULL);
	auto_record record = { 0 };

	assert(fd_write_all(lock, input, input_size) == 0 && flock(lock, LOCK_EX) == 0);

	bool runs = rundir_read(dir, "a", &record);

	assert(runs == is_same_text(json_string_in(expected, "id"), "a"));
	if (runs) {
		expect_path(expected, "workspace", record.workspace);
		expect_path(expected, "runtime_dir", record.runtime_dir);
	}
	assert(runs ? json_equal(record.source, expected) : !record.source);
	fd_close(&lock);
	assert(!rundir_read(dir, "a", &record) && !has_entry(dir, "a", "json"));
	assert(unlinkat(dir, "a.gone", 0) == 0);
}

/* Writes one of a record's two copies as text, and reads it back. */
static struct record copy_record(const struct record *record, bool running)
{
	auto_free char *text = json_to_text(record_encode(record, running), JSON_COMPACT, NO_ERROR);

	assert(text);

	struct record copy = record_decode(json_loads(text, 0, NULL), record->id.text);

	assert(copy.source && copy.created_ns == record->created_ns);
	assert(is_same_text(copy.name, record->name) &&
	       is_same_text(copy.principal, record->principal));
	assert(is_same_text(copy.workspace, running || record->cow ? record->workspace : NULL));
	return copy;
}

/* Any JSON gives a record that can be shown, and whose fields each copy keeps. */
static void read_record(UNUSED struct view *view)
{
	auto_record record =
		record_decode(json_loads(input, JSON_DECODE_ANY, NULL), "0123456789ab");
	auto_record live = copy_record(&record, true), stored = copy_record(&record, false);
	auto_free char *shown = json_to_text(record_describe(&record), JSON_PRETTY, NO_ERROR);

	assert(shown && record_is_id(record.id.text) && record.state <= RECORD_KEPT);
	assert(live.state == record.state && is_same_text(live.runtime_dir, record.runtime_dir));
	assert(is_same_json(live.cgroups, record.cgroups));
	assert(!record.labels || json_equal(live.labels, record.labels));
	assert(record.state == RECORD_KEPT || live.pid == record.pid);
	assert(record.state != RECORD_EXITED || live.status == record.status);
	assert(stored.state == RECORD_KEPT && stored.cow == record.cow);
	assert(stored.began_ns == record.began_ns && stored.inode == record.inode);
	assert(is_same_json(stored.dirs, record.dirs) && is_same_json(stored.image, record.image));
	assert(is_same_json(stored.withheld, record.withheld) &&
	       is_same_json(stored.touched, record.touched));
}

/* jansson is the judge of UTF-8. */
static void check_text(struct view *view)
{
	size_t room = 4 * input_size + 1, little = input_size / 2 + 1;
	auto_free char *exact = fuzz_copy(input, input_size), *safe = malloc(room);
	auto_free char *cut = malloc(little), *decoded = malloc(input_size + 1);
	char *again = arena_alloc(view->arena, room);

	text_escape(safe, room, exact, input_size);
	text_escape(cut, little, exact, input_size);
	text_escape(again, room, safe, strlen(safe));
	assert(text_after(safe, cut) && !strcmp(safe, again) && !strpbrk(safe, "\033\n\r\177"));

	json_auto_t *escaped = json_string(safe), *bytes = json_of_bytes(exact, input_size);
	json_auto_t *output = json_of_output(&(struct buffer){ exact, input_size });

	assert(escaped && bytes && output);
	if (text_decode_percents(exact, input_size, decoded))
		assert(strchr(input, '%') || !strcmp(decoded, input));
	assert(!text_distance(input, input) &&
	       text_distance(input, "a") == text_distance("a", input));
}

static void check_numbers(UNUSED struct view *view)
{
	struct sbx_error err = { 0 };
	uint64_t value, again;

	if (succeeded(text_to_bytes(input, &value, &err), &err))
		assert(text_to_bytes(text_of_bytes(value).text, &again, &err) == 0 &&
		       again == value);
	if (succeeded(text_to_ms(input, &value, &err), &err))
		assert(text_to_ms(text_of_ms(value).text, &again, &err) == 0 && again == value);
	if (succeeded(text_to_thousandths(input, &value, &err), &err))
		assert(!value == !strpbrk(input, "123456789"));
	if (text_to_count(input, input_size, UINT64_MAX, &value))
		assert(value == strtoull(input, NULL, 10));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static void (*const readers[])(struct view *) = {
		read_elf,         read_accounts, read_kernel_files, read_installer_settings,
		read_git_pointer, check_path,    check_text,        check_numbers,
		follow_symlinks,  read_rundir,   read_record,
	};

	if (!size)
		return 0;

	auto_free char *text = calloc(size, 1);
	struct plan plan = { 0 };

	input_size = size - 1;
	input = memcpy(text, data + 1, input_size);
	readers[(uint8_t)(*data - '0') % COUNT(readers)](&(struct view){ &plan, &plan.arena });
	arena_free(&plan.arena);
	return 0;
}
