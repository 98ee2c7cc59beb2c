/* Makes what a sandbox needs in its directory in the store, and fills in its record. */
#include "runtime/supervisor/storage.h"

#include <mntent.h>
#include <sys/fsuid.h>
#include <sys/wait.h>
#include <time.h>

#include "base/fd.h"
#include "store/changes/bases.h"
#include "store/changes/start.h"

enum {
	MAX_LISTED = 128,
	MAX_HELD = 128,
	QUICK_SEARCH_US = 10000,
	FIRST_SEARCH_MS = 5,
	SEARCH_MS = 20
};

/* Under identity.user nothing is idmapped, so what that user is to write must be theirs. */
static int make_dir(const struct sandbox *sandbox, const char *path, mode_t mode,
		    struct sbx_error *err)
{
	const struct plan *plan = &sandbox->plan;
	int status = mkdirat(sandbox->entry.dir, path, mode);

	if (status < 0 && errno == EEXIST)
		return 0;
	if (status < 0 || fchmodat(sandbox->entry.dir, path, mode, 0) < 0 ||
	    (plan->ns.privileged && !plan->maps_owners &&
	     fchownat(sandbox->entry.dir, path, plan->ns.host_uid, plan->ns.host_gid, 0) < 0))
		return fail_errno(err, "make %s", registry_path(plan->entry, path).path);
	return 0;
}

/*
 * Files are stamped by a clock that lags by up to a tick, so an edit just after `now` could look
 * older. Since Linux 6.13, a change to a file whose times were just read brings that clock up to
 * date for all files. Before, there is only waiting for the tick.
 */
static void await_file_clock(int dir, struct timespec now)
{
	struct timespec coarse;
	struct stat status;

	for (int turn = 0;
	     fstat(dir, &status) == 0 && NANOSECONDS(status.st_ctim) < NANOSECONDS(now) &&
	     clock_gettime(CLOCK_REALTIME_COARSE, &coarse) == 0 &&
	     NANOSECONDS(coarse) < NANOSECONDS(now) && turn < 500;
	     turn++) {
		if (turn > 1)
			usleep(100);
		futimens(dir, NULL);
	}
}

/* The inodes of the top directories, so that `apply` can tell if the host replaces one. */
static json_t *list_dirs(DIR *workspace)
{
	json_t *inodes = json_object();
	int looked = 0;

	for (struct dirent *entry; looked++ < MAX_LISTED && (entry = dir_next(workspace));) {
		json_auto_t *name = entry->d_type == DT_DIR ? store_encode(entry->d_name) : NULL;

		if (name)
			json_object_set_new(inodes, json_string_value(name),
					    json_integer((json_int_t)entry->d_ino));
	}
	return inodes;
}

