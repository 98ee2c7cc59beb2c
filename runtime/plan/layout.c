/* What a sandbox sees: first what the policy grants, then the default view, then the overmounts. */
#include "runtime/plan/layout.h"

#include "netfilter/link.h"
#include "runtime/plan/certificates.h"
#include "runtime/plan/environment.h"
#include "runtime/plan/git.h"
#include "runtime/plan/gitgrant.h"
#include "runtime/plan/grants.h"
#include "runtime/plan/home.h"
#include "runtime/plan/image.h"
#include "runtime/plan/patterns.h"
#include "runtime/plan/programs.h"
#include "runtime/plan/review.h"
#include "runtime/plan/settings.h"
#include "runtime/plan/system.h"
#include "runtime/plan/toolchains.h"
#include "runtime/policy/presets.h"

#define CGROUPS "/sys/fs/cgroup"
#define HOSTS "127.0.0.1 localhost\n::1 localhost ip6-localhost ip6-loopback\n127.0.0.1 %s\n"
#define CORES "/sys/devices/system/cpu"

static const struct mount_op fixtures[] = {
	{ MOUNT_PROC, "/proc" },
	{ MOUNT_INTERFACES, "/sys/class/net" },
	{ MOUNT_INTERFACES, "/sys/devices/virtual/net" },
	{ MOUNT_STATUS, ROOTFS_STATUS_DIR },
	{ MOUNT_DEVICE, "/dev/null", "/dev/null" },
	{ MOUNT_DEVICE, "/dev/zero", "/dev/zero" },
	{ MOUNT_DEVICE, "/dev/full", "/dev/full" },
	{ MOUNT_DEVICE, "/dev/random", "/dev/random" },
	{ MOUNT_DEVICE, "/dev/urandom", "/dev/urandom" },
	{ MOUNT_DEVICE, "/dev/tty", "/dev/tty" },
	{ MOUNT_TERMINALS, "/dev/pts" },
	{ MOUNT_QUEUES, "/dev/mqueue" },
	{ MOUNT_SYMLINK, "/dev/ptmx", "pts/ptmx" },
	{ MOUNT_SYMLINK, "/dev/fd", "/proc/self/fd" },
	{ MOUNT_SYMLINK, "/dev/stdin", "/proc/self/fd/0" },
	{ MOUNT_SYMLINK, "/dev/stdout", "/proc/self/fd/1" },
	{ MOUNT_SYMLINK, "/dev/stderr", "/proc/self/fd/2" },
	{ MOUNT_PRIVATE, "/dev/shm", .mode = 01777 },
	{ MOUNT_PRIVATE, "/tmp", .mode = 01777 },
	{ MOUNT_PRIVATE, "/var/tmp", .mode = 01777 },
};

/* Relative to the prefix. */
static const char *const own_files[] = { "bin/sbx-run",
					 "bin/sbx-ctl",
					 "bin/sbx-mcp",
					 "bin/sbx-docker",
					 "lib/python3/dist-packages/sbx_run",
					 HELPERS,
					 "lib/libsbx.so.0" };

static void add_text(struct view *view, const char *path, const char *text)
{
	if (text)
		view_add_default(view,
				 (struct mount_op){ MOUNT_TEXT, path, text, .optional = true });
}

/* Programs count cores from this file, as well as from their affinity. */
static const char *list_cores(struct view *view)
{
	const char *list = NULL;

	for (size_t core = 0; CPU_COUNT(&view->plan->cores) && core < CPU_SETSIZE; core++)
		if (CPU_ISSET(core, &view->plan->cores))
			list = view_printf(view, "%s%s%zu", list ? list : "", list ? "," : "",
					   core);
	return list ? view_printf(view, "%s\n", list) : NULL;
}

static void show_cgroup(struct view *view, const char *source, const char *target, unsigned type)
{
	auto_resolved place;

	/* The sandbox's own does not exist yet. */
	if (path_resolve(source, &place) == 0 && (place.status.st_mode || S_ISDIR(type))) {
		place.status.st_mode = type;
		view_add_bind(view, &place, (struct mount_op){ .target = target });
	}
}

/*
 * Java, Node and .NET size their heaps by the memory limit if they can read it, and otherwise by
 * the host's memory, which gets them killed over mere garbage. On v1, Java believes the limit only
 * if three more hierarchies are mounted: one dull file of each will do. On v2, its later
 * releases believe it only if the cpu controller is listed too; they do without its files.
 */
