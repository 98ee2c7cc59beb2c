/* Starts and stops a sandbox. Runs in the supervisor, which trusts its caller but not init. */
#include "runtime/supervisor/sandbox.h"

#include <signal.h>

#include <sys/stat.h>

#include "base/fd.h"
#include "base/path.h"
#include "base/process.h"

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
		dir_refuse_mounts(plan, err);
	return status;
}

static int fork_init(struct sandbox *sandbox, struct sbx_error *err)
{
	struct plan *plan = sandbox->plan;
	int ends[2];

	if (channel_pair(ends) < 0)
		return fail_errno(err, "make a channel to init");
	sandbox->init = ns_fork(sandbox->cgroup.init, err);
	if (sandbox->init == 0)
		init_main(plan, ends[1]);
	fd_close(&ends[1]);
	sandbox->channel.fd = ends[0];
	if (sandbox->init < 0)
		return -1;
	if (ns_is_mapped_by_parent(&plan->ns) && ns_map_ids(sandbox->init, &plan->ns, err) < 0)
		return -1;
	/* If init has failed already, its last words say why. */
	if (ns_is_mapped_by_parent(&plan->ns) && channel_post(ends[0], INIT_MAPPED) < 0 &&
	    errno != EPIPE)
		return fail_errno(err, "tell init to go on");
	for_each_mount(op, &plan->rootfs) {
		fd_close(&op->tree);
		if (op->overlay)
			fd_close(&op->overlay->tree);
	}
	return 0;
}

static int take_listeners(struct sandbox *sandbox, struct message *message, struct sbx_error *err)
{
	for (size_t i = 0; i < message->fd_count; i++) {
		struct gateway_listener listener = { i ? LISTEN_DNS : LISTEN_EGRESS };

		if (message->type == INIT_HOST_PORT)
			listener = (struct gateway_listener){
				LISTEN_HOST_PORT, { (uint16_t)message->id, (uint16_t)message->id }
			};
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
	const struct plan *plan = sandbox->plan;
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

int sandbox_start(struct sandbox *sandbox, struct plan *plan, int loop, struct sbx_error *err)
{
	*sandbox = (struct sandbox){
		.plan = plan,
		.loop = loop,
		.id = plan->id,

		.cgroup = cgroup_none(),

		.dir = -1,
		.memory.fd = -1,
		.memory_again.fd = -1,
		.overmounts = { { -1, -1 }, -1, .notices.fd = -1 },
		.egress = { .program = -1, .outer = -1, .channel.fd = -1 },
		.total.summary = { .enforced = plan->enforced, .unenforced = plan->unenforced },
	};
	init_channel_open(sandbox);
	if (dir_create(sandbox, err) < 0 || open_owned_trees(plan, err) < 0 ||
	    cgroup_create(&plan->cgroup, plan->id, &sandbox->cgroup, err) < 0 ||
	    fork_init(sandbox, err) < 0 || dir_record(sandbox, err) < 0 ||
	    tasks_watch_memory(sandbox, err) < 0 || egress_prepare(sandbox, err) < 0 ||
	    ports_publish(sandbox, err) < 0)
		return -1;
	cgroup_sweep(&sandbox->cgroup);
	if (await_init(sandbox, err) < 0 || init_channel_listen(sandbox, err) < 0)
		return -1;
	return audit_start(sandbox, err);
}

/* When init has been reaped, every process in its namespace is gone. */
static void kill_init(struct sandbox *sandbox)
{
	if (sandbox->init > 0) {
		kill(sandbox->init, SIGKILL);
		process_reap(sandbox->init);
	}
	sandbox->init = 0;
}

void sandbox_lose(struct sandbox *sandbox, const struct sbx_error *why)
{
	sandbox->lost = true;
	sandbox->loss = *why;
	kill_init(sandbox);
	watch_close(&sandbox->channel);
	while (!LIST_EMPTY(&sandbox->tasks))
		task_abandon(LIST_FIRST(&sandbox->tasks), why);
}

void sandbox_doom(struct sandbox *sandbox, const struct sbx_error *why)
{
	if (sandbox->init > 0 && !sandbox->loss.code) {
		sandbox->loss = *why;
		kill(sandbox->init, SIGKILL);
	}
}

void sandbox_deny_to(struct sandbox *sandbox, struct result *result, unsigned reason,
		     const char *target, const char *detail, uint64_t count)
{
	struct denial denial = result_deny(&sandbox->total, reason, target, detail, count);

	audit_denial(sandbox, &denial);
	if (result)
		result_deny(result, reason, target, detail, count);
}

void sandbox_deny(struct sandbox *sandbox, unsigned reason, const char *target, const char *detail)
{
	struct task *task;

	sandbox_deny_to(sandbox, NULL, reason, target, detail, 1);
	LIST_FOREACH(task, &sandbox->tasks, siblings)
		result_deny(&task->result, reason, target, detail, 1);
}

void sandbox_begin_result(const struct sandbox *sandbox, struct result *result)
{
	const struct plan *plan = sandbox->plan;

	result->summary.enforced = plan->enforced;
	result->summary.unenforced = plan->unenforced;
	if (policy_has(plan->policy, KEY_PRINCIPAL))
		buffer_printf(&result->principal, "%s", policy_text(plan->policy, KEY_PRINCIPAL));
}

int sandbox_pause(struct sandbox *sandbox, bool paused, struct sbx_error *err)
{
	int number = paused ? SIGSTOP : SIGCONT;

	if (sandbox->paused != paused && !cgroup_freeze(&sandbox->cgroup, paused) &&
	    !init_channel_ask(sandbox, &(struct message){ INIT_SIGNAL_ALL, WITH_BODY(number) },
			      10000))
		return fail(err, EPIPE, "the sandbox's init does not answer");
	sandbox->paused = paused;
	return 0;
}

/* A process leaves its cgroup a moment after it has been reaped. */
static void remove_cgroup(struct cgroup *cgroup)
{
	for (int waited_us = 0; !cgroup_remove(cgroup) && waited_us < 2000000; waited_us += 200)
		usleep(200);
	cgroup_close(cgroup);
}

void sandbox_stop(struct sandbox *sandbox, const char *reason)
{
	bool holds_cgroup = sandbox->cgroup.init >= 0;
	bool emptied = !sandbox->plan->purpose.persistent && !sandbox->task_count;

	egress_stop(sandbox);
	/* Once init is alone, it need not be waited for, unless its cgroup is to be removed. */
	if (!emptied && sandbox->channel.events && !holds_cgroup &&
	    init_channel_ask(sandbox, &(struct message){ INIT_END }, 200))
		sandbox->init = 0;
	/* Let go of the mounts first, so that it is init that pays for taking them down. */
	overmounts_close(&sandbox->overmounts);
	if (!emptied || holds_cgroup) {
		struct sbx_error why = { ECANCELED, "the sandbox was ended" };

		if (reason && *reason)
			error_set(&why, ECANCELED, "the sandbox has expired: %s", reason);
		sandbox_lose(sandbox, &why);
		overmounts_move_unexpected(sandbox);
	}
	init_channel_close(sandbox);
	watch_close(&sandbox->memory);
	watch_close(&sandbox->memory_again);
	for_each_item(struct cgroup, spent, &sandbox->spent_cgroups)
		cgroup_close(spent);
	remove_cgroup(&sandbox->cgroup);
	dir_release(sandbox, sandbox->last_task || sandbox->registered);
	audit_end(sandbox);
	buffer_free(&sandbox->spent_cgroups);
	result_free(&sandbox->total);
}
