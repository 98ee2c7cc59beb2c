/*
 * `apply`. Each step is atomic, and the upper layer is not touched until all of them are on the
 * disk. What has been applied no longer differs, so running it again simply does the rest.
 */
#include "store/changes/apply.h"

#include <libgen.h>

#include "base/fd.h"
#include "base/json.h"
#include "base/path.h"
#include "base/tree.h"
#include "ns/ns.h"

/* A path names itself and what is beneath it. A protected one counts only if it is itself named. */
static int choose_named(struct changes *changes, const char *given, struct sbx_error *err)
{
	char *whole = *given == '/'
			      ? arena_printf(&changes->arena, "%s", given)
			      : arena_printf(&changes->arena, "%s/%s", changes->workspace, given);
	bool found = false, names_withheld = false;

	path_clean(whole);

	const char *path = path_below(whole, changes->workspace);

	path = path && *path ? path + 1 : path;
	for (size_t i = 0; path && i < changes->count; i++)
		names_withheld |= changes->all[i].withheld && !strcmp(changes->all[i].path, path);
	names_withheld =
		names_withheld ||
		(path && *path &&
		 changes_withhold(changes, &(struct change){ path, .after.st_mode = S_IFDIR }));
	for (struct change *change = changes->all; path && change < changes->all + changes->count;
	     change++)
		if (!*path || path_below(change->path, path)) {
			change->chosen |= !change->withheld || names_withheld;
			found = true;
		}
	return found ? 0
		     : fail(err, ENOENT, "%s has no changes; paths start at the workspace", given);
}

/* A path needs the directories above it, and a directory cannot go while something in it stays. */
static void choose_consistently(struct changes *changes)
{
	const char *needed = NULL, *staying = NULL;

	for (struct change *change = changes->all + changes->count; change-- > changes->all;) {
		if (needed && S_ISDIR(change->after.st_mode) && !S_ISDIR(change->before.st_mode) &&
		    path_below(needed, change->path))
			change->chosen = true;
		needed = change->chosen && change->after.st_mode ? change->path : needed;
	}
	for (struct change *change = changes->all; change < changes->all + changes->count;
	     change++) {
		if (staying && S_ISDIR(change->before.st_mode) && !S_ISDIR(change->after.st_mode) &&
		    path_below(staying, change->path))
			change->chosen = false;
		staying = !change->chosen && change->before.st_mode ? change->path : staying;
	}
}

static int choose(struct changes *changes, char **paths, struct sbx_error *err)
{
	for (size_t i = 0; !*paths && i < changes->count; i++)
		changes->all[i].chosen = !changes->all[i].withheld;
	for (; *paths; paths++)
		if (choose_named(changes, *paths, err) < 0)
			return -1;
	choose_consistently(changes);
	return 0;
}

/* What an overlay shows is undefined once its lower directory changes. */
static int check_alone(struct changes *changes, struct sbx_error *err)
{
	json_auto_t *records = store_list(err);
	const json_t *record;
	size_t index;

	json_array_foreach(records, index, record) {
		const char *other =
			store_decode(json_object_get(record, "workspace"), &changes->arena);
		const char *id = json_string_value(json_object_get(record, "id"));

		if (other && json_is_true(json_object_get(record, "live")) &&
		    strcmp(id, changes->id.text) != 0 &&
		    (path_below(other, changes->workspace) ||
		     path_below(changes->workspace, other)))
			return fail(err, EBUSY, "the sandbox %s still overlays %s; end it first",
				    id, other);
	}
	return records ? 0 : -1;
}

static int link_temp(const struct changes *changes, const struct change *change, int dir)
{
	const struct change *first = changes->all;

	/* Its other name may differ too, and not be among those applied. */
	while (first < change && strcmp(first->path, change->same_as) != 0)
		first++;

	auto_free char *parent = first < change && !first->chosen ? NULL : strdup(change->same_as);
	const char *slash = strrchr(change->same_as, '/');
	auto_fd from =
		parent ? path_open_direct(changes->host, dirname(parent), O_PATH | O_DIRECTORY)
		       : -1;

	return from < 0 ? -1
			: linkat(from, slash ? slash + 1 : change->same_as, dir, changes->temp, 0);
}

static int write_temp(const struct changes *changes, const struct change *change, int dir,
		      struct sbx_error *err)
{
	const struct stat *after = &change->after;

	unlinkat(dir, changes->temp, 0);
	if (change->same_as && link_temp(changes, change, dir) == 0)
		return 0;
	if (S_ISLNK(after->st_mode)) {
		auto_free char *text =
			changes_read(changes->upper, change->path, after, 0, &(size_t){ 0 }, err);

		return text ? symlinkat(text, dir, changes->temp) : -1;
	}
	if (S_ISFIFO(after->st_mode))
		return mkfifoat(dir, changes->temp, after->st_mode & 0777);

	auto_fd from = path_open_direct(changes->upper, change->path, O_RDONLY | O_NONBLOCK);
	auto_fd to = from < 0 ? -1
			      : openat(dir, changes->temp, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
				       0600);

	if (to < 0 || tree_copy_contents(from, to, after) < 0 ||
	    fchmod(to, after->st_mode & 01777) < 0)
		return -1;
	return futimens(to, (struct timespec[]){ after->st_atim, after->st_mtim });
}

