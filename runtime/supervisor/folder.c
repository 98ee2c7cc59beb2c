/* Makes a sandbox's directory in the store, and at the end removes it or keeps it for its changes.
 */
#include "runtime/supervisor/sandbox.h"

#include <mntent.h>
#include <sys/file.h>
#include <time.h>

#include "base/fd.h"
#include "base/json.h"
#include "base/path.h"
#include "base/tree.h"
#include "store/store.h"

enum {
	MAX_LISTED = 128
};

/* Under identity.user nothing is idmapped, so what that user is to write must be theirs. */
static int make_dir(const struct sandbox *sandbox, const char *path, mode_t mode,
		    struct sbx_error *err)
{
	const struct plan *plan = sandbox->plan;

	if (mkdirat(sandbox->dir, path, mode) < 0)
		return errno == EEXIST ? 0 : fail_errno(err, "make %s/%s", plan->dir, path);
	if (fchmodat(sandbox->dir, path, mode, 0) < 0 ||
	    (plan->ns.privileged && !plan->maps_owners &&
	     fchownat(sandbox->dir, path, plan->ns.host_uid, plan->ns.host_gid, 0) < 0))
		return fail_errno(err, "make %s/%s", plan->dir, path);
	return 0;
}

static int copy_parent(void *context, struct sbx_error *err)
{
	static const char *const trees[] = { STORE_CHANGES, STORE_ROOT, STORE_PACKAGES };
	const struct sandbox *sandbox = context;
	auto_fd all = store_open(sandbox->plan->store, "sandboxes");
	auto_fd parent =
		openat(all, sandbox->plan->purpose.parent, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	for (size_t i = 0; parent >= 0 && i < COUNT(trees); i++)
		if (faccessat(parent, trees[i], F_OK, 0) == 0 &&
		    tree_copy(parent, trees[i], sandbox->dir, trees[i]) < 0)
			return fail_errno(err, "copy the sandbox's %s", trees[i]);
	/* Had it ended meanwhile, part of it could have been taken away under us. */
	if (faccessat(parent, STORE_RECORD, F_OK, 0) < 0)
		return fail(err, ESRCH, "the sandbox %s ended while it was being forked",
			    sandbox->plan->purpose.parent);
	return 0;
}

/* Less what may be secret, and what two sandboxes cannot share. */
static int write_policy(const struct sandbox *sandbox, struct sbx_error *err)
{
	struct policy kept = *sandbox->plan->policy;
	auto_fd file =
		openat(sandbox->dir, STORE_POLICY, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
	auto_buffer packed = { 0 };

	kept.settings[KEY_ENV] = kept.settings[KEY_PROXY] = kept.settings[KEY_PUBLISH] =
		kept.settings[KEY_INSTALL_INDEXES] = (struct setting){ 0 };
	policy_pack(&kept, &packed);
	strings_add_all(&packed, (const char *[]){ policy_keys[KEY_WORKSPACE_PATH].name,
						   sandbox->plan->workspace, NULL });
	if (packed.failed || file < 0 || fd_write_all(file, packed.data, packed.size) < 0)
		return fail_errno(err, "write the sandbox's policy");
	return 0;
}

static bool is_before(struct timespec time, struct timespec other)
{
	return time.tv_sec != other.tv_sec ? time.tv_sec < other.tv_sec
					   : time.tv_nsec < other.tv_nsec;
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

	for (int turn = 0; fstat(dir, &status) == 0 && is_before(status.st_ctim, now) &&
			   clock_gettime(CLOCK_REALTIME_COARSE, &coarse) == 0 &&
			   is_before(coarse, now) && turn < 500;
	     turn++) {
		if (turn > 1)
			usleep(100);
		futimens(dir, NULL);
	}
}

/* The first few directories at the top, which `apply` can then tell from others moved into their
 * place.
 */
static json_t *list_dirs(DIR *workspace)
{
	json_t *inodes = json_object();
	int looked = 0;

	for (struct dirent *entry;
	     workspace && looked++ < MAX_LISTED && (entry = dir_next(workspace));) {
		json_auto_t *name = entry->d_type == DT_DIR ? store_encode(entry->d_name) : NULL;

		if (name)
			json_object_set_new(inodes, json_string_value(name),
					    json_integer((json_int_t)entry->d_ino));
	}
	return inodes;
}

static int write_record(struct sandbox *sandbox, struct sbx_error *err)
{
	const struct plan *plan = sandbox->plan;
	auto_dir top = plan->cow ? dir_open(AT_FDCWD, plan->workspace) : NULL;
	struct stat workspace = { 0 };
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	if (plan->cow && (!top || fstat(dirfd(top), &workspace) < 0))
		return fail_errno(err, "open %s", plan->workspace);
	if (plan->cow && !plan->parent)
		await_file_clock(sandbox->dir, now);

	json_t *withheld = json_array();

	for_each_string(path, &plan->withheld)
		json_array_append_new(withheld, store_encode(path));

	json_int_t now_ns = now.tv_sec * 1000000000LL + now.tv_nsec;
	json_auto_t *record = json_pack(
		"{sI sI sI so so so so so sO?}", "created_ns", now_ns, "began_ns", now_ns, "inode",
		(json_int_t)workspace.st_ino, "folders", list_dirs(plan->parent ? NULL : top),
		"workspace", store_encode(plan->cow ? plan->workspace : NULL), "withheld", withheld,
		"name", json_of_text(plan->purpose.name), "principal",
		json_of_text(policy_text(plan->policy, KEY_PRINCIPAL)), "image", plan->image);
	static const char *const inherited[] = { "began_ns", "inode", "folders", "touched" };

	for (size_t i = 0; i < COUNT(inherited); i++)
		json_object_set(record, inherited[i], json_object_get(plan->parent, inherited[i]));
	return record ? store_write(sandbox->dir, STORE_RECORD, record, false, err)
		      : fail_memory(err);
}

/* An overlay would show the directory that the mount covers. Only root is not stopped by the
 * kernel.
 */
int dir_refuse_mounts(const struct plan *plan, struct sbx_error *err)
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

int dir_create(struct sandbox *sandbox, struct sbx_error *err)
{
	struct plan *plan = sandbox->plan;

	if (!plan->dir)
		return 0;

	if ((sandbox->dir = store_claim(plan->store, plan->id, err)) < 0 ||
	    (plan->parent && ns_run_as_owner(copy_parent, sandbox, err) < 0))
		return -1;
	if (plan->packages && (make_dir(sandbox, STORE_PACKAGES, 0755, err) < 0 ||
			       make_dir(sandbox, STORE_PACKAGES "/python", 0755, err) < 0 ||
			       make_dir(sandbox, STORE_PACKAGES "/node", 0755, err) < 0))
		return -1;
	if (plan->image && (make_dir(sandbox, STORE_ROOT, 0755, err) < 0 ||
			    make_dir(sandbox, STORE_ROOT ".work", 0700, err) < 0))
		return -1;
	if (plan->cow && plan->ns.privileged && !plan->maps_owners &&
	    fchmod(sandbox->dir, 0711) < 0)
		return fail_errno(err, "open %s to its user", plan->dir);
	if (plan->cow && (make_dir(sandbox, STORE_CHANGES, plan->workspace_mode & 0777, err) < 0 ||
			  make_dir(sandbox, STORE_CHANGES ".work", 0700, err) < 0))
		return -1;
	return 0;
}

/* While init is at work, and before any command can change a thing. */
int dir_record(struct sandbox *sandbox, struct sbx_error *err)
{
	struct plan *plan = sandbox->plan;

	if (dir_refuse_mounts(plan, err) < 0)
		return -1;

	int status = sandbox->dir < 0                              ? 0
		     : plan->cow && write_policy(sandbox, err) < 0 ? -1
								   : write_record(sandbox, err);

	if (status < 0 && (err->code == ENOSPC || err->code == EDQUOT))
		error_advise(err, "make room in %s, or move it with XDG_DATA_HOME", plan->store);
	if (plan->layers_lock > 0)
		fd_close(&plan->layers_lock);
	if (sandbox->dir >= 0)
		store_sweep(plan->store);
	return status;
}

bool dir_has_changes(const struct sandbox *sandbox)
{
	return sandbox->plan->cow && sandbox->dir >= 0 && store_has_changes(sandbox->dir);
}

void dir_release(struct sandbox *sandbox, bool started)
{
	/* A fork that never started has only a copy of its parent's changes. */
	if (sandbox->dir >= 0 && !(started && dir_has_changes(sandbox)))
		store_release(sandbox->plan->store, sandbox->id, &sandbox->dir,
			      &(struct sbx_error){ 0 });
	fd_close(&sandbox->dir);
}
