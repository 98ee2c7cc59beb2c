/*
 * A home is private, and by default in memory. Toolchains and caches are overlays on the host's, so
 * that a command can add to them and the host's stay as they are.
 */
#include "runtime/plan/home.h"

#include <mntent.h>

#include "runtime/plan/gituser.h"
#include "runtime/plan/toolchains.h"
#include "store/lasting.h"

#define GIT_SETTINGS "/run/git"

static const char *home_inside(const struct plan *plan)
{
	return plan->image ? plan->image_home : plan->home;
}

/* Git's settings depend on the workspace, so a home that several share only includes them. */
static void add_git_settings(struct view *view, const char *gitdir)
{
	const struct plan *plan = view->plan;

	gituser_show(view, gitdir, plan->home_name ? GIT_SETTINGS : home_inside(plan));
	if (plan->home_name)
		view_mount(view, MOUNT_FILE, view_join(view, home_inside(plan), ".gitconfig"),
			   "[include]\n\tpath = " GIT_SETTINGS "/.gitconfig\n");
}

/* The store is the caller's alone, so a privileged supervisor opens what is in it. */
static void set_owner(const struct plan *plan, struct mount_op *op)
{
	op->owner = plan->maps_owners ? OWNER_MAP : OWNER_AS_IS;
}

/* Each sandbox has a work directory of its own, so several can write one upper layer. */
static struct overlay *overlay_in_store(struct view *view, const char *upper)
{
	struct plan *plan = view->plan;
	struct overlay *overlay = arena_alloc(view->arena, sizeof(*overlay));
	const char *own = view_printf(view, STORE_SANDBOXES "/%s/layer-%zu",
				      plan->entry->record.id.text, plan->layer_count++);

	*overlay = (struct overlay){ view_copy(view, plan->entry->store.path), upper ? upper : own,
				     view_printf(view, "%s.work", own), .disposable = true,
				     .tree = -1 };
	return overlay;
}

/* With no cache on the host, its source is left for home_finish. */
static void add_cache(struct view *view, const char *path, const char *at)
{
	const struct plan *plan = view->plan;
	const char *in_home = path_below(at, plan->home);
	struct mount_op op = { MOUNT_BIND, at, "", S_IFDIR, .writable = true, .is_cache = true };
	auto_resolved host = { 0 };

	if (in_home && plan->image)
		op.target =
			view_clean_copy(view, view_printf(view, "%s%s", plan->image_home, in_home));
	if (view_binds(view, view->granted, op.target))
		return;
	if (toolchains_resolve(view, path, &host) && S_ISDIR(host.status.st_mode) &&
	    !toolchains_is_secret(plan, host.path) && !path_in_any(&plan->untrusted, host.path))
		op.source = view_copy(view, host.path);
	op.overlay = overlay_in_store(
		view, plan->workspace
			      ? view_copy(view, lasting_name_cache(plan->workspace, op.target).path)
			      : NULL);
	set_owner(plan, &op);
	view_add(view, op);
}

/* The private directories around the workspace would take work, and lose it at the end. */
static void freeze_parent(struct view *view)
{
	const struct plan *plan = view->plan;
	const char *parent = view_parent_of(view, plan->workspace_at);
	const char *in_home = path_below(parent, plan->home);
	bool is_private = false;

	for_each_op(op, &plan->rootfs) {
		if (!strcmp(op->target, parent))
			return;
		is_private |= op->kind == MOUNT_PRIVATE && path_below(parent, op->target);
	}
	if (is_private && !toolchains_is_shown(view, parent) &&
	    !(in_home && text_lists("/.cache /.config /.local /.local/share /go", in_home, " ")))
		view_mount(view, MOUNT_PRIVATE, parent, .mode = 0755, .frozen = true);
}

