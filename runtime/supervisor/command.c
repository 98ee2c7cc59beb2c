/* One command, from the request to its result. Runs in the supervisor, which keeps the clock. */
#include "runtime/supervisor/command.h"

#include <inttypes.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/statvfs.h>

#include "base/fd.h"
#include "runtime/supervisor/audit.h"
#include "runtime/supervisor/init_channel.h"
#include "runtime/supervisor/storage.h"

enum { MAX_DRAINS = 256 };

struct drain {
	LIST_ENTRY(drain) siblings;
	struct relay relay;
};

/* Past the limit the pipe is closed, and its writers get SIGPIPE. */
void commands_discard_output(struct sandbox *sandbox, int pipe)
{
	size_t count = 0;

	for_each_listed(drain, &sandbox->drains) {
		count += !drain->relay.done;
		if (drain->relay.done) {
			LIST_REMOVE(drain, siblings);
			free(drain);
		}
	}
	struct drain *drain = count < MAX_DRAINS ? malloc(sizeof(*drain)) : NULL;

	if (!drain) {
		close(pipe);
		return;
	}
	LIST_INSERT_HEAD(&sandbox->drains, drain, siblings);
	relay_start(&drain->relay, sandbox->loop, pipe, -1);
}

/* The cgroup that counts this command alone, if there is one. */
static const struct cgroup *counted_by(const struct command *command)
{
	return command->sandbox->plan.purpose.persistent ? &command->cgroup
							 : &command->sandbox->cgroup;
}

static void time_out(struct watch *clock)
{
	watch_close(clock);
	command_kill(CONTAINER_OF(clock, struct command, clock), SBX_ENDED_TIMEOUT);
}

/* Gives init's copy of a spec the caller's pipes, and new ones for what is to be captured. */
static int connect_streams(struct command *command, const struct spec *asked, struct spec *spec,
			   struct buffer *made, struct sbx_error *err)
{
	const int *next = asked->fds;

	for (int stream = 0; stream < 3; stream++) {
		if (asked->header.streams[stream] == STREAM_PIPE)
			spec->fds[spec->fd_count++] = *next++;
		if (asked->header.streams[stream] != STREAM_CAPTURE)
			continue;

		int pipe = spec_add_pipe(spec, stream, err);

		if (pipe < 0)
			return -1;
		buffer_add(made, &spec->fds[spec->fd_count - 1], sizeof(int));
		if (relay_start_capture(&command->relays[stream - 1], command->sandbox->loop, pipe,
					&command->result.output[stream - 1],
					&command->output_room) < 0)
			return fail_errno(err, "capture output");
	}
	if (asked->header.has_channel)
		spec->fds[spec->fd_count++] = *next;
	return 0;
}

static int send_spawn(struct command *command, const struct spec *asked, struct sbx_error *err)
{
	struct sandbox *sandbox = command->sandbox;
	struct spec spec = { asked->header, asked->cwd, asked->argv, asked->env };
	CLEANUP(fd_close_all) struct buffer made = { 0 };
	struct message spawn = { INIT_SPAWN };
	int count;

	spec.header.command = command->id;
	if (connect_streams(command, asked, &spec, &made, err) < 0 ||
	    (count = cgroup_open_entries(&command->cgroup, &sandbox->cgroup,
					 spec.fds + spec.fd_count, err)) < 0)
		return -1;
	buffer_add(&made, spec.fds + spec.fd_count, (size_t)count * sizeof(int));
	spec.fd_count += (size_t)count;

	int status = spec_pack(&spec, &spawn, err) < 0
			     ? -1
			     : audit_command(sandbox, "command", command->id, asked, err);

	command->started_us = clock_now_us();
	/* If init has failed, its last message is on its way and will end this command. */
	if (status == 0 && init_channel_send(sandbox, &spawn) < 0 && errno != EPIPE &&
	    errno != ECONNRESET)
		status = fail_errno(err, "pass the command to init");
	buffer_free(&spawn.data);
	return status;
}

static int launch(struct command *command, const struct spec *spec, struct sbx_error *err)
{
	struct sandbox *sandbox = command->sandbox;
	const struct plan *plan = &sandbox->plan;

	if (sandbox->entry.record.state == RECORD_EXITED)
		return fail(err, ESRCH, "the sandbox's main command has ended");
	if (sandbox->running_count == MAX_COMMANDS)
		return fail(err, EAGAIN, "the sandbox is running %d commands, the most that it can",
			    MAX_COMMANDS);
	if (sandbox->paused)
		return fail(err, EBUSY, "the sandbox is paused; resume it first");
	if (plan->purpose.persistent) {
		egress_collect(sandbox, REPORT_NOW);
		if (plan->cgroup.limits[CGROUP_PIDS])
			command->refused_forks_before =
				cgroup_read_usage(&sandbox->cgroup).refused_forks;
		if (cgroup_create_child(&plan->cgroup, &sandbox->cgroup, command->id,
					&command->cgroup, err) < 0)
			return -1;
	}
	command->timeout_ms = spec->header.timeout_ms ? spec->header.timeout_ms
						      : policy_number(plan->policy, KEY_TIMEOUT);
	if (command->timeout_ms < SBX_NO_TIMEOUT &&
	    timer_set(&command->clock, command->timeout_ms) < 0)
		return fail_errno(err, "set the timeout");
	return send_spawn(command, spec, err);
}

