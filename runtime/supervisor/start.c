/* Starts a sandbox whose plan has been made. */
#include "runtime/supervisor/sandbox.h"

#include "base/fd.h"
#include "runtime/supervisor/audit.h"
#include "runtime/supervisor/command.h"
#include "runtime/supervisor/init_channel.h"
#include "runtime/supervisor/layers.h"
#include "runtime/supervisor/ports.h"
#include "runtime/supervisor/status.h"
#include "runtime/supervisor/storage.h"
#include "runtime/supervisor/trees.h"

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
					       : ports_take(sandbox, &message, err)) < 0)
			return -1;
		awaited -= message.type == INIT_ROOT || message.type == INIT_NETWORK ||
			   message.type == INIT_READY;
	}
	return 0;
}

int sandbox_start(struct sandbox *sandbox, struct sbx_error *err)
{
	struct plan *plan = &sandbox->plan;

	if (storage_create(sandbox, err) < 0 || layers_create(sandbox, err) < 0 ||
	    guard_open(&sandbox->guard, err) < 0 || trees_open_all(plan, err) < 0 ||
	    (!sandbox->init && sandbox_spawn_init(sandbox, err) < 0) ||
	    (plan->cgroup.version == 1 && create_cgroup(sandbox, err) < 0) ||
	    send_plan(sandbox, err) < 0 || storage_record(sandbox, err) < 0 ||
	    guard_fill(&sandbox->guard, err) < 0 || commands_watch_memory(sandbox, err) < 0 ||
	    egress_prepare(sandbox, err) < 0 || ports_publish(sandbox, err) < 0)
		return -1;
	cgroup_sweep(&sandbox->cgroup);
	if (await_init(sandbox, err) < 0 || init_channel_listen(sandbox, err) < 0)
		return -1;
	status_write(sandbox);
	return audit_start(sandbox, err);
}
