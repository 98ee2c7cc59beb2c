/* Turns what init and the cgroup report of a command's end into its result. Init is not trusted. */
#include <inttypes.h>
#include <sys/eventfd.h>
#include <sys/statvfs.h>

#include "base/fd.h"
#include "runtime/protocol/init.h"
#include "runtime/supervisor/audit.h"
#include "runtime/supervisor/command.h"
#include "runtime/supervisor/guarding.h"
#include "runtime/supervisor/storage.h"

/* The cgroup that counts this command alone, if there is one. */
static const struct cgroup *counted_by(const struct command *command)
{
	return command->sandbox->plan.purpose.persistent ? &command->cgroup
							 : &command->sandbox->cgroup;
}

/* A command's cgroup stays for as long as the jobs that it left behind. */
static void retire_cgroup(struct sandbox *sandbox, struct cgroup *cgroup)
{
	struct buffer *spent = &sandbox->spent_cgroups;
	size_t kept = 0;

	if (!cgroup->version)
		return;
	buffer_push(spent, *cgroup);
	for_each_item(struct cgroup, group, spent)
		if (!cgroup_remove(group))
			memmove(spent->data + sizeof(*group) * kept++, group, sizeof(*group));
	spent->size = kept * sizeof(*cgroup);
}

static void conclude(struct command *command, bool alone)
{
	struct sandbox *sandbox = command->sandbox;

	guarding_end(sandbox, &command->result, alone);
	buffer_append(&command->result.published, sandbox->total.published);
	if (!sandbox->plan.purpose.persistent && storage_has_changes(sandbox))
		memcpy(command->result.summary.kept, sandbox->entry.record.id.text,
		       SANDBOX_ID_LENGTH);
	if (sandbox->audit >= 0) {
		json_t *ending = result_describe_ending(&command->result);

		json_object_set_new(ending, "task", json_integer(command->id));
		audit_write(sandbox, "exit", ending);
	}
	watch_close(&command->clock);
	sandbox->running_count--;
	sandbox->work_ended = true;
	command->running = false;
	command_collect_output(command);
	if (command->ended)
		command->ended(command);
	work_finish(&command->work, &command->result);
	retire_cgroup(sandbox, &command->cgroup);
	if (!command->kept)
		command_free(command);
}

void command_abandon(struct command *command, const struct sbx_error *why)
{
	struct summary *summary = &command->result.summary;

	result_fail(&command->result, why);
	if (why->code == ECANCELED) {
		summary->ended = SBX_ENDED_CANCELLED;
		summary->exit_code = -1;
		summary->signal = SIGKILL;
	}
	summary->wall_us = clock_now_us() - command->started_us;
	conclude(command, true);
}

#define deny_limit(command, ...) \
	sandbox_deny_to((command)->sandbox, &(command)->result, __VA_ARGS__)

static bool is_disk_full(const struct sandbox *sandbox)
{
	struct statvfs space;

	return fstatvfs(sandbox->overmounts.root.backing, &space) == 0 &&
	       (!space.f_bavail || !space.f_favail);
}

static void note_limits(struct command *command, const struct init_exit *report,
			uint64_t refused_forks)
{
	const struct plan *plan = &command->sandbox->plan;
	enum sbx_ending ended = command->result.summary.ended;

	if (ended == SBX_ENDED_MEMORY)
		deny_limit(command, DENIED_MEMORY, "memory",
			   text_of_bytes(plan->cgroup.limits[CGROUP_MEMORY]).text, 1);
	if (ended == SBX_ENDED_TIMEOUT)
		deny_limit(command, DENIED_TIMEOUT, "timeout", text_of_ms(command->timeout_ms).text,
			   1);
	if (refused_forks > command->refused_forks_before)
		deny_limit(command, DENIED_PIDS, "pids",
			   text_of("%" PRIu64, plan->cgroup.limits[CGROUP_PIDS]).text,
			   refused_forks - command->refused_forks_before);
	if (is_disk_full(command->sandbox))
		deny_limit(command, DENIED_DISK, "disk",
			   text_of_bytes(plan->rootfs.disk_bytes).text, 1);
	if (report->unrouted && plan->egress == EGRESS_DENY)
		deny_limit(command, DENIED_NO_NETWORK, "*", "", report->unrouted);
}

/* The command was told that its data had been taken, so only sbx knows better. */
static void fail_if_cut_off(struct sbx_result *result)
{
	struct sbx_error err;

	for_each_item(struct denial, denial, &result->denials)
		if (denial->reason == REFUSED_UNSENT && !sbx_result_status(result)) {
			error_set(
				&err, EPIPE,
				"the command succeeded, but not all that it sent to %s has arrived",
				denial->target);
			result_fail(result, &err);
		}
}

static bool leads_to_mount(const struct plan *plan, const char *path)
{
	for_each_op(op, &plan->rootfs)
		if (path_below(op->target, path))
			return true;
	return false;
}

/* Programs keep their own files under names with a dot, and Go in ~/go. */
static void note_lost_work(struct command *command)
{
	const struct plan *plan = &command->sandbox->plan;
	enum { MAX_LOST = 8 };
	char path[PATH_MAX];
	int told = 0;

	if (plan->home_name || plan->image || plan->purpose.persistent || !plan->workspace ||
	    plan_find_writer(plan, plan->home))
		return;

	auto_dir home = dir_open(command->sandbox->overmounts.root.root, plan->home + 1);

	if (home && file_is_same(dirfd(home), "", AT_FDCWD, plan->home))
		return;
	for_each_entry(entry, home)
		if (*entry->d_name != '.' && strcmp(entry->d_name, "go") != 0 &&
		    print_into(path, "%s/%s", plan->home, entry->d_name) > 0 &&
		    !leads_to_mount(plan, path) && overmounts_has_content(command->sandbox, path) &&
		    told++ < MAX_LOST)
			deny_limit(command, NOTE_LOST_WORK, path, "", 1);
}