/* What root applies belongs to whoever had that path, or the workspace. */
static int hand_over(const struct application *application, const struct change *change, int dir,
		     const char *name)
{
	const struct stat *owner = change->before.st_mode ? &change->before : &application->owner;

	if (fchownat(dir, name, owner->st_uid, owner->st_gid, AT_SYMLINK_NOFOLLOW) == 0)
		return 0;
	return errno == EINVAL || errno == EPERM ? 0 : -1;
}

static int make_change(struct application *application, const struct change *change,
		       struct sbx_error *err)
{
	struct changes *changes = &application->changes;
	auto_fd dir = path_open_direct(changes->host, parent_of(changes, change->path),
				       O_PATH | O_DIRECTORY);
	const char *slash = strrchr(change->path, '/'), *name = slash ? slash + 1 : change->path;
	bool was_dir = S_ISDIR(change->before.st_mode), is_dir = S_ISDIR(change->after.st_mode);

	if (dir < 0)
		return -1;
	if (change->before.st_mode && (!change->after.st_mode || was_dir != is_dir) &&
	    unlinkat(dir, name, was_dir ? AT_REMOVEDIR : 0) < 0)
		return -1;
	if (is_dir && !was_dir)
		return mkdirat(dir, name, S_IRWXU) < 0 ? -1
						       : hand_over(application, change, dir, name);
	if (!change->after.st_mode || is_dir)
		return 0;
	if (write_temp(changes, change, dir, err) < 0 ||
	    hand_over(application, change, dir, changes->temp) < 0)
		return -1;
	return renameat(dir, changes->temp, dir, name);
}

static int make_changes(struct application *application, struct sbx_error *err)
{
	struct changes *changes = &application->changes;

	umask(0);
	for (const struct change *change = changes->all; change < changes->all + changes->count;
	     change++)
		if (change->chosen && make_change(application, change, err) < 0) {
			error_set_errno(err, "apply %s", change->path);
			return fail_advise(err, "nothing is lost: mend that, and apply again");
		}
	for (const struct change *change = changes->all + changes->count;
	     change-- > changes->all;) {
		if (!change->chosen || !S_ISDIR(change->after.st_mode))
			continue;

		auto_fd dir = path_open_direct(changes->host, change->path, O_RDONLY | O_DIRECTORY);

		if (dir < 0 || fchmod(dir, change->after.st_mode & 07777) < 0)
			return fail_errno(err, "set the mode of %s", change->path);
	}
	return syncfs(changes->host) < 0 ? fail_errno(err, "write the workspace to the disk") : 0;
}

/* So that the host can go on editing what has been applied, while the rest waits. */
static void forget_applied(struct changes *changes)
{
	for (const struct change *change = changes->all; change < changes->all + changes->count;
	     change++)
		if (change->chosen && !change->in_replaced && !S_ISDIR(change->after.st_mode))
			unlinkat(changes->upper, change->path, 0);
}

static int report(struct application *application, size_t *left, struct sbx_error *err)
{
	const struct changes *changes = &application->changes;
	json_auto_t *lists = json_pack("{s[] s[]}", "applied", "left");

	for (const struct change *change = changes->all; change < changes->all + changes->count;
	     change++) {
		*left += !change->chosen;
		if (application->json)
			json_array_append_new(
				json_object_get(lists, change->chosen ? "applied" : "left"),
				json_of_text(change->path));
		else if (!change->chosen && change->withheld) {
			printf("left out, as it is protected; name it to apply it: ");
			print_safely(change->path, 0);
			putchar('\n');
		}
	}
	if (application->json)
		print_json(application->call, lists, true);
	else
		printf("applied %zu; %zu left%s%s\n", changes->count - *left, *left,
		       *left ? " in " : "", *left ? changes->id.text : "");
	return output_flush(err);
}

static int apply(void *context, struct sbx_error *err)
{
	struct application *application = context;
	struct changes *changes = &application->changes;
	size_t left = 0;

	if (changes_find(changes, err) < 0 ||
	    choose(changes, application->call->operands + 1, err) < 0)
		return -1;
	if (fstat(changes->host, &application->owner) < 0)
		return fail_errno(err, "look at the workspace");
	if (conflicts_check(application, err) < 0 ||
	    conflicts_note_beginning(application, err) < 0 || make_changes(application, err) < 0 ||
	    conflicts_note_end(application, err) < 0 || report(application, &left, err) < 0)
		return -1;
	if (!left)
		return store_release(changes->store, changes->id.text, &changes->dir, err);
	forget_applied(changes);
	return 0;
}

static int prepare(struct application *application, struct sbx_error *err)
{
	struct changes *changes = &application->changes;

	if (changes_open(changes, application->call->operands[0], err) < 0 ||
	    check_alone(changes, err) < 0 || changes_seize(changes, err) < 0)
		return -1;
	/* Read again under the lock. A sandbox that changed nothing took its directory with it. */
	json_decref(changes->record);
	changes->record = store_read(changes->dir, STORE_RECORD, err);
	if (!changes->record)
		return err->code == ENOENT ? report(application, &(size_t){ 0 }, err) : -1;
	if (!json_object_get(changes->record, "touched"))
		json_object_set_new(changes->record, "touched", json_object());
	application->touched = json_object_get(changes->record, "touched");
	return ns_run_as_owner(apply, application, err);
}

int store_apply(struct call *call)
{
	struct application application = { call };

	if (call_parse(call, (struct usage){ .options = OPTIONS(JSON_OPTION(&application.json)) }) <
	    0)
		return -1;

	int status = prepare(&application, &call->err);

	changes_close(&application.changes);
	return status;
}
