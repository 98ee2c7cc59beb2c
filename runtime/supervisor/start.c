/* Starts a sandbox whose plan has been made. */
#include "runtime/supervisor/sandbox.h"

#include "base/fd.h"
#include "runtime/supervisor/audit.h"
#include "runtime/supervisor/command.h"
#include "runtime/supervisor/init_channel.h"
#include "runtime/supervisor/ports.h"
#include "runtime/supervisor/storage.h"

struct idmap {
	struct stat owned; /* zeroed for a whole range */
	int namespace;
};

/* Most binds have one owner, so the last namespace is kept for the next. Returns the tree. */
static int open_as_owner(const struct plan *plan, struct mount_op op, struct idmap *last,
			 struct sbx_error *err)
{
	struct stat owned = { 0 };
	int tree = -1;

	if (op.owner != OWNER_MAP_RANGE && lstat(op.source, &owned) < 0)
		return fail_errno(err, "open %s", op.source);
	if (last->namespace < 0 || last->owned.st_uid != owned.st_uid ||
	    last->owned.st_gid != owned.st_gid || !last->owned.st_mode != !owned.st_mode) {
		fd_close(&last->namespace);
		*last = (struct idmap){ owned, ns_open_idmap(owned.st_mode ? &owned : NULL,
							     &plan->ns, err) };
	}
	if (last->namespace >= 0)
		tree = rootfs_open_tree(&op, last->namespace, err);
	if (tree < 0 && op.owner == OWNER_MAP_IF_ABLE)
		tree = rootfs_open_tree(&op, -1, err);
	if (tree < 0)
		return fail_advise(
			err,
			"root's commands run under another id, which takes an idmapped mount; name a user who can use %s with --user",
			op.source);
	return tree;
}

/* The store is root's alone, so an overlay's upper layer is opened here for any user. */
static int open_trees(const struct plan *plan, struct mount_op *op, struct idmap *last,
		      struct sbx_error *err)
{
	if (op->owner != OWNER_AS_IS && (op->tree = open_as_owner(plan, *op, last, err)) < 0)
		return -1;
	if (!op->overlay || !plan->ns.privileged)
		return 0;

	struct mount_op dir = { MOUNT_BIND, .source = op->overlay->dir, .writable = true,
				.owner = op->owner };

	op->overlay->tree = op->owner == OWNER_AS_IS ? rootfs_open_tree(&dir, -1, err)
						     : open_as_owner(plan, dir, last, err);
	return op->overlay->tree < 0 ? -1 : 0;
}

static int open_owned_trees(struct plan *plan, struct sbx_error *err)
{
	struct idmap last = { .namespace = -1 };
	int status = 0;

	for_each_mount(op, &plan->rootfs)
		if ((status = open_trees(plan, op, &last, err)) < 0)
			break;
	fd_close(&last.namespace);
	/* If a mount beneath the workspace could not be idmapped, --user would not help. */
	if (status < 0)
		storage_refuse_mounts(plan, err);
	return status;
}

struct launch {
	int program, channel;
};

/* Runs in the new namespaces, perhaps in the supervisor's own memory, so it allocates nothing. */
static int become_init(void *argument)
{
	const struct launch *launch = argument;
	struct sbx_error err;

	if (dup2(launch->channel, STDIN_FILENO) >= 0 && ns_keep_capabilities() == 0)
		execveat(launch->program, "", (char *[]){ "sbx-init", NULL }, (char *[]){ NULL },
			 AT_EMPTY_PATH);
	error_set_errno(&err, "start sbx-init");
	channel_post(launch->channel, INIT_FAILED, WITH_ERROR(&err));
	return 1;
}

static int create_cgroup(struct sandbox *sandbox, struct sbx_error *err)
{
	sandbox->plan.cgroup.owner = sandbox->plan.ns.host_uid;
	return cgroup_create(&sandbox->plan.cgroup, sandbox->entry.record.id.text, &sandbox->cgroup,
			     err);
}

/* In the new user namespace root cannot run another user's private file, so that one is copied. */
static int open_program(const char *path)
{
	auto_fd file = open(path, O_RDONLY | O_CLOEXEC);
	struct stat status;

	if (file < 0 || fstat(file, &status) < 0 || status.st_uid == geteuid() ||
	    status.st_mode & S_IXOTH)
		return fd_take(&file);

	auto_fd copy = fd_of_memory("", 0);

	return fd_copy(file, copy, UINT64_MAX) < 0 ? -1 : fd_take(&copy);
}