static void show_memory_limit(struct view *view)
{
	static const char *const others[] = { CGROUPS "/cpu", CGROUPS "/cpuacct",
					      CGROUPS "/cpuset" };
	const struct cgroup_plan *cgroup = &view->plan->cgroup;
	const char *dir =
		cgroup_dir(cgroup, view->plan->entry->record.id.text, CGROUP_MEMORY, view->arena);

	if (dir)
		show_cgroup(view, dir, cgroup->version == 2 ? CGROUPS : CGROUPS "/memory", S_IFDIR);
	if (dir && cgroup->version == 2 && !cgroup->limits[CGROUP_CPU])
		add_text(view, CGROUPS "/cgroup.controllers",
			 cgroup->limits[CGROUP_PIDS] ? "cpu memory pids\n" : "cpu memory\n");
	for (size_t i = 0; dir && cgroup->version == 1 && i < COUNT(others); i++)
		show_cgroup(view, view_printf(view, "%s/notify_on_release", others[i]), others[i],
			    S_IFREG);
}

/* The store is the caller's alone, so a privileged supervisor opens what is in it. */
static void add_own_dir(struct view *view, const char *source, const char *target, bool writable)
{
	const struct plan *plan = view->plan;

	view_mount(view, MOUNT_BIND, target, source, S_IFDIR, writable,
		   .owner = plan->maps_owners     ? OWNER_MAP
			    : plan->ns.privileged ? OWNER_MAP_IF_ABLE
						  : OWNER_AS_IS);
}

/* Node searches each directory up to the root for modules, for both `import` and `require`. */
static void add_packages(struct view *view)
{
	const struct plan *plan = view->plan;

	if (plan->purpose.stage)
		add_own_dir(view, plan->purpose.stage, plan->purpose.stage_at, true);
	if (!plan->packages)
		return;
	add_own_dir(view, view_copy(view, registry_path(plan->entry, STORE_PACKAGES).path),
		    PACKAGES_AT, false);
	view_add_default(view, (struct mount_op){ MOUNT_SYMLINK, "/node_modules",
						  PACKAGES_AT "/node/node_modules" });
}

/* A shell that entered the workspace through a symlink goes on naming it that way. */
static void add_way_in(struct view *view)
{
	struct plan *plan = view->plan;
	const char *named = getenv("PWD");
	auto_resolved place = { 0 };

	if (!named || *named != '/' || !strcmp(named, plan->start_dir) ||
	    trust_resolve(&plan->untrusted, named, &place, NO_ERROR) < 0 ||
	    strcmp(place.path, plan->start_dir) != 0 ||
	    !view_binds(view, view->granted, place.path))
		return;
	view_add_symlinks(view, &place);
	if (!strcmp(plan->cwd, place.path))
		buffer_printf(&plan->callers_env, "PWD=%s%c", named, 0);
}

static int add_host_view(struct view *view, const char *gitdir, struct sbx_error *err)
{
	system_add_dirs(view);
	system_add_expected(view);
	if (home_add(view, gitdir, err) < 0)
		return -1;
	toolchains_add(view);
	certificates_add(view);
	settings_add_callers(view);
	environment_place_npm(view);
	add_way_in(view);
	return 0;
}

static int add_default_view(struct view *view, const char *gitdir, struct sbx_error *err)
{
	const struct plan *plan = view->plan;
	struct stat status;

	if (plan->image)
		image_add_root(view);
	/* An image's own /tmp serves, and may hold what it came with. */
	for_each_row(fixture, fixtures)
		if (!plan->image || !plan->rootfs.image->writable ||
		    !strstr(fixture->target, "/tmp"))
			view_add_default(view, *fixture);
	/* The kernel lets a nested sandbox mount a /proc only if nothing lies over ours. */
	if (!plan->rootfs.mountable)
		view_mount(view, MOUNT_SEAL, "/proc/sys");
	if ((plan->image ? home_add : add_host_view)(view, gitdir, err) < 0)
		return -1;
	if (access(CORES, R_OK) == 0) {
		view_mount(view, MOUNT_BIND, CORES, CORES, S_IFDIR, .optional = true);
		add_text(view, CORES "/online", list_cores(view));
	}
	show_memory_limit(view);
	/* The host's own entries would give out addresses that the gateway has not checked. */
	add_text(view, "/etc/hosts", view_printf(view, HOSTS, plan->ns.hostname));
	add_text(view, "/etc/resolv.conf", "nameserver " LINK_GATEWAY_V4 "\n");
	add_text(view, "/etc/passwd", plan->passwd);
	add_text(view, "/etc/group", plan->group);
	if (plan->egress != EGRESS_DENY && !plan->image && lstat("/etc/resolv.conf", &status) < 0)
		return fail(err, ENOENT,
			    "egress needs /etc/resolv.conf to exist; an empty file will do");
	return 0;
}