int home_add(struct view *view, const char *gitdir, struct sbx_error *err)
{
	const struct plan *plan = view->plan;
	const char *home = home_inside(plan);
	bool is_private =
		(!plan->image || (plan->home_name && home[1])) &&
		view_add_default(view, (struct mount_op){ MOUNT_PRIVATE, home, .mode = 0700 });

	if (plan->home_name && !is_private)
		return fail(err, EINVAL, "home: %s is %s, so it cannot be a home that lasts", home,
			    home[1] ? "granted as it is" : "the image's root");
	if (is_private || (plan->image && gitdir && *home == '/'))
		add_git_settings(view, gitdir);
	for_each_value(cache, plan->policy, KEY_CACHE)
		add_cache(
			view, cache.fields[BIND_PATH],
			view_clean_copy(
				view, cache.fields[*cache.fields[BIND_AT] ? BIND_AT : BIND_PATH]));
	return 0;
}

/* A path that is hidden may appear later, which an overlay would not tell. */
static bool can_be_written(const struct view *view, const struct mount_op *op,
			   const struct stat *home)
{
	struct stat status;

	if (!op->is_tool || !path_below(op->source, view->plan->home))
		return false;
	for_each_string(hidden, &view->hidden)
		if (path_below(hidden, op->source))
			return false;
	return stat(op->source, &status) == 0 && status.st_dev == home->st_dev &&
	       status.st_uid == home->st_uid;
}

/* An overlay does not show the mounts in its lower layer. The kernel refuses that for all but root.
 */
static void leave_out_mounted(const struct plan *plan)
{
	auto_file table = plan->ns.privileged ? setmntent("/proc/self/mounts", "re") : NULL;

	for (const struct mntent *mount; table && (mount = getmntent(table));) {
		const char *below = path_below(mount->mnt_dir, plan->home);

		for_each_op(op, &plan->rootfs)
			if (op->is_tool && below && *below)
				op->is_tool = !path_below(op->source, mount->mnt_dir) &&
					      !path_below(mount->mnt_dir, op->source);
	}
}

/* One overlay on the whole home directory serves them all, and only they are bound from it. */
static void make_tools_writable(struct view *view)
{
	struct plan *plan = view->plan;
	bool in_memory =
		!plan->home_name && plan->rootfs.landlock_abi >= ROOTFS_ABI_FOR_MEMORY_LAYERS;
	struct stat home;
	bool any = false, possible = !plan->rootfs.lists_programs &&
				     (in_memory || *plan->entry->store.path) &&
				     stat(plan->home, &home) == 0;

	for_each_op(op, &plan->rootfs)
		any |= op->is_tool = possible && can_be_written(view, op, &home);
	if (!any)
		return;
	leave_out_mounted(plan);

	struct mount_op *tools = plan->rootfs.tools = arena_alloc(view->arena, sizeof(*tools));

	*tools = (struct mount_op){ MOUNT_BIND, plan->home, plan->home, S_IFDIR, .tree = -1 };
	tools->overlay = overlay_in_store(
		view, plan->home_name
			      ? view_printf(view, STORE_HOMES "/%s/" STORE_TOOLS, plan->home_name)
			      : NULL);
	if (in_memory) {
		*tools->overlay = (struct overlay){ NULL, "tools", "tools.work", .tree = -1 };
		plan->layer_count--;
	}
	set_owner(plan, tools);
}

void home_finish(struct view *view)
{
	const struct plan *plan = view->plan;

	if (!plan->image && plan->workspace)
		freeze_parent(view);
	make_tools_writable(view);
	for_each_op(op, &plan->rootfs) {
		if (op->is_cache && !*op->source)
			op->source = view_copy(view, registry_path(plan->entry, STORE_EMPTY).path);
		if (!plan->home_name || op->kind != MOUNT_PRIVATE ||
		    strcmp(op->target, home_inside(plan)) != 0)
			continue;
		*op = (struct mount_op){ MOUNT_BIND,
					 op->target,
					 view_copy(view,
						   store_path(&plan->entry->store, STORE_HOMES,
							      plan->home_name, STORE_FILES)
							   .path),
					 S_IFDIR,
					 .writable = true,
					 .lasts = true,
					 .tree = -1 };
		op->owner = plan->maps_owners     ? OWNER_MAP
			    : plan->ns.privileged ? OWNER_MAP_IF_ABLE
						  : OWNER_AS_IS;
	}
}
