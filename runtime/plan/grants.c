/* The host's paths that a policy grants: the workspace, and those to read and to write. */
#include "runtime/plan/grants.h"

#include "runtime/plan/system.h"

static int check_place(const char *path, struct sbx_error *err)
{
	if (!strcmp(path, "/"))
		return fail(err, EINVAL, "/ cannot be shown as a whole; name directories in it");
	if (path_below(path, "/proc") || path_below(path, "/sys") ||
	    (path_below(path, "/dev") && !path_below(path, "/dev/shm")))
		return fail(err, EINVAL, "%s: the sandbox has its own /proc, /sys and /dev", path);
	return 0;
}

/* An automount point must be triggered here: O_PATH alone does not, and the sandbox cannot. */
static int trigger_mount(struct resolved *dir)
{
	auto_fd fd = path_open_direct(AT_FDCWD, dir->path, O_PATH | O_DIRECTORY);

	return fd < 0 ? -1 : fstat(fd, &dir->status);
}

static int grant(struct view *view, const char *path, const char *at, struct mount_op op,
		 struct sbx_error *err)
{
	auto_resolved source;

	op.target = at && *at ? view_clean_copy(view, at) : NULL;
	if (trust_resolve(&view->plan->untrusted, path, &source, err) < 0)
		return -1;
	if (!source.status.st_mode)
		return fail(err, ENOENT, "%s does not exist", view_clean_copy(view, path));
	if (S_ISDIR(source.status.st_mode) && source.status.st_size == 0 &&
	    trigger_mount(&source) < 0)
		return fail_errno(err, "open %s", source.path);
	if (check_place(source.path, err) < 0 || (op.target && check_place(op.target, err) < 0))
		return -1;
	/* System directories are never idmapped for root, but a project inside one is. */
	if (view->plan->maps_owners && op.writable && system_lies_in(source.path))
		return fail(err, EPERM,
			    "%s holds system directories, which root cannot hand to a sandbox",
			    source.path);
	if (op.writable || op.owner == OWNER_MAP || !system_contains(source.path))
		op.owner = system_lies_in(source.path) ? OWNER_AS_IS : OWNER_MAP;
	op.follows = S_ISREG(source.status.st_mode);
	/* Of several optional paths for one place, the first that exists is meant. */
	for_each_op(other, &view->plan->rootfs)
		if (op.target && S_ISSOCK(other->mode) && !strcmp(other->target, op.target))
			return 0;
	view_add_bind(view, &source, op);
	if (!op.target)
		view_add_symlinks(view, &source);
	return 0;
}

int grant_workspace(struct view *view, struct sbx_error *err)
{
	struct plan *plan = view->plan;
	uint64_t mode = policy_number(plan->policy, KEY_WORKSPACE_MODE);
	const char *path = policy_text(plan->policy, KEY_WORKSPACE_PATH);
	const char *at = policy_text(plan->policy, KEY_WORKSPACE_AT), *below = NULL;
	char current[PATH_MAX];

	plan->cwd = "/";
	if (mode == WORKSPACE_NONE)
		return 0;
	if (mode == WORKSPACE_SCRATCH) {
		plan->cwd = plan->workspace_at = view_clean_copy(view, at ? at : SCRATCH_AT);
		view_mount(view, MOUNT_PRIVATE, plan->workspace_at, .mode = 0755);
		return check_place(plan->workspace_at, err);
	}
	bool located = getcwd(current, sizeof(current));

	if (!path && !located)
		return fail_errno(err, "find the current directory");
	if (!path && (path_below(plan->home, current) || system_lies_in(current)))
		return fail(
			err, EPERM,
			"the current directory, %s, holds your home directory or the system; start in a project's directory, or name one with --workspace",
			current);
	if (grant(view, path ? path : current, at,
		  (struct mount_op){ .writable = mode != WORKSPACE_RO, .owner = OWNER_MAP },
		  err) < 0)
		return -1;
	plan->workspace = plan->rootfs.ops[0].source;
	plan->workspace_at = plan->rootfs.ops[0].target;
	plan->workspace_mode = plan->rootfs.ops[0].mode;
	if (!S_ISDIR(plan->workspace_mode))
		return fail(err, ENOTDIR, "%s is not a directory", plan->workspace);
	if (plan->cow && path_below(plan->entry->store.path, plan->workspace))
		return fail(
			err, EINVAL,
			"%s holds %s, where its changes would be kept; XDG_DATA_HOME moves that",
			plan->workspace, plan->entry->store.path);
	if (plan->cow) {
		struct overlay *overlay = arena_alloc(view->arena, sizeof(*overlay));

		*overlay = (struct overlay){ view_copy(view, registry_path(plan->entry, NULL).path),
					     STORE_CHANGES, STORE_CHANGES ".work", .tree = -1 };
		plan->rootfs.ops[0].overlay = overlay;
	}
	if (located && !plan->purpose.persistent)
		below = path_below(current, plan->workspace);
	plan->cwd = view_printf(view, "%s%s", plan->workspace_at, below ? below : "");
	return 0;
}

int grant_list(struct view *view, enum key key, struct sbx_error *err)
{
	struct mount_op op = { .writable = key == KEY_WRITE };

	for_each_value(bind, view->plan->policy, key)
		if (!view->failure.code &&
		    grant(view, bind.fields[BIND_PATH], bind.fields[BIND_AT], op, err) < 0)
			return fail_in(err, "%s", policy_keys[key].name);
	return 0;
}