static int seal_protected(struct view *view, struct sbx_error *err)
{
	for_each_string(path, policy_list(view->plan->policy, KEY_PROTECT))
		if (!view->failure.code && view_overmount(view, path, MOUNT_SEAL, err) < 0)
			return fail_in(err, "%s", policy_keys[KEY_PROTECT].name);
	return 0;
}

static bool is_granted(struct view *view, const char *path)
{
	auto_resolved place;

	if (!view_found(view, path_resolve(path, &place), path))
		return false;
	for_each_of(op, view->plan->rootfs.ops, view->granted)
		if (op->kind == MOUNT_BIND &&
		    (path_below(place.path, op->source) || path_below(op->source, place.path)))
			return true;
	return false;
}

static int hide_private_dirs(struct view *view, struct sbx_error *err)
{
	auto_buffer dirs = { 0 };

	registry_list_private(&dirs);
	for_each_string(dir, &dirs) {
		if (!is_granted(view, dir))
			continue;
		strings_add(&view->plan->private_dirs, dir);
		if (view_overmount(view, dir, MOUNT_HIDE, err) < 0)
			return -1;
	}
	return dirs.failed ? fail_memory(err) : 0;
}

/* sbx's programs and policy files decide how the next run is confined, so they are read-only. */
static int seal_own_files(struct view *view, struct sbx_error *err)
{
	char prefix[PATH_MAX], own_policy[PATH_MAX];

	if (path_of_prefix(prefix, err) < 0)
		return -1;
	for_each_row(file, own_files) {
		const char *path = view_printf(view, "%s/%s", prefix, *file);

		if (view_can_write(view, path))
			view_seal_or_forbid(view, path);
	}
	for_each_string(path, &view->plan->policy->files)
		if (!path_below(path, "/dev/fd") && !path_below(path, "/proc"))
			view_seal_or_forbid(view, path);
	if (policy_default_path(own_policy))
		view_seal_or_forbid(view, own_policy);
	if (presets_own_dir(own_policy) && view_can_write(view, own_policy))
		view_seal_or_forbid(view, own_policy);
	return 0;
}

static int add_overmounts(struct view *view, const char *gitdir, struct sbx_error *err)
{
	if (seal_own_files(view, err) < 0 || seal_protected(view, err) < 0 ||
	    patterns_hide(view, gitdir, err) < 0 || hide_private_dirs(view, err) < 0)
		return -1;
	if (!view->plan->policy->settings[KEY_PROTECT].emptied)
		git_protect(view, gitdir);
	review_add_listed(view);
	review_search_path(view);
	return plan_programs(view, err);
}

int plan_more_paths(struct plan *plan, struct sbx_error *err)
{
	CLEANUP(view_free) struct view view = { plan, &plan->arena };
	const struct plan *running = plan->purpose.extends;

	plan->ns = running->ns;
	plan->maps_owners = running->maps_owners;
	plan->user = running->user;
	plan->home = running->home;
	plan->start_dir = running->start_dir;
	plan->rootfs.landlock_abi = running->rootfs.landlock_abi;
	if (trust_list(plan->policy, &plan->untrusted, err) < 0)
		return -1;
	buffer_append(&plan->untrusted, running->untrusted);
	if (grant_list(&view, KEY_WRITE, err) < 0 || grant_list(&view, KEY_READ, err) < 0)
		return -1;
	view.granted = plan->rootfs.count;
	return add_overmounts(&view, NULL, err) < 0 ? -1 : view_finish(&view, err);
}

int plan_layout(struct plan *plan, struct sbx_error *err)
{
	CLEANUP(view_free) struct view planned = { plan, &plan->arena };
	struct view *view = &planned;
	char current[PATH_MAX];
	const struct sbx_policy *policy = plan->policy;
	const struct rootfs_plan *rootfs = &view->plan->rootfs;

	plan->start_dir = view_copy(view, getcwd(current, sizeof(current)) ? current : "/");
	if (trust_list(policy, &view->plan->untrusted, err) < 0)
		return -1;
	if (plan->purpose.serves)
		buffer_append(&plan->untrusted, plan->purpose.serves->untrusted);
	if (grant_workspace(view, err) < 0)
		return fail_in(err, "workspace");

	const char *gitdir = git_grant(view);

	if (grant_list(view, KEY_WRITE, err) < 0 || grant_list(view, KEY_READ, err) < 0)
		return -1;
	view->granted = view->plan->rootfs.count;
	if (add_default_view(view, gitdir, err) < 0)
		return -1;
	if (add_overmounts(view, gitdir, err) < 0)
		return -1;
	home_finish(view);
	add_packages(view); /* after the store that they come from has been hidden */
	for_each_op(op, rootfs)
		op->no_code = rootfs->lists_programs && (op->writable || op->kind == MOUNT_PRIVATE);
	return view_finish(view, err);
}