/* A program of its own, and not a fork, so that it holds nothing of the caller's. */
int sandbox_spawn_init(struct sandbox *sandbox, struct sbx_error *err)
{
	char path[PATH_MAX];
	auto_pair(ends);

	if (path_of_helper("sbx-init", path, err) < 0 ||
	    (sandbox->plan.cgroup.version == 2 && create_cgroup(sandbox, err) < 0))
		return -1;
	if (channel_pair(ends) < 0)
		return fail_errno(err, "make a channel to init");
	sandbox->channel.fd = fd_take(&ends[0]);

	auto_fd program = open_program(path);

	if (program < 0)
		return fail_errno(err, "start %s", path);
	sandbox->init = ns_spawn(become_init, &(struct launch){ program, ends[1] },
				 sandbox->cgroup.init, err);
	return MIN(sandbox->init, 0);
}

static int send_plan(struct sandbox *sandbox, struct sbx_error *err)
{
	const struct plan *plan = &sandbox->plan;
	const struct buffer *denied = policy_list(plan->policy, KEY_SYSCALLS_DENY);
	struct init_plan sent = { plan->ns,
				  plan->rootfs,
				  plan->filter,
				  plan->env,
				  *policy_list(plan->policy, KEY_HOST_PORTS),
				  plan->cwd,
				  plan->max_processes,
				  plan->cores,
				  plan->cgroup.version,
				  .persistent = plan->purpose.persistent,
				  .has_egress = plan->egress != EGRESS_DENY,
				  .may_vfork = !strings_hold(denied, "vfork") };

	if (ns_is_mapped_by_parent(&plan->ns) && ns_map_ids(sandbox->init, &plan->ns, err) < 0)
		return -1;
	/* If init has failed already, its last message says why. */
	if (init_plan_send(sandbox->channel.fd, sent) < 0 && errno != EPIPE && errno != ECONNRESET)
		return fail_errno(err, "send init its plan");
	return 0;
}

static int take_listeners(struct sandbox *sandbox, struct message *message, struct sbx_error *err)
{
	const struct init_port *host = message_body(message, init_port);

	for (size_t i = 0; i < message->fd_count; i++) {
		struct gateway_listener listener = { i ? LISTEN_DNS : LISTEN_EGRESS };

		if (host)
			listener = (struct gateway_listener){ LISTEN_HOST_PORT,
							      { host->port, host->port } };
		if (ports_add(sandbox, listener, &message->fds[i], err) < 0)
			return -1;
	}
	return 0;
}

/*
 * Takes what init hands over as it starts. No command exists yet, so init can still be believed. A
 * one-off run does not wait for the last steps: its command is queued behind them.
 */
static int await_init(struct sandbox *sandbox, struct sbx_error *err)
{
	const struct plan *plan = &sandbox->plan;
	bool listens = plan->egress != EGRESS_DENY || policy_has(plan->policy, KEY_HOST_PORTS);

	for (int awaited = 1 + listens + plan->purpose.persistent; awaited > 0;) {
		auto_message message = { 0 };

		if (init_channel_receive(sandbox, &message, err) < 0)
			return -1;
		if ((message.type == INIT_ROOT ? overmounts_watch(sandbox, &message, err)
					       : take_listeners(sandbox, &message, err)) < 0)
			return -1;
		awaited -= message.type == INIT_ROOT || message.type == INIT_NETWORK ||
			   message.type == INIT_READY;
	}
	return 0;
}

int sandbox_start(struct sandbox *sandbox, struct sbx_error *err)
{
	struct plan *plan = &sandbox->plan;

	if (storage_create(sandbox, err) < 0 || guard_open(&sandbox->guard, err) < 0 ||
	    open_owned_trees(plan, err) < 0 ||
	    (!sandbox->init && sandbox_spawn_init(sandbox, err) < 0) ||
	    (plan->cgroup.version == 1 && create_cgroup(sandbox, err) < 0) ||
	    send_plan(sandbox, err) < 0 || storage_record(sandbox, err) < 0 ||
	    guard_fill(&sandbox->guard, err) < 0 || commands_watch_memory(sandbox, err) < 0 ||
	    egress_prepare(sandbox, err) < 0 || ports_publish(sandbox, err) < 0)
		return -1;
	cgroup_sweep(&sandbox->cgroup);
	if (await_init(sandbox, err) < 0 || init_channel_listen(sandbox, err) < 0)
		return -1;
	return audit_start(sandbox, err);
}
