/* Makes namespaces and decides who a process is in them. Runs before any command exists. */
#include "ns/ns.h"

#include <sched.h>
#include <sys/capability.h>
#include <sys/prctl.h>

#include "base/fd.h"

enum {
	/* Not 0: tar, pip and others behave differently, and then fail, when they think so. */
	ROOT_CALLER_ID = 1000,
	/* The start of the range that systemd's table of ids leaves unused. */
	SPARE_HOST_IDS = 0x70000000,
	NOBODY = 65534,
};

int ns_probe(struct ns_plan *plan, struct sbx_error *err)
{
	plan->uid = plan->host_uid = geteuid();
	plan->gid = plan->host_gid = getegid();
	if (plan->uid != 0 && plan->gid == 0)
		return fail(
			err, EPERM,
			"commands must not run in the host's group 0; start sbx under another group, with `sg GROUP`");
	if (plan->uid != 0 && group_member(0) && !(plan->drops_groups = ns_find_subordinates(plan)))
		return fail(
			err, EPERM,
			"commands must not have the host's group 0, and only with subordinate ids can sbx drop it; install uidmap and give this user a range in /etc/subgid, or take the user out of that group");
	if (plan->uid != 0)
		return 0;

	auto_free char *map = file_read(AT_FDCWD, "/proc/self/uid_map", 1 << 16);
	char *next = map;

	if (!map)
		return fail_errno(err, "read /proc/self/uid_map");
	strtoul(next, &next, 10);

	unsigned long outside = strtoul(next, &next, 10), count = strtoul(next, &next, 10);

	plan->uid = plan->gid = ROOT_CALLER_ID;
	/* Root in a namespace with one id, as under `unshare -r`, is an ordinary user. */
	if (outside != 0 && count == 1 && !strcmp(next, "\n"))
		return 0;
	plan->privileged = true;
	plan->every_id = count == UINT32_MAX;
	/* An id of its own, so that no other process of the host may trace or signal it. */
	plan->host_uid = plan->every_id ? SPARE_HOST_IDS + (uid_t)getpid() : NOBODY;
	plan->host_gid = plan->host_uid;
	return 0;
}

bool ns_take_range(struct ns_plan *plan)
{
	/* The first few are taken by single ids. Two sandboxes that share one still cannot meet. */
	enum { FIRST_SLOT = 64, SLOTS = 4000 };

	if (!plan->privileged)
		return plan->ranged = geteuid() != 0 && ns_find_subordinates(plan);
	if (!plan->every_id)
		return false;
	plan->first_uid = plan->first_gid =
		SPARE_HOST_IDS + (FIRST_SLOT + (uint32_t)getpid() % SLOTS) * NS_RANGE;
	plan->host_uid = plan->first_uid + plan->uid;
	plan->host_gid = plan->first_gid + plan->gid;
	return plan->ranged = true;
}

int ns_explain(struct sbx_error *err)
{
	static const struct {
		const char *path, *value, *advice;
	} switches[] = {
		{ "/proc/sys/user/max_user_namespaces", "0\n",
		  "user namespaces are turned off: run `sysctl user.max_user_namespaces=65536` as root" },
		{ "/proc/sys/kernel/unprivileged_userns_clone", "0\n",
		  "user namespaces are turned off: run `sysctl kernel.unprivileged_userns_clone=1` as root" },
		{ "/proc/sys/kernel/apparmor_restrict_unprivileged_userns", "1\n",
		  "AppArmor restricts user namespaces: run `sbx-ctl doctor --apparmor | sudo tee /etc/apparmor.d/sbx-local | sudo apparmor_parser -r`" },
	};

	for_each_row(row, switches) {
		auto_free char *value = file_read(AT_FDCWD, row->path, 64);

		if (value && !strcmp(value, row->value))
			return fail_advise(err, "%s", row->advice);
	}
	if (err->code == ENOSPC)
		return fail_advise(
			err,
			"raise user.max_user_namespaces and the others in /proc/sys/user, also in any container around sbx");
	if (err->code == EPERM)
		return fail_advise(
			err,
			"a container, a chroot or another sandbox around sbx must permit user namespaces");
	return -1;
}

/* No id is mapped yet, so only ambient capabilities survive exec. ns_drop_privilege clears them. */
int ns_keep_capabilities(void)
{
	/* Those over files are also what an overlay copies files up with. */
	const uint32_t needed = CAPS_OVER_FILES | CAPS_OVER_IDS | 1U << CAP_DAC_READ_SEARCH |
				1U << CAP_KILL | 1U << CAP_SETPCAP | 1U << CAP_NET_BIND_SERVICE |
				1U << CAP_NET_ADMIN | 1U << CAP_SYS_ADMIN | 1U << CAP_SYS_RESOURCE |
				1U << CAP_MKNOD | 1U << CAP_SETFCAP;
	struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3 };
	int status =
		capset(&header, (struct __user_cap_data_struct[2]){ { needed, needed, needed } });

	for (unsigned long capability = 0; status == 0 && capability < 32; capability++)
		if (needed >> capability & 1)
			status = prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, capability, 0, 0);
	return status;
}

