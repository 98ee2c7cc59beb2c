/*
 * The library's commands. A command has a connection of its own and an event loop, which holds that
 * and its streams. The caller's thread does the relaying, in sbx_command_step and sbx_command_wait.
 */
#include "libsbx/client.h"

#include <signal.h>

#include "base/process.h"

enum {
	MAX_STEPS = 16,
	STALLED_MS = 1000
};

struct sbx_command {
	struct sbx_sandbox *sandbox;
	int loop, master, pipes[3];
	struct watch connection, deadline;
	struct streams streams;
	struct buffer output[2];
	size_t output_room;
	bool writes;   /* to a pipe whose reader may go */
	bool answered; /* the connection is good for another request */
	bool over;     /* nothing more will come from the supervisor */
	struct sbx_result *result;
	struct sbx_error failure;
};

static void hear(struct watch *watch)
{
	struct sbx_command *command = CONTAINER_OF(watch, struct sbx_command, connection);
	auto_message answer = { 0 };
	int status = connection_receive(command->sandbox, watch->fd, &answer, &command->failure);

	if (status == 0 && answer.type == REPLY_TERMINAL && answer.fd_count &&
	    command->master < 0) {
		command->master = fd_take(&answer.fds[0]);
		return;
	}
	if (status == 0)
		command->result = result_from(&answer, &command->failure);
	command->answered = command->result;
	command->over = true;
	watch_set(watch, 0);
	streams_finish(&command->streams);
	/* A reader that has stalled may well be why it was cut short. */
	if (command->result && !streams_are_done(&command->streams) &&
	    (sbx_result_ended(command->result) == SBX_ENDED_TIMEOUT ||
	     sbx_result_ended(command->result) == SBX_ENDED_CANCELLED))
		timer_set(&command->deadline, STALLED_MS);
}

static void give_up_output(struct watch *timer)
{
	struct sbx_command *command = CONTAINER_OF(timer, struct sbx_command, deadline);

	watch_close(timer);
	relay_close(&command->streams.relays[1]);
	relay_close(&command->streams.relays[2]);
}

static int connect_stream(struct sbx_command *command, const struct sbx_request *request,
			  int stream, struct sbx_error *err)
{
	struct streams *streams = &command->streams;
	int choice = request->streams[stream];

	command->writes |= choice >= 0 || (stream == 0 && choice == SBX_STREAM_CAPTURE);
	if (choice >= 0 && stream == 2 && request->streams[1] >= 0 &&
	    streams_are_same(request->streams[1], choice))
		choice = SBX_STREAM_MERGE;
	if (choice >= 0)
		return streams_connect(streams, stream, choice, err);
	if (choice == SBX_STREAM_CAPTURE && stream == 0)
		return streams_feed(streams, request->input.data, request->input.size, err);
	if (choice == SBX_STREAM_CAPTURE)
		return streams_capture(streams, stream, &command->output[stream - 1],
				       &command->output_room, err);
	if (choice == SBX_STREAM_PIPE)
		return (command->pipes[stream] = streams_make_pipe(streams, stream, err)) < 0 ? -1
											      : 0;
	if (choice == SBX_STREAM_MERGE && stream == 2)
		return streams_merge(streams, err);
	if (choice != SBX_STREAM_TERMINAL && choice != SBX_STREAM_NULL)
		return fail(err, EINVAL, "stream %d cannot be %d", stream, choice);
	streams->kinds[stream] = choice == SBX_STREAM_TERMINAL ? STREAM_TERMINAL : STREAM_NULL;
	return 0;
}

static int ask(struct sbx_command *command, const struct message *request, struct sbx_error *err)
{
	if ((command->connection.fd = connection_send(command->sandbox, request, err)) < 0)
		return -1;
	return watch_set(&command->connection, EPOLLIN) < 0
		       ? fail_errno(err, "watch the connection")
		       : 0;
}

static int launch(struct sbx_command *command, const struct sbx_request *request,
		  struct sbx_error *err)
{
	struct streams *streams = &command->streams;
	auto_buffer packed = { 0 };

	for (int stream = 0; stream < 3; stream++)
		if (connect_stream(command, request, stream, err) < 0)
			return -1;
	if (request_pack(request, streams->kinds, &packed, err) < 0)
		return -1;

	CLEANUP(message_close_fds)
	struct message exec = { request->type, .data = packed.data, packed.size };

	streams_attach(streams, &exec);
	if (ask(command, &exec, err) < 0)
		return -1;
	if (memchr(streams->kinds, STREAM_TERMINAL, sizeof(streams->kinds)))
		hear(&command->connection);
	if (command->over && !command->result)
		return fail(err, command->failure.code, "%s", command->failure.message);
	return 0;
}

static struct sbx_command *new_command(struct sbx_sandbox *sandbox, struct sbx_error *err)
{
	struct sbx_command *command = malloc(sizeof(*command));

	if (!command)
		return fail_null(fail_memory(err));

	int loop = loop_open();

	if (loop < 0) {
		error_set_errno(err, "make an event loop");
		free(command);
		return NULL;
	}

	*command =
		(struct sbx_command){ .sandbox = sandbox,
				      .loop = loop,
				      .master = -1,
				      .pipes = { -1, -1, -1 },
				      .connection = watch_of(loop, -1, hear),
				      .deadline = watch_of(loop, -1, give_up_output),
				      .output_room = sandbox->output_bytes ? sandbox->output_bytes
									   : SIZE_MAX };
	streams_open(&command->streams, loop, sandbox->persistent);
	return command;
}

struct sbx_command *sbx_command_start(struct sbx_sandbox *sandbox,
				      const struct sbx_request *request, struct sbx_error *err)
{
	struct sbx_command *command = new_command(sandbox, err);

	if (command && launch(command, request, err) == 0)
		return command;
	sbx_command_free(command);
	return NULL;
}

