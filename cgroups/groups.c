/*
 * Makes, reads and removes cgroups. Runs in the supervisor.
 *
 *   v2:  PARENT/sbx-ID/init           v1:  PARENT/sbx-ID[/COMMAND], in each hierarchy
 *        PARENT/sbx-ID/work[/COMMAND]
 *
 * To start a process in a v2 group, init must be able to write cgroup.procs both there and where
 * that group and its own meet. The extra level keeps this right inside the sandbox's own tree.
 *
 * A supervisor holds a lock on sbx-ID for as long as it lives, so an unlocked one is stale.
 */
#include "cgroups/groups.h"

#include <inttypes.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>

#include "base/fd.h"

#define PREFIX "sbx-"
#define OWN_LEAF "sbx.supervisor"

enum { CPU_PERIOD_US = 100000, MIN_QUOTA_US = 1000, MAX_ATTEMPTS = 5 };

struct cgroup cgroup_none(void)
{
	return (struct cgroup){ .parents = { -1, -1, -1 }, .dirs = { -1, -1, -1 }, -1, -1 };
}

const char *cgroup_dir(const struct cgroup_plan *plan, const char *id, enum controller controller,
		       struct arena *arena)
{
	if (!plan->version || !plan->limits[controller])
		return NULL;
	if (plan->version == 2)
		return arena_printf(arena, "%s/" PREFIX "%s/work", plan->parents[0], id);
	return arena_printf(arena, "%s/" PREFIX "%s", plan->parents[controller], id);
}

static int set(int dir, const char *file, const char *text, struct sbx_error *err)
{
	if (file_write(dir, file, text) < 0)
		return fail_errno(err, "write %s to the cgroup's %s", text, file);
	return 0;
}

static int set_number(int dir, const char *file, uint64_t value, struct sbx_error *err)
{
	return set(dir, file, text_of("%" PRIu64, value).text, err);
}

/* A kernel that does not account swap has no such file. That matters only if there is swap. */
static int cap_swap(int dir, const char *file, uint64_t bytes, struct sbx_error *err)
{
	struct sysinfo host;

	if (set_number(dir, file, bytes, err) == 0)
		return 0;
	if (err->code != ENOENT)
		return -1;
	if (sysinfo(&host) == 0 && host.totalswap == 0)
		return 0;
	return fail_advise(err, "swap would escape the memory limit: boot with swapaccount=1");
}

/* v1 refuses more than an ancestor has. That one may be out of sight, so search for what it has. */
static int cap_cpu_v1(int dir, uint64_t quota_us, struct sbx_error *err)
{
	uint64_t taken_us = MIN_QUOTA_US - 1, refused_us = quota_us + 1;

	for (; quota_us > taken_us; quota_us = (taken_us + refused_us) / 2) {
		if (set_number(dir, "cpu.cfs_quota_us", quota_us, err) == 0)
			taken_us = quota_us;
		else if (err->code == EINVAL)
			refused_us = quota_us;
		else
			return -1;
	}
	return taken_us < MIN_QUOTA_US ? -1 : 0;
}

static int write_limit(int version, int dir, int controller, uint64_t limit, struct sbx_error *err)
{
	uint64_t quota_us = limit * CPU_PERIOD_US / 1000;

	if (controller == CGROUP_PIDS)
		return set_number(dir, "pids.max", limit, err);
	/* Both versions start with the period above. */
	if (controller == CGROUP_CPU)
		return version == 2 ? set_number(dir, "cpu.max", quota_us, err)
				    : cap_cpu_v1(dir, quota_us, err);
	if (set_number(dir, version == 2 ? "memory.max" : "memory.limit_in_bytes", limit, err) < 0)
		return -1;
	if (version == 2)
		return cap_swap(dir, "memory.swap.max", 0, err);
	return cap_swap(dir, "memory.memsw.limit_in_bytes", limit, err);
}

static int make_dir(int parent, const char *name, struct sbx_error *err)
{
	int dir = -1;

	if (mkdirat(parent, name, 0755) == 0 || errno == EEXIST)
		dir = fd_open_dir(parent, name);
	return dir < 0 ? fail_errno(err, "make the cgroup %s", name) : dir;
}

/* Another supervisor's sweep may take the directory before we have the lock: then make it again. */
static int make_locked(int parent, const char *name, struct sbx_error *err)
{
	for (int attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
		auto_fd dir = make_dir(parent, name, err);

		if (dir < 0 && err->code != ENOENT && err->code != ENODEV)
			return -1;
		if (dir >= 0 && flock(dir, LOCK_EX) == 0 && faccessat(parent, name, F_OK, 0) == 0)
			return fd_take(&dir);
	}
	return fail_errno(err, "lock the cgroup %s", name);
}

static int open_parent(const char *path, struct sbx_error *err)
{
	int dir = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);

	return dir < 0 ? fail_errno(err, "open the cgroup %s", path) : dir;
}

