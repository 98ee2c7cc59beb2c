/*
 * `apply`. Each step is atomic, and the upper layer is not touched until all of them are on the
 * disk. What has been applied no longer differs, so running it again simply does the rest.
 */
#include "store/changes/conflicts.h"

#include <libgen.h>

#include "base/fd.h"
#include "base/path.h"
#include "base/tree.h"
#include "ns/ns.h"

struct application {
	struct changes *changes;
	char **paths;
	changes_reporter *report;
	void *context;
	struct stat owner; /* of the workspace */
};

/* A path names itself and what is beneath it. A protected one counts only if it is itself named. */
static int choose_named(struct changes *changes, const char *given, struct sbx_error *err)
{
	char *whole = *given == '/'
			      ? arena_strdup(&changes->arena, given)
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
	for_each_change(change, changes)
		if (path && (!*path || path_below(change->path, path))) {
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
	for_each_change(change, changes) {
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
static int check_alone(const struct changes *changes, struct sbx_error *err)
{
	auto_records records = { 0 };

	if (registry_list_stored(&records, err) < 0)
		return -1;
	for_each_item(struct record, other, &records)
		if (other->cow && other->in_use &&
		    strcmp(other->id.text, changes->ref.id.text) != 0 &&
		    (path_below(other->workspace, changes->workspace) ||
		     path_below(changes->workspace, other->workspace)))
			return fail(err, EBUSY, "the sandbox %s still overlays %s; end it first",
				    other->id.text, other->workspace);
	return 0;
}

static int link_temp(const struct changes *changes, const struct change *change, int dir)
{
	const struct change *first = changes->all;

	/* Its other name may differ too, and not be among those applied. */
	while (first < change && strcmp(first->path, change->same_as) != 0)
		first++;

	auto_free char *parent = first < change && !first->chosen ? NULL : strdup(change->same_as);

	auto_fd from =
		parent ? path_open_direct(changes->host, dirname(parent), O_PATH | O_DIRECTORY)
		       : -1;

	return from < 0 ? -1 : linkat(from, path_name(change->same_as), dir, changes->temp, 0);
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
	auto_fd to = from < 0 ? -1 : fd_create(dir, changes->temp, 0600);

	if (to < 0 || fd_copy(from, to, (uint64_t)after->st_size) < 0 ||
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
	struct changes *changes = application->changes;
	auto_fd dir = path_open_direct(changes->host, changes_parent_of(changes, change->path),
				       O_PATH | O_DIRECTORY);
	const char *name = path_name(change->path);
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
	struct changes *changes = application->changes;

	umask(0);
	for_each_change(change, changes)
		if (change->chosen && make_change(application, change, err) < 0)
			return fail_errno_advise(err, "nothing is lost: mend that, and apply again",
						 "apply %s", change->path);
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
static int forget_applied(struct changes *changes)
{
	for_each_change(change, changes)
		if (change->chosen && !change->in_replaced && !S_ISDIR(change->after.st_mode))
			unlinkat(changes->upper, change->path, 0);
	return 0;
}

static int apply(void *context, struct sbx_error *err)
{
	struct application *application = context;
	struct changes *changes = application->changes;

	if (changes_find(changes, err) < 0 || choose(changes, application->paths, err) < 0)
		return -1;
	if (fstat(changes->host, &application->owner) < 0)
		return fail_errno(err, "look at the workspace");
	if (conflicts_check(changes, &application->owner, err) < 0 ||
	    conflicts_note_beginning(changes, err) < 0 || make_changes(application, err) < 0 ||
	    conflicts_note_end(changes, err) < 0 ||
	    application->report(changes, application->context, err) < 0)
		return -1;
	for_each_change(change, changes)
		if (!change->chosen)
			return forget_applied(changes);
	return registry_remove(&changes->entry, err);
}

int changes_apply(struct changes *changes, char **paths, changes_reporter *report, void *context,
		  struct sbx_error *err)
{
	struct record *record = &changes->entry.record;

	if (check_alone(changes, err) < 0 ||
	    registry_seize(&changes->entry, &changes->ref, err) < 0)
		return -1;
	/* A sandbox that changed nothing has removed its directory as it ended. */
	if (!record->cow)
		return report(changes, context, err);
	if (!record->touched)
		record->touched = json_object();
	return ns_run_as_owner(apply, &(struct application){ changes, paths, report, context },
			       err);
}
