/* Starts and stops a sandbox. Runs in the supervisor, which trusts its caller but not init. */
#include "runtime/supervisor/sandbox.h"

#include <signal.h>

#include <sys/stat.h>

#include "base/fd.h"
#include "base/path.h"
#include "base/process.h"

struct idmap {
	uid_t owner;
	gid_t group;
	int namespace;
};

/* Most binds have one owner, so the last namespace is kept for the next. */
static int open_as_owner(const struct plan *plan, struct mount_op *op, struct idmap *last,
			 struct sbx_error *err)
{
	struct stat status;

	if (lstat(op->source, &status) < 0)
		return fail_errno(err, "open %s", op->source);
	if (last->namespace < 0 || last->owner != status.st_uid || last->group != status.st_gid) {
		fd_close(&last->namespace);
		*last = (struct idmap){ status.st_uid, status.st_gid,
					ns_open_idmap(status.st_uid, status.st_gid, &plan->ns,
						      err) };
	}
	if (last->namespace >= 0)
		op->tree = rootfs_open_tree(op, last->namespace, err);
	if (op->tree < 0 && op->owner == OWNER_MAP_IF_ABLE)
		op->tree = rootfs_open_tree(op, -1, err);
	if (op->tree < 0)
		return fail_advise(
			err,
			"root's commands run under another id, which takes an idmapped mount; name a user who can use %s with --user",
			op->source);
	return 0;
}

static int open_owned_trees(struct plan *plan, struct sbx_error *err)
{
	struct idmap last = { .namespace = -1 };
	int status = 0;

	for (size_t i = 0; status == 0 && i < plan->rootfs.count; i++)
		if (plan->rootfs.ops[i].owner != OWNER_AS_IS)
			status = open_as_owner(plan, &plan->rootfs.ops[i], &last, err);
	fd_close(&last.namespace);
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
	if (plan->ns.privileged && ns_map_ids(sandbox->init, &plan->ns, err) < 0)
		return -1;
	/* If init has failed already, its last words say why. */
	if (plan->ns.privileged && channel_post(ends[0], INIT_MAPPED) < 0 && errno != EPIPE)
		return fail_errno(err, "tell init to go on");
	for (size_t i = 0; i < plan->rootfs.count; i++)
		fd_close(&plan->rootfs.ops[i].tree);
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

	for (int awaited = 1 + listens + plan->persistent; awaited > 0;) {
		auto_message message = { 0 };

		if (talk_receive(sandbox, &message, err) < 0)
			return -1;
		if ((message.type == INIT_ROOT ? covers_watch(sandbox, &message, err)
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

		.folder = -1,
		.memory.fd = -1,
		.memory_again.fd = -1,
		.covers = { { -1, -1 }, -1, .notices.fd = -1 },
		.egress = { .program = -1, .channel.fd = -1 },
		.total.summary = { .enforced = plan->enforced, .unenforced = plan->unenforced },
	};
	talk_open(sandbox);
	if (folder_create(sandbox, err) < 0 || open_owned_trees(plan, err) < 0 ||
	    cgroup_create(&plan->cgroup, plan->id, &sandbox->cgroup, err) < 0 ||
	    fork_init(sandbox, err) < 0 || tasks_watch_memory(sandbox, err) < 0 ||
	    egress_prepare(sandbox, err) < 0 || ports_publish(sandbox, err) < 0)
		return -1;
	cgroup_sweep(&sandbox->cgroup);
	if (await_init(sandbox, err) < 0 || talk_listen(sandbox, err) < 0)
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
	    !talk_until_done(sandbox, &(struct message){ INIT_SIGNAL_ALL, WITH_BODY(number) },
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
	bool emptied = !sandbox->plan->persistent && !sandbox->task_count;

	egress_stop(sandbox);
	/* Once init is alone, it need not be waited for, unless its cgroup is to be removed. */
	if (!emptied && sandbox->channel.events && !holds_cgroup &&
	    talk_until_done(sandbox, &(struct message){ INIT_END }, 200))
		sandbox->init = 0;
	/* Let go of the mounts first, so that it is init that pays for taking them down. */
	covers_close(&sandbox->covers);
	if (!emptied || holds_cgroup) {
		struct sbx_error why = { ECANCELED, "the sandbox was ended" };

		if (reason && *reason)
			error_set(&why, ECANCELED, "the sandbox has expired: %s", reason);
		sandbox_lose(sandbox, &why);
		covers_set_strays_aside(sandbox);
	}
	talk_close(sandbox);
	watch_close(&sandbox->memory);
	watch_close(&sandbox->memory_again);
	for_each_item(struct cgroup, spent, &sandbox->spent_cgroups)
		cgroup_close(spent);
	remove_cgroup(&sandbox->cgroup);
	folder_close(sandbox);
	audit_end(sandbox);
	buffer_free(&sandbox->spent_cgroups);
	result_free(&sandbox->total);
}
