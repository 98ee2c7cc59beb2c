/* Starts a command, signals it and captures its output. The supervisor keeps its clock. */
#include "runtime/supervisor/command.h"

#include "base/fd.h"
#include "runtime/supervisor/audit.h"
#include "runtime/supervisor/init_channel.h"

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
	if (guard_begin(&sandbox->guard, err) < 0)
		return -1;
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