static char *describe_words(const struct buffer *argv)
{
	char line[256] = "", *end = line;

	for (const char *word = NULL;
	     end < line + sizeof(line) - 8 && (word = strings_next(argv, word));) {
		if (word != argv->data)
			*end++ = ' ';
		text_escape(end, sizeof(line) - (size_t)(end - line), word, strlen(word));
		end += strlen(end);
	}
	return strdup(line);
}

static void signal_work(struct work *work, int number)
{
	struct command *command = CONTAINER_OF(work, struct command, work);

	if (number)
		command_signal(command, number);
	else
		command_kill(command, SBX_ENDED_CANCELLED);
}

struct command *command_start(struct sandbox *sandbox, const struct spec *spec,
			      struct sbx_error *err)
{
	struct command *command = malloc(sizeof(*command));

	if (!command)
		return fail_null(fail_memory(err));
	/* 0 is no command's id. */
	*command = (struct command){
		.sandbox = sandbox,
		.work.signal = signal_work,
		.id = ++sandbox->last_command ? sandbox->last_command : ++sandbox->last_command,
		.words = describe_words(&spec->argv),
		.cgroup = cgroup_none(),
		.clock = watch_of(sandbox->loop, -1, time_out),
		.relays = { relay_none(), relay_none() },
		.output_room = result_output_room(policy_number(sandbox->plan.policy, KEY_OUTPUT))
	};
	TAILQ_INSERT_TAIL(&sandbox->commands, command, siblings);
	print_into(command->program, "%s", spec->argv.size ? spec->argv.data : "");
	sandbox_begin_result(sandbox, &command->result);
	if (launch(command, spec, err) < 0) {
		cgroup_remove(&command->cgroup);
		cgroup_close(&command->cgroup);
		command_free(command);
		return NULL;
	}
	if (sandbox->egress.failure.code)
		result_deny(&command->result, DENIED_NO_GATEWAY, "gateway",
			    sandbox->egress.failure.message, 1);
	command->running = true;
	sandbox->running_count++;
	return command;
}

void command_free(struct command *command)
{
	TAILQ_REMOVE(&command->sandbox->commands, command, siblings);
	watch_close(&command->clock);
	relay_close(&command->relays[0]);
	relay_close(&command->relays[1]);
	result_free(&command->result);
	free(command->words);
	free(command);
}

void commands_close(struct sandbox *sandbox)
{
	for_each_queued(command, &sandbox->commands)
		command_free(command);
	for_each_listed(drain, &sandbox->drains) {
		relay_close(&drain->relay);
		free(drain);
	}
}

void command_collect_output(struct command *command)
{
	for_each_row(relay, command->relays) {
		if (command->running)
			relay_pump(relay);
		else
			relay_drain_pipe(relay, true);
		if (!command->running && relay->from.fd >= 0)
			commands_discard_output(command->sandbox, fd_take(&relay->from.fd));
		result_note_dropped(&command->result, relay->dropped,
				    policy_number(command->sandbox->plan.policy, KEY_OUTPUT));
		relay->dropped = 0;
	}
}

void command_signal(struct command *command, int number)
{
	if (command->running)
		init_channel_post(command->sandbox, INIT_SIGNAL,
				  BODY(init_signal, command->id, number));
}

void command_kill(struct command *command, enum sbx_ending why)
{
	if (command->running && command->killed_for == SBX_ENDED_EXIT) {
		command->killed_for = why;
		init_channel_post(command->sandbox, INIT_KILL,
				  BODY(init_signal, command->id, SIGKILL));
	}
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

static void conclude(struct command *command)
{
	struct sandbox *sandbox = command->sandbox;

	overmounts_move_unexpected(sandbox);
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
	conclude(command);
}

static void deny_limit(struct command *command, enum reason reason, const char *target,
		       const char *limit, uint64_t count)
{
	sandbox_deny_to(command->sandbox, &command->result, reason, target, limit, count);
}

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
	if (report->unrouted)
		deny_limit(command, DENIED_NO_NETWORK, "*", "", report->unrouted);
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
	conclude(command);
}

void command_hear(struct sandbox *sandbox, struct message *message)
{
	const struct init_command *about =
		message->body_size >= sizeof(*about) ? message->body : NULL;
	const struct init_spawn_failure *failure = message_body(message, init_spawn_failure);
	const struct init_exit *report = message_body(message, init_exit);
	struct command *command;
	struct sbx_error err;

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