pid_t ns_spawn(int (*function)(void *), void *argument, int cgroup, struct sbx_error *err)
{
	const int flags = CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWIPC | CLONE_NEWUTS;
	/* With cgroup v2, init must see the commands' cgroups, so only they get that namespace. */
	pid_t pid = cgroup < 0 ? process_vfork(function, argument, flags | CLONE_NEWCGROUP)
			       : process_fork(flags | CLONE_VFORK, cgroup, 0);

	if (pid == 0)
		_exit(function(argument));
	if (pid > 0)
		return pid;
	error_set_errno(err, "make the namespaces");
	if (cgroup >= 0 && (err->code == EACCES || err->code == ENOENT))
		return fail_advise(
			err,
			"start sbx from within the delegated tree that holds limits.cgroup_parent");
	return ns_explain(err);
}

static int write_process_file(pid_t pid, const char *name, const char *text, struct sbx_error *err)
{
	struct short_text path =
		pid ? text_of("/proc/%d/%s", pid, name) : text_of("/proc/self/%s", name);

	return file_write(AT_FDCWD, path.text, text) < 0 ? fail_ns(err, "write %s", path.text) : 0;
}

static int write_map(pid_t pid, const char *name, unsigned inside, unsigned outside,
		     bool keep_others, struct sbx_error *err)
{
	char map[128];
	int used = print_into(map, "%u %u 1\n", inside, outside);

	if (keep_others && inside > 0 && inside < SPARE_HOST_IDS)
		used += snprintf(map + used, sizeof(map) - (size_t)used, "0 0 %u\n", inside);
	if (keep_others && inside + 1 < SPARE_HOST_IDS)
		snprintf(map + used, sizeof(map) - (size_t)used, "%u %u %u\n", inside + 1,
			 inside + 1, SPARE_HOST_IDS - inside - 1);
	return write_process_file(pid, name, map, err);
}

static int write_range(pid_t pid, const struct ns_plan *plan, struct sbx_error *err)
{
	struct short_text map = text_of("0 %u %u\n", plan->first_uid, NS_RANGE);

	return write_process_file(pid, "uid_map", map.text, err) < 0
		       ? -1
		       : write_process_file(pid, "gid_map", map.text, err);
}

int ns_map_ids(pid_t pid, const struct ns_plan *plan, struct sbx_error *err)
{
	if (plan->ranged)
		return plan->privileged ? write_range(pid, plan, err)
					: ns_map_subordinates(pid, plan, err);
	/* Only newgidmap leaves setgroups allowed, and only if it maps a subordinate id. */
	if (plan->drops_groups)
		return ns_map_subordinates(pid, plan, err);
	if (write_process_file(pid, "setgroups", "deny", err) < 0 ||
	    write_map(pid, "uid_map", plan->uid, plan->host_uid, false, err) < 0)
		return -1;
	return write_map(pid, "gid_map", plan->gid, plan->host_gid, false, err);
}

int ns_become(uid_t uid, gid_t gid, struct sbx_error *err)
{
	if (setresgid(gid, gid, gid) < 0 || setresuid(uid, uid, uid) < 0)
		return fail_errno(err, "become user %u and group %u", uid, gid);
	return 0;
}

static int end_at_once(UNUSED void *argument)
{
	return 0;
}

/* Other owners keep their ids: the kernel lets nobody write a file whose group has none. */
static int map_owner(pid_t pid, const struct stat *owned, const struct ns_plan *plan,
		     struct sbx_error *err)
{
	if (write_map(pid, "uid_map", owned->st_uid, plan->host_uid, plan->every_id, err) < 0)
		return -1;
	return write_map(pid, "gid_map", owned->st_gid, plan->host_gid, plan->every_id, err);
}

int ns_open_idmap(const struct stat *owned, const struct ns_plan *plan, struct sbx_error *err)
{
	/* A process keeps its credentials, and so its namespace, until it is reaped. */
	pid_t pid = process_vfork(end_at_once, NULL, CLONE_NEWUSER | CLONE_FILES);
	struct short_text path = text_of("/proc/%d/ns/user", pid);
	int fd = -1;

	if (pid < 0)
		return fail_ns(err, "make a user namespace");
	if ((owned ? map_owner(pid, owned, plan, err) : write_range(pid, plan, err)) == 0 &&
	    (fd = open(path.text, O_RDONLY | O_CLOEXEC)) < 0)
		error_set_errno(err, "open %s", path.text);
	process_reap(pid);
	return fd;
}

int ns_drop_privilege(uint64_t keep, uint64_t bound, struct sbx_error *err)
{
	cap_t kept = cap_init();
	int status = kept ? 0 : -1;

	/* EINVAL: past the last one that this kernel has. */
	for (cap_value_t capability = 0; status == 0 && capability < 64; capability++) {
		if (!(bound >> capability & 1) && cap_drop_bound(capability) < 0) {
			status = errno == EINVAL && capability > CAP_SYS_ADMIN ? 0 : -1;
			break;
		}
		if (keep >> capability & 1)
			status = cap_set_flag(kept, CAP_PERMITTED, 1, &capability, CAP_SET) |
				 cap_set_flag(kept, CAP_EFFECTIVE, 1, &capability, CAP_SET);
	}
	if (status < 0 || cap_set_proc(kept) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
		status = fail_errno(err, "drop capabilities");
	cap_free(kept);
	return status;
}