static void finish(struct command *command, const struct init_exit *report)
{
	struct sandbox *sandbox = command->sandbox;
	const struct plan *plan = &sandbox->plan;
	struct summary *summary = &command->result.summary;
	struct cgroup_usage usage = cgroup_read_usage(counted_by(command));
	int status = (int)report->wait_status;

	summary->wall_us = clock_now_us() - command->started_us;
	summary->cpu_us = usage.cpu_us ? usage.cpu_us : report->cpu_us;
	summary->peak_bytes = usage.peak_bytes ? usage.peak_bytes : report->peak_bytes;
	summary->ended = WIFSIGNALED(status) ? SBX_ENDED_SIGNAL : SBX_ENDED_EXIT;
	if (summary->ended == SBX_ENDED_EXIT && command->result.error.size)
		summary->ended = SBX_ENDED_ERROR;
	/* A command that had ended by itself before the kill arrived keeps its own status. */
	if (command->killed_for != SBX_ENDED_EXIT && status == SIGKILL)
		summary->ended = command->killed_for;
	if (usage.oom_kills && plan->cgroup.limits[CGROUP_MEMORY]) {
		summary->ended = SBX_ENDED_MEMORY;
		status = SIGKILL;
	}
	summary->exit_code = WIFSIGNALED(status) ? -1 : WEXITSTATUS(status);
	summary->signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
	if (plan->purpose.persistent && plan->cgroup.limits[CGROUP_PIDS])
		usage.refused_forks += cgroup_read_usage(&sandbox->cgroup).refused_forks;
	note_limits(command, report, usage.refused_forks);
	sandbox->total.summary.cpu_us += summary->cpu_us;
	egress_collect(sandbox, plan->purpose.persistent || command->killed_for != SBX_ENDED_EXIT
					? REPORT_NOW
				: status ? REPORT_AFTER_FAILURE
					 : REPORT_AFTER_SUCCESS);
	fail_if_cut_off(&command->result);
	note_lost_work(command);
	conclude(command, report->alone && report->writes == sandbox->writes);
}

void command_hear(struct sandbox *sandbox, struct message *message)
{
	const struct init_command *about =
		message->body_size >= sizeof(*about) ? message->body : NULL;
	const struct init_spawn_failure *failure = message_body(message, init_spawn_failure);
	const struct init_exit *report = message_body(message, init_exit);
	struct command *command;
	struct sbx_error err;

	if (message->type == INIT_IDLE && message_body(message, init_idle))
		return guarding_hear_idle(sandbox, message_body(message, init_idle)->writes);
	TAILQ_FOREACH(command, &sandbox->commands, siblings)
		if (about && command->running && command->id == about->command)
			break;
	if (!command)
		return;
	if (message->type == INIT_EXITED && report) {
		finish(command, report);
	} else if (message->type == INIT_TERMINAL && message->fd_count && command->work.waiter &&
		   command->work.waiter->got_terminal) {
		command->work.waiter->got_terminal(command->work.waiter, fd_take(&message->fds[0]));
	} else if (message->type == INIT_SPAWN_FAILED && failure) {
		message_failure(message, &err);
		result_fail(&command->result, &err);
		if (failure->in_exec && err.code == EACCES &&
		    (sandbox->plan.enforced & CONTROL_PROGRAMS))
			deny_limit(command,
				   sandbox->plan.rootfs.lists_programs ? DENIED_UNLISTED_PROGRAM
								       : DENIED_PROGRAM,
				   command->program, "", 1);
	}
}

/*
 * cgroup v1 kills one process, and says so before it does. Look for a little while, and then end
 * the rest of that command, as v2 would.
 */
static void check_memory(struct watch *timer)
{
	struct sandbox *sandbox = CONTAINER_OF(timer, struct sandbox, memory_again);

	for_each_running(command, sandbox)
		if (cgroup_read_usage(counted_by(command)).oom_kills)
			command_kill(command, SBX_ENDED_MEMORY);
	timer_set(timer, sandbox->memory_checks_left-- > 0 ? 2 : 0);
}

static void notice_memory(struct watch *watch)
{
	struct sandbox *sandbox = CONTAINER_OF(watch, struct sandbox, memory);

	eventfd_read(watch->fd, &(eventfd_t){ 0 });
	sandbox->memory_checks_left = 500;
	check_memory(&sandbox->memory_again);
}

int commands_watch_memory(struct sandbox *sandbox, struct sbx_error *err)
{
	sandbox->memory = watch_of(sandbox->loop, -1, notice_memory);
	sandbox->memory_again = watch_of(sandbox->loop, -1, check_memory);
	if (cgroup_watch_memory(&sandbox->cgroup, &sandbox->memory.fd, err) < 0)
		return -1;
	if (sandbox->memory.fd >= 0 && watch_set(&sandbox->memory, EPOLLIN) < 0)
		return fail_errno(err, "watch the cgroup's memory");
	return 0;
}
