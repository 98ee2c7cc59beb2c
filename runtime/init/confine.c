/* How init confines itself, and so every command. None starts until the last step has succeeded. */
#include "runtime/init/init.h"

#include <grp.h>
#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/socket.h>

#include "base/fd.h"
#include "runtime/init/listeners.h"

static int leave_caller(struct init *init, struct sbx_error *err)
{
	if (fd_close_others(&init->channel, 1) < 0 || fd_silence_standard() < 0 || setsid() < 0)
		return fail_errno(err, "leave the caller's descriptors and session");
	/* When the host runs out of memory, the sandbox is the first to go. */
	if (file_write(AT_FDCWD, "/proc/self/oom_score_adj", "1000") < 0)
		return fail_errno(err, "write /proc/self/oom_score_adj");
	prctl(PR_SET_NAME, "sbx-init");
	process_reset_signals();
	umask((umask(0) & 077) | 022);
	return 0;
}

static int leave_network(UNUSED struct init *init, struct sbx_error *err)
{
	return link_unshare(err);
}

static int await_plan(struct init *init, struct sbx_error *err)
{
	return (init->plan = init_plan_receive(init->channel, &init->plan_message, err)) ? 0 : -1;
}

static int copy_mounts(UNUSED struct init *init, struct sbx_error *err)
{
	return unshare(CLONE_NEWNS) < 0 ? fail_ns(err, "make the mount namespace") : 0;
}

static int take_identity(struct init *init, struct sbx_error *err)
{
	const struct ns_plan *ns = &init->plan->ns;

	if (!ns_is_mapped_by_parent(ns) && ns_map_ids(0, ns, err) < 0)
		return -1;
	if (ns->drops_groups && setgroups(0, NULL) < 0)
		return fail_errno(err, "leave the caller's groups");
	if (ns_become(ns->uid, ns->gid, err) < 0)
		return -1;
	/* Even if init is stopped. After the change of ids, which would clear it. */
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	return sethostname(ns->hostname, strlen(ns->hostname)) < 0
		       ? fail_ns(err, "set the host name")
		       : 0;
}

static int begin_network(struct init *init, struct sbx_error *err)
{
	return link_begin(&init->link, init->plan->has_egress, err);
}

static int build_root(struct init *init, struct sbx_error *err)
{
	auto_fd mounts = open("/proc/self/ns/mnt", O_RDONLY | O_CLOEXEC);

	if (mounts < 0)
		return fail_errno(err, "open the mount namespace");
	if (rootfs_build(&init->plan->rootfs, &init->root, err) < 0)
		return -1;
	if (channel_post(init->channel, INIT_ROOT,
			 .fds = { init->root.root, init->root.backing, mounts }, 3) < 0)
		return fail_errno(err, "hand the root to the supervisor");
	return 0;
}

static int show_interfaces(struct init *init, struct sbx_error *err)
{
	return rootfs_show_interfaces(&init->plan->rootfs, &init->root, err);
}

static int enter_root(struct init *init, struct sbx_error *err)
{
	int status = rootfs_enter(&init->plan->rootfs, &init->root, err);

	fd_close(&init->root.root);
	fd_close(&init->root.backing);
	return status;
}

static int finish_network(struct init *init, struct sbx_error *err)
{
	return link_set_up(&init->link, init->plan->ns.gid, err) < 0 ||
			       link_finish(&init->link, err) < 0
		       ? -1
		       : listeners_send(init->channel, &init->link, &init->plan->host_ports, err);
}

/*
 * With cgroup v2, init keeps CAP_SYS_ADMIN over the sandbox's own namespaces, for one purpose: to
 * give each command a cgroup namespace. It cannot have one itself, since `nsdelegate` would then
 * bar it from the commands' cgroup.
 */
static int drop_privilege(struct init *init, struct sbx_error *err)
{
	/* Root in an image keeps some. Init then needs CAP_SYS_RESOURCE to read others' tags. */
	uint64_t for_commands =
		init->plan->ns.uid ? 0 : CAPS_OVER_FILES | CAPS_OVER_IDS | 1 << CAP_KILL;

	if (prctl(PR_SET_DUMPABLE, 0) < 0)
		return fail_errno(err, "make init undumpable");
	return ns_drop_privilege(
		for_commands | (for_commands ? 1ULL << CAP_SYS_RESOURCE : 0) |
			(init->plan->cgroup_version == 2 ? 1ULL << CAP_SYS_ADMIN : 0),
		for_commands, err);
}

static int prepare_landlock(struct init *init, struct sbx_error *err)
{
	return landlock_prepare(&init->plan->rootfs, &init->ruleset, err);
}

static int apply_landlock(struct init *init, struct sbx_error *err)
{
	return landlock_apply(init->ruleset, err);
}

static int load_filter(struct init *init, struct sbx_error *err)
{
	auto_fd listener = -1;

	if (getrandom(&init->cookie, sizeof(init->cookie), 0) != sizeof(init->cookie))
		return fail_errno(err, "get random bytes");
	if (filter_load(&init->plan->filter, init->cookie, &listener, err) < 0)
		return -1;
	if (listener >= 0 && channel_post(init->channel, INIT_FILTER, .fds = { listener }, 1) < 0)
		return fail_errno(err, "hand the filter's listener to the supervisor");
	return 0;
}

static int open_loop(struct init *init, struct sbx_error *err)
{
	init->loop = init->requests.loop = init->deaths.loop = init->sockets.loop = loop_open();
	if (init->loop < 0 || watch_set(&init->requests, EPOLLIN) < 0 ||
	    signals_watch(&init->deaths, SIGNALS(SIGCHLD)) < 0)
		return fail_errno(err, "set up init's event loop");
	return 0;
}

typedef int step(struct init *init, struct sbx_error *err);

static int take_steps(struct init *init, step *const *steps, struct sbx_error *err)
{
	for (; *steps; steps++)
		if ((*steps)(init, err) < 0)
			return -1;
	return 0;
}

/* On a thread of its own. Threads share a root, but not capabilities or a filter. */
static step *const root_steps[] = {
	build_root,       /* needs the host's tree in view */
	show_interfaces,  /* needs the host's /sys in view */
	enter_root,       /* and now it is gone, for every thread */
	prepare_landlock, /* names paths in the new root */
	NULL,
};

static int make_root(struct worker *work)
{
	return take_steps(CONTAINER_OF(work, struct init, root_work), root_steps, &work->err);
}

static int begin_root(struct init *init, struct sbx_error *err)
{
	return worker_start(&init->root_work, make_root, err);
}

static int await_root(struct init *init, struct sbx_error *err)
{
	return worker_finish(&init->root_work, err);
}

/* clang-format off */
static step *const confine_steps[] = {
	leave_caller,   /* first: closes whatever the caller left open across exec */
	open_loop,      /* blocks SIGCHLD, which the threads must inherit */
	leave_network,  /* the slowest step, and it needs no plan */
	await_plan,     /* which the supervisor has been making meanwhile */
	copy_mounts,    /* only now: planning may have set off an automount */
	take_identity,  /* before there are threads; from here on, never the host's root */
	begin_network,  /* needs the host's /proc */
	begin_root,     /* runs root_steps, which take longer than the next three */
	finish_network,  /* the last to need a capability */
	drop_privilege, /* sets no_new_privs for the filter and Landlock */
	load_filter,    /* on this thread only, so that the other can still mount */
	await_root,     /* init has one thread again: the confined one */
	apply_landlock, /* last: its rules name paths in the new root */
	NULL,
};
/* clang-format on */

int init_confine(struct init *init, struct sbx_error *err)
{
	return take_steps(init, confine_steps, err);
}
