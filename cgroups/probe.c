/* Finds the cgroup beneath which ours can be made. Changes nothing. */
#include "cgroups/groups.h"

#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/fd.h"

#define MOUNTS "/sys/fs/cgroup"
#define DELEGATE_V2                                                                                \
	"run sbx under `systemd-run --user --scope -p Delegate=yes`, or set limits.cgroup_parent " \
	"to a delegated cgroup that holds no processes"
#define DELEGATE_V1                                                                           \
	"run sbx as root, or have root make a cgroup that you own in each hierarchy and set " \
	"limits.cgroup_parent to it"

const char *const cgroup_controllers[] = { "memory", "cpu", "pids" };

static bool is_filesystem(const char *path, unsigned long magic)
{
	struct statfs status;

	return statfs(path, &status) == 0 && (unsigned long)status.f_type == magic;
}

/* Our own cgroup in the hierarchy that has this controller; the v2 hierarchy lists none. */
static const char *own_cgroup(char *lines, const char *controller, struct arena *arena)
{
	char *copy = arena_copy(arena, lines, strlen(lines));

	for (char *line; (line = strsep(&copy, "\n"));) {
		strsep(&line, ":");

		const char *controllers = strsep(&line, ":");

		if (line && (controller ? text_lists(controllers, controller, ",") : !*controllers))
			return strcmp(line, "/") ? line : "";
	}
	return NULL;
}

/* A container without a cgroup namespace sees its own cgroup at the mount point, under any name. */
static const char *own_dir(const char *mount, const char *own, struct arena *arena)
{
	const char *dir = arena_printf(arena, "%s%s", mount, own);

	return access(dir, F_OK) < 0 && errno == ENOENT ? mount : dir;
}

static int check_writable(const char *dir, const char *advice, struct sbx_error *err)
{
	if (access(dir, W_OK | X_OK) == 0)
		return 0;
	error_set_errno(err, "make a cgroup in %s", dir);
	return fail_advise(err, "%s", advice);
}

static int probe_v2(struct cgroup_plan *plan, const char *parent, bool own, struct sbx_error *err)
{
	auto_fd dir = open(parent, O_PATH | O_CLOEXEC);
	auto_free char *offered = file_read(dir, "cgroup.controllers", 4096);

	if (!offered)
		return fail_errno(err, "read %s/cgroup.controllers", parent);
	if (check_writable(parent, DELEGATE_V2, err) < 0)
		return -1;
	for (int i = 0; i < CGROUP_CONTROLLERS; i++)
		if (plan->limits[i] && !text_lists(offered, cgroup_controllers[i], " \n"))
			return fail(err, ENOTSUP,
				    "the cgroup %s has no %s controller; " DELEGATE_V2, parent,
				    cgroup_controllers[i]);
	/* Only the true root, which has no type, may hold processes and hand controllers down. */
	if (faccessat(dir, "cgroup.type", F_OK, 0) == 0) {
		auto_free char *members = file_read(dir, "cgroup.procs", 4096);

		if (!members || strcmp(members, own ? text_of("%d\n", getpid()).text : "") != 0)
			return fail(
				err, EBUSY,
				"the cgroup %s holds other processes, so it cannot hand limits down; " DELEGATE_V2,
				parent);
		plan->leave_parent = own;
	}
	plan->parents[0] = parent;
	plan->version = 2;
	return 0;
}

/* A wanted parent is named in any one hierarchy, and means the same path in each. */
static int probe_v1(struct cgroup_plan *plan, const char *wanted, char *lines, struct arena *arena,
		    struct sbx_error *err)
{
	const char *below = wanted ? text_after(wanted, MOUNTS "/") : NULL;

	if (wanted && !below)
		return fail(err, EINVAL, "limits.cgroup_parent: %s is not beneath " MOUNTS, wanted);
	for (int i = 0; i < CGROUP_CONTROLLERS; i++) {
		if (!plan->limits[i])
			continue;

		const char *own = own_cgroup(lines, cgroup_controllers[i], arena);
		const char *mount = arena_printf(arena, MOUNTS "/%s", cgroup_controllers[i]);

		if (!own || !is_filesystem(mount, CGROUP_SUPER_MAGIC))
			return fail(err, ENOTSUP,
				    "the %s controller is not mounted; mount cgroup2 on " MOUNTS,
				    cgroup_controllers[i]);
		plan->parents[i] = below ? arena_printf(arena, "%s%s", mount, strchrnul(below, '/'))
					 : own_dir(mount, own, arena);
		if (check_writable(plan->parents[i], DELEGATE_V1, err) < 0)
			return -1;
	}
	plan->version = 1;
	return 0;
}

int cgroup_probe(struct cgroup_plan *plan, const char *wanted, struct arena *arena,
		 struct sbx_error *err)
{
	if (wanted && is_filesystem(wanted, CGROUP2_SUPER_MAGIC))
		return probe_v2(plan, wanted, false, err);
	if (wanted && !is_filesystem(wanted, CGROUP_SUPER_MAGIC))
		return fail(err, EINVAL, "limits.cgroup_parent: %s is not a cgroup", wanted);

	auto_free char *lines = file_read(AT_FDCWD, "/proc/self/cgroup", 1 << 16);

	if (!lines)
		return fail_errno(err, "read /proc/self/cgroup");
	if (wanted || !is_filesystem(MOUNTS, CGROUP2_SUPER_MAGIC))
		return probe_v1(plan, wanted, lines, arena, err);

	const char *own = own_cgroup(lines, NULL, arena);

	if (!own || text_after(own, "/.."))
		return fail(err, ENOENT, "this process's cgroup is out of sight; " DELEGATE_V2);
	return probe_v2(plan, own_dir(MOUNTS, own, arena), true, err);
}

/* With this option, the kernel guards the control files at the root of a cgroup namespace. */
static bool delegates_namespaces(void)
{
	auto_free char *mounts = file_read(AT_FDCWD, "/proc/self/mounts", 16 << 20);
	const char *line = mounts ? strstr(mounts, " " MOUNTS " cgroup2 ") : NULL;

	return line && memmem(line, strcspn(line, "\n"), ",nsdelegate", strlen(",nsdelegate"));
}

bool cgroup_is_exposed(const struct cgroup_plan *plan, uid_t user, struct arena *arena)
{
	auto_free char *lines = file_read(AT_FDCWD, "/proc/self/cgroup", 1 << 16);
	bool unified = is_filesystem(MOUNTS, CGROUP2_SUPER_MAGIC);
	struct stat dir;

	if (plan->version == 2)
		return !delegates_namespaces();
	for (char *rest = lines, *line; (line = strsep(&rest, "\n")) && *line;) {
		strsep(&line, ":");

		const char *name = strsep(&line, ":"),
			   *named = line ? text_after(name, "name=") : NULL;

		if (!line || stat(arena_printf(arena, MOUNTS "/%s%s",
					       named              ? named
					       : *name || unified ? name
								  : "unified",
					       line),
				  &dir) < 0)
			return true;
		if ((dir.st_uid == user || dir.st_mode & (S_IWGRP | S_IWOTH)) &&
		    (*name || dir.st_nlink > 2 || !delegates_namespaces()))
			return true;
	}
	return !lines || (plan->version == 1 && user == geteuid());
}
