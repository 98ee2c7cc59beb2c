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
	return 0;
}
