/* One command, from the request to its result. Runs in the supervisor, which keeps the clock. */
#include "runtime/supervisor/sandbox.h"

#include <inttypes.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/statvfs.h>
#include <sys/wait.h>

#include "base/json.h"
#include "base/text.h"

/* The cgroup that counts this command alone, if there is one. */
static const struct cgroup *counted_by(const struct task *task)
{
	return task->sandbox->plan->purpose.persistent ? &task->cgroup : &task->sandbox->cgroup;
}

static void time_out(struct watch *clock)
{
	watch_close(clock);
	task_kill(CONTAINER_OF(clock, struct task, clock), SBX_ENDED_TIMEOUT);
}

static int send_spawn(struct sandbox *sandbox, struct task *task, const struct message *request,
		      size_t pipe_count, struct sbx_error *err)
{
	struct message spawn = *request;
	int count =
		cgroup_open_entries(&task->cgroup, &sandbox->cgroup, spawn.fds + pipe_count, err);

	if (count < 0)
		return -1;
	spawn.type = INIT_SPAWN;
	spawn.id = task->id;
	spawn.fd_count = pipe_count + (size_t)count;

	/* If init has failed, its last words are on their way and will end this task. */
	int status = init_channel_send(sandbox, &spawn) < 0 && errno != EPIPE && errno != ECONNRESET
			     ? fail_errno(err, "pass the command to init")
			     : 0;

	while (spawn.fd_count > pipe_count)
		fd_close(&spawn.fds[--spawn.fd_count]);
	return status;
}

static int launch(struct sandbox *sandbox, struct task *task, const struct message *request,
		  struct sbx_error *err)
{
	const struct plan *plan = sandbox->plan;
	size_t pipe_count;
	const struct command_header *header = command_check(request, &pipe_count);

	if (!header)
		return fail(err, EBADMSG, "received a malformed command");
	if (sandbox->task_count == MAX_COMMANDS)
		return fail(err, EAGAIN, "the sandbox is running %d commands, the most that it can",
			    MAX_COMMANDS);
	if (sandbox->paused)
		return fail(err, EBUSY, "the sandbox is paused; resume it first");
	if (plan->purpose.persistent) {
		egress_collect(sandbox, REPORT_NOW);
		if (plan->cgroup.limits[CGROUP_PIDS])
			task->refused_forks_before =
				cgroup_read_usage(&sandbox->cgroup).refused_forks;
		if (cgroup_create_child(&plan->cgroup, &sandbox->cgroup, task->id, &task->cgroup,
					err) < 0)
			return -1;
	}
	task->timeout_ms =
		header->timeout_ms ? header->timeout_ms : policy_number(plan->policy, KEY_TIMEOUT);
	if (task->timeout_ms < COMMAND_NO_TIMEOUT && timer_set(&task->clock, task->timeout_ms) < 0)
		return fail_errno(err, "set the timeout");
	if (audit_command(sandbox, "command", task->id, request, err) < 0)
		return -1;

	struct buffer words = message_strings(request, sizeof(*header));

	snprintf(task->program, sizeof(task->program), "%s", strings_next(&words, words.data));
	task->started_us = clock_now_us();
	return send_spawn(sandbox, task, request, pipe_count, err);
}

int task_start(struct sandbox *sandbox, struct task *task, const struct message *request,
	       struct sbx_error *err)
{
	/* 0 is no task's id. */
	task->id = ++sandbox->last_task ? sandbox->last_task : ++sandbox->last_task;
	task->cgroup = cgroup_none();
	task->clock = watch_of(sandbox->loop, -1, time_out);
	task->killed_for = SBX_ENDED_EXIT;
	sandbox_begin_result(sandbox, &task->result);
	if (launch(sandbox, task, request, err) < 0) {
		watch_close(&task->clock);
		cgroup_remove(&task->cgroup);
		cgroup_close(&task->cgroup);
		return -1;
	}
	if (sandbox->egress.failure.code)
		result_deny(&task->result, DENIED_NO_GATEWAY, "gateway",
			    sandbox->egress.failure.message, 1);
	task->sandbox = sandbox;
	LIST_INSERT_HEAD(&sandbox->tasks, task, siblings);
	sandbox->task_count++;
	return 0;
}