static int note_repositories(struct sandbox *sandbox, int workspace, struct sbx_error *err)
{
	struct plan *plan = &sandbox->plan;
	auto_buffer gitdirs = { 0 };

	path_list_within(&plan->git_units, plan->workspace, &gitdirs);
	for_each_string(gitdir, &gitdirs) {
		const char *path = arena_printf(&plan->arena, "/%s/index", gitdir);
		struct held_index index = { path, path_open_direct(workspace, path + 1,
								   O_RDONLY | O_NONBLOCK) };

		if (index.fd >= 0 && sandbox->storage.indexes.size < MAX_HELD * sizeof(index))
			buffer_push(&sandbox->storage.indexes, index);
		else
			fd_close(&index.fd);
	}
	if (gitdirs.size && start_note_refs(&sandbox->entry, &gitdirs) < 0)
		return fail_errno(err, "note the refs in %s", plan->workspace);
	if (plan->gitdir)
		sandbox->storage.index = open(arena_printf(&plan->arena, "%s/index", plan->gitdir),
					      O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	return timer_set(&sandbox->storage.clock, plan->purpose.persistent ? 1 : FIRST_SEARCH_MS) <
			       0
		       ? fail_errno(err, "set a clock")
		       : 0;
}

/* Notes the workspace as it is now, so that `apply` can tell what the host changes from here on. */
static int note_workspace(struct sandbox *sandbox, struct sbx_error *err)
{
	struct record *record = &sandbox->entry.record;
	auto_dir top = dir_open(AT_FDCWD, record->workspace);
	struct stat workspace;
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	if (!top || fstat(dirfd(top), &workspace) < 0)
		return fail_errno(err, "open %s", record->workspace);
	await_file_clock(sandbox->entry.dir, now);
	record->began_ns = NANOSECONDS(now);
	record->inode = (json_int_t)workspace.st_ino;
	record->dirs = list_dirs(top);
	return note_repositories(sandbox, dirfd(top), err);
}

/* For a later fork. Leaves out secret keys, and published ports, which cannot be shared. */
static void pack_policy(const struct plan *plan, struct buffer *packed)
{
	struct sbx_policy kept = *plan->policy;

	for_each_key(key)
		if (policy_keys[key].secret || key == KEY_PUBLISH)
			kept.settings[key] = (struct setting){ 0 };
	policy_pack(&kept, packed);
	strings_add_all(packed, WORDS(policy_keys[KEY_WORKSPACE_PATH].name, plan->workspace));
}

/* An overlay would reveal what a mount hides. The kernel refuses that for all but root. */
int storage_refuse_mounts(const struct plan *plan, struct sbx_error *err)
{
	if (!plan->cow || !plan->ns.privileged)
		return 0;

	const char *workspace = plan->workspace;
	auto_file table = setmntent("/proc/self/mounts", "re");

	if (!table)
		return fail_errno(err, "list the mounts");
	for (const struct mntent *mount; (mount = getmntent(table));)
		if (path_below(mount->mnt_dir, workspace) && strcmp(mount->mnt_dir, workspace) != 0)
			return fail(err, EXDEV,
				    "there must be no mount beneath a cow workspace, and %s is one",
				    mount->mnt_dir);
	return 0;
}

/* A config that has credentials starts in the upper layer without them, where it can be changed. */
static int write_mask(const struct sandbox *sandbox, const struct mask *mask, struct sbx_error *err)
{
	const struct plan *plan = &sandbox->plan;
	struct layer changes = { sandbox->entry.dir, STORE_CHANGES, plan->workspace };
	const struct stat file = { .st_mode = S_IFREG | 0644 };
	bool for_user = plan->ns.privileged && !plan->maps_owners;

	if (for_user) {
		setfsgid(plan->ns.host_gid);
		setfsuid(plan->ns.host_uid);
	}
	auto_fd dir = layer_open_parent(changes, mask->path);
	bool is_there = dir < 0 ? errno == ENOTDIR
				: faccessat(dir, path_name(mask->path), F_OK,
					    AT_SYMLINK_NOFOLLOW | AT_EACCESS) == 0;
	int status =
		is_there ? 0 : layer_put(changes, mask->path, &file, buffer_of_text(mask->text));

	setfsuid(geteuid());
	setfsgid(getegid());
	changes.name = STORE_BASES;
	if (status < 0 ||
	    (!is_there && layer_put(changes, mask->path, &file, buffer_of_text(mask->text)) < 0))
		return fail_errno(err, "hide the credentials in %s%s", plan->workspace, mask->path);
	return 0;
}

int storage_create(struct sandbox *sandbox, struct sbx_error *err)
{
	struct plan *plan = &sandbox->plan;

	if (!plan->cow && !plan->image && !plan->packages && !plan->layer_count)
		return 0;
	if (registry_create_dir(&sandbox->entry, err) < 0)
		return -1;
	if (plan->packages && (make_dir(sandbox, STORE_PACKAGES, 0755, err) < 0 ||
			       make_dir(sandbox, STORE_PACKAGES "/python", 0755, err) < 0 ||
			       make_dir(sandbox, STORE_PACKAGES "/node", 0755, err) < 0))
		return -1;
	if (plan->image && (make_dir(sandbox, STORE_ROOT, 0755, err) < 0 ||
			    make_dir(sandbox, STORE_ROOT ".work", 0700, err) < 0))
		return -1;
	if (plan->cow && plan->ns.privileged && !plan->maps_owners &&
	    fchmod(sandbox->entry.dir, 0711) < 0)
		return fail_errno(err, "open %s to its user",
				  registry_path(plan->entry, NULL).path);
	if (plan->cow && (make_dir(sandbox, STORE_CHANGES, plan->workspace_mode & 0777, err) < 0 ||
			  make_dir(sandbox, STORE_CHANGES ".work", 0700, err) < 0))
		return -1;
	for_each_of(mask, plan->masks, plan->mask_count)
		if (write_mask(sandbox, mask, err) < 0)
			return -1;
	return 0;
}

int storage_record(struct sandbox *sandbox, struct sbx_error *err)
{
	const struct plan *plan = &sandbox->plan;
	struct registry_entry *entry = &sandbox->entry;
	auto_buffer policy = { 0 };

	if (entry->dir < 0)
		return 0;
	if (storage_refuse_mounts(plan, err) < 0 ||
	    (plan->cow && !*entry->parent.text && note_workspace(sandbox, err) < 0))
		return -1;
	if (!entry->record.reviewed &&
	    !(entry->record.withheld =
		      plan->cow ? store_encode_below(&plan->withheld, plan->workspace)
				: json_array()))
		return fail_memory(err);
	if (plan->cow)
		pack_policy(plan, &policy);

	int status = registry_save(entry, plan->cow ? &policy : NULL, false, err);

	fd_close(&sandbox->layers_lock);
	registry_sweep(&entry->store);
	return status;
}

bool storage_has_changes(const struct sandbox *sandbox)
{
	return sandbox->entry.record.cow && sandbox->entry.dir >= 0 &&
	       registry_has_changes(sandbox->entry.dir);
}

static int note_files(void *context, UNUSED struct sbx_error *err)
{
	const struct sandbox *sandbox = context;
	const char *above = sandbox->plan.enclosing;
	char prefix[PATH_MAX + 1];

	/* It must not keep the sandbox's channels and locks once the supervisor has gone. */
	fd_close_others((int[]){ sandbox->entry.dir, sandbox->storage.index }, 2);
	print_into(prefix, "%s/", above ? path_below(sandbox->plan.workspace, above) : "");
	start_note_files(&sandbox->entry, sandbox->storage.index, prefix + 1);
	return 0;
}

static void stop_noting_files(struct storage *storage, bool if_done)
{
	siginfo_t ended = { 0 };

	if (storage->scanner.pid <= 0 ||
	    (if_done &&
	     (waitid(P_PID, (id_t)storage->scanner.pid, &ended, WEXITED | WNOHANG | WNOWAIT) < 0 ||
	      !ended.si_pid)))
		return;
	kill(storage->scanner.pid, SIGKILL);
	helper_finish(&storage->scanner, NO_ERROR);
	storage->scanner.pid = 0;
}

static void capture_bases(struct sandbox *sandbox)
{
	uint64_t began_us = clock_now_us();

	bases_capture(&sandbox->entry, &sandbox->storage.indexes);
	sandbox->storage.rested_us = clock_now_us() + 19 * (clock_now_us() - began_us);
}

/* The search goes on for as long as the sandbox may write, and gets a twentieth of the time. */
static void search_again(struct watch *clock)
{
	struct sandbox *sandbox = CONTAINER_OF(clock, struct sandbox, storage.clock);
	struct storage *storage = &sandbox->storage;
	uint64_t began_us = clock_now_us();

	if (storage->index >= 0)
		helper_start(&storage->scanner, 0, note_files, sandbox, NO_ERROR);
	fd_close(&storage->index);
	stop_noting_files(storage, true);
	capture_bases(sandbox);
	if (!sandbox->running_count)
		sandbox->guard.ask_if_idle(&sandbox->guard);
	storage->is_due = sandbox->guard.active || storage->scanner.pid > 0;
	timer_set(clock, storage->is_due ? SEARCH_MS + (storage->rested_us - began_us) / 1000 : 0);
}

void storage_prepare(struct sandbox *sandbox)
{
	sandbox->storage =
		(struct storage){ -1, .clock = watch_of(sandbox->loop, -1, search_again) };
}

static void finish_changes(struct sandbox *sandbox)
{
	struct layer changes = { sandbox->entry.dir, STORE_CHANGES };

	for_each_of(mask, sandbox->plan.masks, sandbox->plan.mask_count) {
		const char *path =
			arena_printf(&sandbox->plan.arena, STORE_CHANGES "%s", mask->path);
		auto_buffer text = file_load(changes.dir, path, strlen(mask->text));

		if (text.data && !strcmp(text.data, mask->text))
			layer_remove(changes, mask->path);
	}
	stop_noting_files(&sandbox->storage, false);
	capture_bases(sandbox);
}

void storage_note_activity(struct sandbox *sandbox)
{
	struct storage *storage = &sandbox->storage;

	if (sandbox->plan.cow && !storage->is_due && storage->index < 0)
		storage->is_due = timer_set(&storage->clock, SEARCH_MS) == 0;
}

void storage_note_changes(struct sandbox *sandbox)
{
	struct storage *storage = &sandbox->storage;
	uint64_t now_us = clock_now_us();

	if (!sandbox->plan.cow || sandbox->entry.dir < 0)
		return;
	if (!sandbox->plan.purpose.persistent)
		finish_changes(sandbox);
	else if (now_us + QUICK_SEARCH_US >= storage->rested_us)
		capture_bases(sandbox);
	else
		storage_note_activity(sandbox);
}

void storage_close(struct sandbox *sandbox)
{
	if (sandbox->plan.cow && sandbox->entry.dir >= 0 && sandbox->plan.purpose.persistent)
		finish_changes(sandbox);
	watch_close(&sandbox->storage.clock);
	stop_noting_files(&sandbox->storage, false);
	for_each_item(struct held_index, index, &sandbox->storage.indexes)
		close(index->fd);
	buffer_free(&sandbox->storage.indexes);
	fd_close(&sandbox->storage.index);
}