/* Writing takes a lock that every fork on the host waits for, so only when something is missing. */
static int hand_down(int dir, const struct cgroup_plan *plan, struct sbx_error *err)
{
	auto_free char *enabled = file_read(dir, "cgroup.subtree_control", 4096);
	char change[32] = "", *end = change;

	for (int i = 0; i < CGROUP_CONTROLLERS; i++)
		if (plan->limits[i] &&
		    !(enabled && text_lists(enabled, cgroup_controllers[i], " \n")))
			end = stpcpy(stpcpy(stpcpy(end, "+"), cgroup_controllers[i]), " ");
	return *change ? set(dir, "cgroup.subtree_control", change, err) : 0;
}

static int let_init_enter(int dir, const struct cgroup_plan *plan, struct sbx_error *err)
{
	if (plan->owner != geteuid() &&
	    fchownat(dir, "cgroup.procs", plan->owner, (gid_t)-1, 0) < 0)
		return fail_errno(err, "hand a cgroup to user %u", plan->owner);
	return 0;
}

/* Running out of memory ends a whole command, not whichever of its processes is largest. */
static int prepare_v2(int dir, const struct cgroup_plan *plan, struct sbx_error *err)
{
	if (plan->limits[CGROUP_MEMORY] && set(dir, "memory.oom.group", "1", err) < 0)
		return -1;
	return let_init_enter(dir, plan, err);
}

static int create_v2(const struct cgroup_plan *plan, struct cgroup *group, struct sbx_error *err)
{
	int parent = group->parents[0] = open_parent(plan->parents[0], err);

	if (parent < 0)
		return -1;
	if (plan->leave_parent) {
		auto_fd leaf = make_dir(parent, OWN_LEAF, err);

		if (leaf < 0 || set(leaf, "cgroup.procs", "0", err) < 0)
			return -1;
		group->left_parent = true;
	}
	if (hand_down(parent, plan, err) < 0 ||
	    (group->top = make_locked(parent, group->name, err)) < 0 ||
	    hand_down(group->top, plan, err) < 0 || let_init_enter(group->top, plan, err) < 0 ||
	    (group->init = make_dir(group->top, "init", err)) < 0 ||
	    (group->dirs[0] = make_dir(group->top, "work", err)) < 0)
		return -1;
	for (int i = 0; i < CGROUP_CONTROLLERS; i++)
		if (plan->limits[i] && write_limit(2, group->dirs[0], i, plan->limits[i], err) < 0)
			return -1;
	return prepare_v2(group->dirs[0], plan, err);
}

static int create_v1(const struct cgroup_plan *plan, struct cgroup *group, struct sbx_error *err)
{
	for (int i = 0; i < CGROUP_CONTROLLERS; i++)
		if (plan->limits[i] &&
		    ((group->parents[i] = open_parent(plan->parents[i], err)) < 0 ||
		     (group->dirs[i] = make_locked(group->parents[i], group->name, err)) < 0 ||
		     write_limit(1, group->dirs[i], i, plan->limits[i], err) < 0))
			return -1;
	return 0;
}

int cgroup_create(const struct cgroup_plan *plan, const char *id, struct cgroup *group,
		  struct sbx_error *err)
{
	*group = cgroup_none();
	group->version = plan->version;
	if (!plan->version)
		return 0;
	print_into(group->name, PREFIX "%s", id);
	return plan->version == 2 ? create_v2(plan, group, err) : create_v1(plan, group, err);
}

int cgroup_create_child(const struct cgroup_plan *plan, const struct cgroup *sandbox, uint32_t id,
			struct cgroup *group, struct sbx_error *err)
{
	int parent = sandbox->dirs[CGROUP_MEMORY];

	*group = cgroup_none();
	if (!plan->version || !plan->limits[CGROUP_MEMORY])
		return 0;
	group->version = plan->version;
	print_into(group->name, "%" PRIu32, id);
	/* From here on the sandbox's group holds other groups, each of which dies alone. */
	if (plan->version == 2 && (set(parent, "memory.oom.group", "0", err) < 0 ||
				   set(parent, "cgroup.subtree_control", "+memory", err) < 0))
		return -1;
	group->parents[0] = fd_dup(parent);
	group->dirs[0] = make_dir(group->parents[0], group->name, err);
	if (group->dirs[0] < 0)
		return -1;
	return plan->version == 2 ? prepare_v2(group->dirs[0], plan, err) : 0;
}

int cgroup_open_entries(const struct cgroup *group, const struct cgroup *sandbox, int *fds,
			struct sbx_error *err)
{
	int count = 0;

	for (int i = 0; i < CGROUP_CONTROLLERS; i++) {
		int dir = group->dirs[i] >= 0 ? group->dirs[i] : sandbox->dirs[i];

		if (dir < 0)
			continue;
		/* Unlike cgroup.procs, `tasks` does not take the host's global fork lock. */
		fds[count] = sandbox->version == 2 ? openat(dir, ".", O_RDONLY | O_CLOEXEC)
						   : openat(dir, "tasks", O_WRONLY | O_CLOEXEC);
		if (fds[count] < 0) {
			while (count > 0)
				fd_close(&fds[--count]);
			return fail_errno(err, "open a cgroup for the command");
		}
		count++;
	}
	return count;
}