struct sbx_command *sbx_task_follow(struct sbx_sandbox *sandbox, int64_t task,
				    struct sbx_error *err)
{
	struct sbx_command *command = new_command(sandbox, err);

	if (command && ask(command,
			   &(struct message){ REQUEST_WAIT,
					      task > 0 && task <= UINT32_MAX ? (uint32_t)task : 0 },
			   err) == 0)
		return command;
	sbx_command_free(command);
	return NULL;
}

void sbx_command_free(struct sbx_command *command)
{
	if (!command)
		return;
	watch_set(&command->connection, 0);
	if (command->answered) {
		connection_discard(command->connection.fd, &command->streams);
		connection_release(command->sandbox, &command->connection.fd);
	} else if (command->connection.fd >= 0) {
		/* Closing is not enough while a child that the host has forked holds a copy. */
		sbx_command_cancel(command, &command->failure);
	}
	fd_close(&command->connection.fd);
	streams_close(&command->streams);
	for (int stream = 0; stream < 3; stream++)
		fd_close(&command->pipes[stream]);
	watch_close(&command->deadline);
	fd_close(&command->master);
	fd_close(&command->loop);
	buffer_free(&command->output[0]);
	buffer_free(&command->output[1]);
	sbx_result_free(command->result);
	free(command);
}

int sbx_command_fd(const struct sbx_command *command)
{
	return command->loop;
}

static bool has_ended(const struct sbx_command *command)
{
	return command->over && (!command->result || streams_are_done(&command->streams));
}

/* Returns whether it has ended. */
static int advance(struct sbx_command *command, bool waiting, struct sbx_error *err)
{
	CLEANUP(sigpipe_release) UNUSED struct sigpipe_hold hold = sigpipe_hold(command->writes);

	for (int steps = 0; !has_ended(command) && (waiting || steps < MAX_STEPS); steps++) {
		int handled = loop_step(command->loop, waiting ? -1 : 0);

		if (handled < 0)
			return fail_errno(err, "wait for the command");
		if (!handled && !waiting)
			break;
	}
	if (command->over && !command->result)
		return fail(err, command->failure.code, "%s", command->failure.message);
	return has_ended(command);
}

int sbx_command_step(struct sbx_command *command, struct sbx_error *err)
{
	return advance(command, false, err);
}

struct sbx_result *sbx_command_wait(struct sbx_command *command, struct sbx_error *err)
{
	const struct relay *relays = command->streams.relays;

	if (advance(command, true, err) < 0 || streams_check(&command->streams, err) < 0)
		return NULL;

	struct sbx_result *result = command->result;

	result_note_dropped(&result->result, relays[1].dropped + relays[2].dropped,
			    command->sandbox->output_bytes);
	for (int i = 0; i < 2; i++)
		if (!result->result.output[i].data) {
			result->result.output[i] = command->output[i];
			command->output[i] = (struct buffer){ 0 };
		}
	command->result = NULL;
	error_set(&command->failure, EINVAL, "the command's result has been taken already");
	return result;
}

/* The command may have just ended, and its sandbox with it: that is no failure. */
static int nudge(const struct sbx_command *command, int number, struct sbx_error *err)
{
	if (channel_post(command->connection.fd, REQUEST_SIGNAL_OWN, WITH_BODY(number)) < 0 &&
	    errno != EPIPE && errno != ECONNRESET)
		return fail_errno(err, "signal the command");
	return 0;
}

int sbx_command_signal(struct sbx_command *command, int signal, struct sbx_error *err)
{
	if (signal < 1 || signal >= NSIG)
		return fail(err, EINVAL, "there is no signal %d", signal);
	return nudge(command, signal, err);
}

int sbx_command_cancel(struct sbx_command *command, struct sbx_error *err)
{
	return nudge(command, 0, err);
}

const char *sbx_command_output(const struct sbx_command *command, int stream, size_t *size)
{
	return output_of(command->output, stream, size);
}

int sbx_command_take_pipe(struct sbx_command *command, int stream)
{
	return stream >= 0 && stream <= 2 ? fd_take(&command->pipes[stream]) : -1;
}

int sbx_command_terminal(const struct sbx_command *command)
{
	return command->master;
}

int sbx_command_resize(struct sbx_command *command, unsigned rows, unsigned columns,
		       struct sbx_error *err)
{
	struct winsize size = { (unsigned short)rows, (unsigned short)columns };

	return ioctl(command->master, TIOCSWINSZ, &size) < 0
		       ? fail_errno(err, "resize the terminal")
		       : 0;
}

struct sbx_result *sbx_sandbox_exec(struct sbx_sandbox *sandbox, const struct sbx_request *request,
				    struct sbx_error *err)
{
	for (int stream = 0; stream < 3; stream++)
		if (request->streams[stream] == SBX_STREAM_PIPE ||
		    request->streams[stream] == SBX_STREAM_TERMINAL)
			return fail_null(
				fail(err, EINVAL, "a pipe or a terminal needs sbx_command_start"));

	struct sbx_command *command = sbx_command_start(sandbox, request, err);
	struct sbx_result *result = command ? sbx_command_wait(command, err) : NULL;

	sbx_command_free(command);
	return result;
}

struct sbx_result *sbx_run(const struct sbx_policy *policy, const struct sbx_request *request,
			   struct sbx_error *err)
{
	struct sbx_sandbox *sandbox = sandbox_open(policy, (struct creation){ 0 }, err);
	struct sbx_result *result = sandbox ? sbx_sandbox_exec(sandbox, request, err) : NULL;

	sbx_sandbox_free(sandbox);
	return result;
}
