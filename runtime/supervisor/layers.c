/* An upper layer is hostile within, but no sandbox can replace its top directory. */
#include "runtime/supervisor/layers.h"

#include "base/fd.h"
#include "store/lasting.h"

static int hold(struct sandbox *sandbox, int lock)
{
	if (lock >= 0)
		buffer_push(&sandbox->locks, lock);
	return MIN(lock, 0);
}

/* Returns whether it is new, or -1. */
static int make_dir(int parent, const char *path, struct sbx_error *err)
{
	return mkdirat(parent, path, 0700) == 0 ? 1
	       : errno == EEXIST                ? 0
						: fail_errno(err, "make %s", path);
}

/* Such as apt's lock: root's, and so in the way of a command that would make its own. */
static void white_out_unreadable(int store, const struct mount_op *cache)
{
	auto_fd upper = fd_open_dir(store, cache->overlay->upper);
	auto_dir lower = dir_open(AT_FDCWD, cache->source);

	for_each_entry(entry, lower)
		if (faccessat(dirfd(lower), entry->d_name, R_OK, 0) < 0 && errno == EACCES)
			mknodat(upper, entry->d_name, S_IFCHR, 0);
}

static int make_layer(const struct plan *plan, int store, struct mount_op *op,
		      struct sbx_error *err)
{
	int is_new = make_dir(store, op->overlay->upper, err);

	if (is_new < 0 || make_dir(store, op->overlay->work, err) < 0)
		return -1;
	if (!path_below(op->source, plan->entry->store.path)) {
		if (is_new && op->is_cache && !path_below(op->source, plan->home))
			white_out_unreadable(store, op);
		return 0;
	}
	if (plan->ns.privileged)
		op->owner = OWNER_MAP;
	return MIN(make_dir(store, op->source, err), 0);
}

/* Returns the directory at `path`, by way of no symlink. `make` makes what is missing. */
static DIR *open_within(int store, const char *top, const char *path, bool make)
{
	auto_free char *names = strdup(path);
	DIR *dir = names ? dir_open(store, top) : NULL;

	for (char *rest = names, *name; dir && (name = strsep(&rest, "/"));) {
		auto_dir parent = dir;

		if (make)
			mkdirat(dirfd(parent), name, 0755);
		dir = dir_open(dirfd(parent), name);
	}
	return dir;
}

/* What a home got before the host had this toolchain would now lie under the toolchain's mount. */
static void lift_into_tools(const struct plan *plan, int store, const struct mount_op *tool)
{
	const char *path = path_below(tool->source, plan->home) + 1;
	auto_dir covered = open_within(
		store,
		store_path(&plan->entry->store, STORE_HOMES, plan->home_name, STORE_FILES).path,
		path, false);
	auto_dir upper = NULL;

	for_each_entry(entry, covered) {
		struct stat status;

		/* An empty file was an earlier run's mount point, and must not cover the host's. */
		if (fstatat(dirfd(covered), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) < 0 ||
		    (S_ISREG(status.st_mode) && !status.st_size))
			continue;
		if (upper ||
		    (upper = open_within(store, plan->rootfs.tools->overlay->upper, path, true)))
			renameat2(dirfd(covered), entry->d_name, dirfd(upper), entry->d_name,
				  RENAME_NOREPLACE);
	}
}

int layers_create(struct sandbox *sandbox, struct sbx_error *err)
{
	struct plan *plan = &sandbox->plan;
	const struct store *store = &sandbox->entry.store;

	if (plan->home_name &&
	    (hold(sandbox, lasting_open_home(store, plan->home_name, err)) < 0 ||
	     make_dir(AT_FDCWD, store_path(store, STORE_HOMES, plan->home_name, STORE_FILES).path,
		      err) < 0))
		return -1;
	if (!plan->layer_count)
		return 0;
	if (plan->workspace && policy_has(plan->policy, KEY_CACHE) &&
	    hold(sandbox, lasting_open_caches(store, plan->workspace, err)) < 0)
		return -1;

	auto_fd top = fd_open_dir(AT_FDCWD, store->path);

	for_each_mount(op, &plan->rootfs)
		if ((op->is_cache || (op == plan->rootfs.tools && op->overlay->dir)) &&
		    make_layer(plan, top, op, err) < 0)
			return -1;
	for_each_op(op, &plan->rootfs)
		if (op->is_tool && plan->home_name)
			lift_into_tools(plan, top, op);
	return 0;
}