int cgroup_watch_memory(const struct cgroup *sandbox, int *event, struct sbx_error *err)
{
	int dir = sandbox->dirs[CGROUP_MEMORY];

	*event = -1;
	if (sandbox->version != 1 || dir < 0)
		return 0;

	auto_fd control = openat(dir, "memory.oom_control", O_RDWR | O_CLOEXEC);

	/* A group inherits oom_kill_disable, under which a command would hang at its limit. */
	if (control < 0 || fd_write_all(control, "0", 1) < 0 ||
	    (*event = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) < 0)
		return fail_errno(err, "watch the cgroup's memory");
	return set(dir, "cgroup.event_control", text_of("%d %d", *event, control).text, err);
}

/* The number after a key, or without a key the file's only number. */
static uint64_t get(int dir, const char *file, const char *key)
{
	auto_free char *text = dir < 0 ? NULL : file_read(dir, file, 1 << 16);

	return !text ? 0 : key ? text_field(text, key) : strtoull(text, NULL, 10);
}

struct cgroup_usage cgroup_read_usage(const struct cgroup *group)
{
	int dir = group->dirs[CGROUP_MEMORY];

	if (group->version == 2)
		return (struct cgroup_usage){
			.cpu_us = get(dir, "cpu.stat", "usage_usec"),
			.peak_bytes = get(dir, "memory.peak", NULL),
			.oom_kills = get(dir, "memory.events", "oom_kill"),
			.refused_forks = get(dir, "pids.events", "max"),
		};
	return (struct cgroup_usage){
		.peak_bytes = get(dir, "memory.max_usage_in_bytes", NULL),
		.oom_kills = get(dir, "memory.oom_control", "oom_kill"),
		.refused_forks = get(group->dirs[CGROUP_PIDS], "pids.events", "max"),
	};
}

bool cgroup_freeze(const struct cgroup *group, bool frozen)
{
	return group->version == 2 &&
	       file_write(group->dirs[0], "cgroup.freeze", frozen ? "1" : "0") == 0;
}

/* The kernel refuses to remove a cgroup that holds a process, so this can harm nothing. */
static bool remove_tree(int parent, const char *name, int depth)
{
	if (unlinkat(parent, name, AT_REMOVEDIR) == 0 || errno == ENOENT)
		return true;

	auto_dir dir = depth > 0 ? dir_open(parent, name) : NULL;

	for_each_entry(entry, dir)
		if (entry->d_type == DT_DIR)
			remove_tree(dirfd(dir), entry->d_name, depth - 1);
	return unlinkat(parent, name, AT_REMOVEDIR) == 0;
}

/* While it hands controllers down, no process can enter the cgroup that we were started in. */
static void return_to_parent(int parent)
{
	/* One at a time: the kernel refuses a whole line if one in it was turned off at boot. */
	for (int i = 0; i < CGROUP_CONTROLLERS; i++)
		file_write(parent, "cgroup.subtree_control",
			   text_of("-%s", cgroup_controllers[i]).text);
	if (file_write(parent, "cgroup.procs", "0") == 0)
		unlinkat(parent, OWN_LEAF, AT_REMOVEDIR);
}

bool cgroup_remove(struct cgroup *group)
{
	bool removed = true;

	for (int i = 0; i < CGROUP_CONTROLLERS; i++)
		if (group->parents[i] >= 0)
			removed &= remove_tree(group->parents[i], group->name, 2);
	if (removed && group->left_parent)
		return_to_parent(group->parents[0]);
	if (removed)
		cgroup_close(group);
	return removed;
}

void cgroup_close(struct cgroup *group)
{
	for (int i = 0; i < CGROUP_CONTROLLERS; i++) {
		fd_close(&group->parents[i]);
		fd_close(&group->dirs[i]);
	}
	fd_close(&group->top);
	fd_close(&group->init);
	group->version = 0;
}

static bool is_ours(const char *name)
{
	const char *id = text_after(name, PREFIX);

	return id && strlen(id) == 12 && strspn(id, HEX_DIGITS) == 12;
}

void cgroup_sweep(const struct cgroup *sandbox)
{
	for (int i = 0; i < CGROUP_CONTROLLERS; i++) {
		int parent = sandbox->parents[i];
		auto_dir dir = parent < 0 ? NULL : dir_open(parent, ".");

		for_each_entry(entry, dir) {
			if (!is_ours(entry->d_name) || !strcmp(entry->d_name, sandbox->name))
				continue;

			auto_fd other = openat(parent, entry->d_name, O_RDONLY | O_CLOEXEC);

			if (other >= 0 && flock(other, LOCK_EX | LOCK_NB) == 0)
				remove_tree(parent, entry->d_name, 2);
		}
	}
}

void cgroup_remove_stale(const char *path)
{
	const char *name = strrchr(path, '/');

	for (int waited_ms = 0;
	     name && is_ours(name + 1) && !remove_tree(AT_FDCWD, path, 2) && waited_ms < 1000;
	     waited_ms++)
		usleep(1000);
}