void task_signal(struct task *task, int number)
{
	if (task->sandbox)
		init_channel_post(task->sandbox, INIT_SIGNAL, task->id, WITH_BODY(number));
}

void task_kill(struct task *task, enum sbx_ending why)
{
	if (task->sandbox && task->killed_for == SBX_ENDED_EXIT) {
		task->killed_for = why;
		init_channel_post(task->sandbox, INIT_KILL, task->id);
	}
}

/* A command's cgroup stays for as long as the jobs that it left behind. */
static void retire_cgroup(struct sandbox *sandbox, struct cgroup *cgroup)
{
	struct buffer *spent = &sandbox->spent_cgroups;
	size_t kept = 0;

	if (!cgroup->version)
		return;
	buffer_add(spent, cgroup, sizeof(*cgroup));
	for_each_item(struct cgroup, group, spent)
		if (!cgroup_remove(group))
			memmove(spent->data + sizeof(*group) * kept++, group, sizeof(*group));
	spent->size = kept * sizeof(*cgroup);
}

static void conclude(struct task *task)
{
	struct sandbox *sandbox = task->sandbox;

	overmounts_move_unexpected(sandbox);
	buffer_add(&task->result.published, sandbox->total.published.data,
		   sandbox->total.published.size);
	if (!sandbox->plan->purpose.persistent && dir_has_changes(sandbox))
		memcpy(task->result.summary.kept, sandbox->id, SANDBOX_ID_LENGTH);
	if (audit_is_on(sandbox)) {
		json_t *ending = result_describe_ending(&task->result);

		json_object_set_new(ending, "task", json_integer(task->id));
		audit_note(sandbox, "exit", ending);
	}
	watch_close(&task->clock);
	LIST_REMOVE(task, siblings);
	sandbox->task_count--;
	task->sandbox = NULL;

	struct cgroup cgroup = task->cgroup;

	task->ended(task);
	retire_cgroup(sandbox, &cgroup);
}

void task_abandon(struct task *task, const struct sbx_error *why)
{
	struct summary *summary = &task->result.summary;

	result_fail(&task->result, why);
	if (why->code == ECANCELED) {
		summary->ended = SBX_ENDED_CANCELLED;
		summary->exit_code = -1;
		summary->signal = SIGKILL;
	}
	summary->wall_us = clock_now_us() - task->started_us;
	conclude(task);
}

static void deny_limit(struct task *task, enum reason reason, const char *target, const char *limit,
		       uint64_t count)
{
	sandbox_deny_to(task->sandbox, &task->result, reason, target, limit, count);
}

static bool is_disk_full(const struct sandbox *sandbox)
{
	struct statvfs space;

	return fstatvfs(sandbox->overmounts.root.backing, &space) == 0 &&
	       (!space.f_bavail || !space.f_favail);
}

static void note_limits(struct task *task, const struct exit_report *report, uint64_t refused_forks)
{
	const struct plan *plan = task->sandbox->plan;
	enum sbx_ending ended = task->result.summary.ended;
	char pids[24];

	snprintf(pids, sizeof(pids), "%" PRIu64, plan->cgroup.limits[CGROUP_PIDS]);
	if (ended == SBX_ENDED_MEMORY)
		deny_limit(task, DENIED_MEMORY, "memory",
			   text_of_bytes(plan->cgroup.limits[CGROUP_MEMORY]).text, 1);
	if (ended == SBX_ENDED_TIMEOUT)
		deny_limit(task, DENIED_TIMEOUT, "timeout", text_of_ms(task->timeout_ms).text, 1);
	if (refused_forks > task->refused_forks_before)
		deny_limit(task, DENIED_PIDS, "pids", pids,
			   refused_forks - task->refused_forks_before);
	if (is_disk_full(task->sandbox))
		deny_limit(task, DENIED_DISK, "disk", text_of_bytes(plan->rootfs.disk_bytes).text,
			   1);
	if (report->unrouted)
		deny_limit(task, DENIED_NO_NETWORK, "*", "", report->unrouted);
}

static void finish(struct task *task, const struct exit_report *report)
{
	struct sandbox *sandbox = task->sandbox;
	const struct plan *plan = sandbox->plan;
	struct summary *summary = &task->result.summary;
	struct cgroup_usage usage = cgroup_read_usage(counted_by(task));
	int status = (int)report->wait_status;

	summary->wall_us = clock_now_us() - task->started_us;
	summary->cpu_us = usage.cpu_us ? usage.cpu_us : report->cpu_us;
	summary->peak_bytes = usage.peak_bytes ? usage.peak_bytes : report->peak_bytes;
	summary->ended = WIFSIGNALED(status) ? SBX_ENDED_SIGNAL : SBX_ENDED_EXIT;
	if (summary->ended == SBX_ENDED_EXIT && task->result.error.size)
		summary->ended = SBX_ENDED_ERROR;
	/* A command that had ended by itself before the kill arrived keeps its own status. */
	if (task->killed_for != SBX_ENDED_EXIT && status == SIGKILL)
		summary->ended = task->killed_for;
	if (usage.oom_kills && plan->cgroup.limits[CGROUP_MEMORY]) {
		summary->ended = SBX_ENDED_MEMORY;
		status = SIGKILL;
	}
	summary->exit_code = WIFSIGNALED(status) ? -1 : WEXITSTATUS(status);
	summary->signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
	if (plan->purpose.persistent && plan->cgroup.limits[CGROUP_PIDS])
		usage.refused_forks += cgroup_read_usage(&sandbox->cgroup).refused_forks;
	note_limits(task, report, usage.refused_forks);
	sandbox->total.summary.cpu_us += summary->cpu_us;
	egress_collect(sandbox, plan->purpose.persistent || task->killed_for != SBX_ENDED_EXIT
					? REPORT_NOW
				: status ? REPORT_AFTER_FAILURE
					 : REPORT_AFTER_SUCCESS);
	conclude(task);
}

void task_hear(struct sandbox *sandbox, struct message *message)
{
	const struct exit_report *report = message_body(message, struct exit_report);
	struct sbx_error err;
	struct task *task;

	LIST_FOREACH(task, &sandbox->tasks, siblings)
		if (task->id == message->id)
			break;
	if (!task)
		return;
	if (message->type == INIT_EXITED && report) {
		finish(task, report);
	} else if (message->type == INIT_TERMINAL && message->fd_count) {
		task->opened_terminal(task, fd_take(&message->fds[0]));
	} else if (message->type == INIT_SPAWN_FAILED) {
		message_failure(message, &err);
		result_fail(&task->result, &err);
		if (err.code == EACCES && text_after(err.message, "cannot run") &&
		    (sandbox->plan->enforced & CONTROL_PROGRAMS))
			deny_limit(task,
				   sandbox->plan->rootfs.lists_programs ? DENIED_UNLISTED_PROGRAM
									: DENIED_PROGRAM,
				   task->program, "", 1);
	}
}

/*
 * cgroup v1 kills one process, and says so before it does. Look for a little while, and then end
 * the rest of that command, as v2 would.
 */
static void check_memory(struct watch *timer)
{
	struct sandbox *sandbox = CONTAINER_OF(timer, struct sandbox, memory_again);
	struct task *task;

	LIST_FOREACH(task, &sandbox->tasks, siblings)
		if (cgroup_read_usage(counted_by(task)).oom_kills)
			task_kill(task, SBX_ENDED_MEMORY);
	timer_set(timer, sandbox->memory_checks_left-- > 0 ? 2 : 0);
}

static void notice_memory(struct watch *watch)
{
	struct sandbox *sandbox = CONTAINER_OF(watch, struct sandbox, memory);

	eventfd_read(watch->fd, &(eventfd_t){ 0 });
	sandbox->memory_checks_left = 500;
	check_memory(&sandbox->memory_again);
}

int tasks_watch_memory(struct sandbox *sandbox, struct sbx_error *err)
{
	sandbox->memory = watch_of(sandbox->loop, -1, notice_memory);
	sandbox->memory_again = watch_of(sandbox->loop, -1, check_memory);
	if (cgroup_watch_memory(&sandbox->cgroup, &sandbox->memory.fd, err) < 0)
		return -1;
	if (sandbox->memory.fd >= 0 && watch_set(&sandbox->memory, EPOLLIN) < 0)
		return fail_errno(err, "watch the cgroup's memory");
	return 0;
}
