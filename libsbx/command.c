/*
 * The library's commands. A command has a connection of its own and an event loop, which holds that
 * and its streams. The caller's thread does the relaying, in sbx_command_step and sbx_command_wait.
 */
#include "libsbx/command.h"

#include "base/fd.h"
#include "base/process.h"
#include "libsbx/connection.h"

enum { MAX_STEPS = 16, STALLED_MS = 1000 };

void client_command_finish(struct sbx_command *command, struct sbx_result *result)
{
	for (int i = 0; result && i < 2; i++)
		if (result->output[i].data)
			buffer_free(&command->result.output[i]);
		else
			result->output[i] = command->result.output[i];
	if (result)
		command->result = result_take(result);
	command->has_result = result;
	command->over = true;
	streams_finish(&command->streams);
	/* A stalled reader may be why it was cut short, so do not wait for that one for ever. */
	if (!streams_are_done(&command->streams) &&
	    (command->result.summary.ended == SBX_ENDED_TIMEOUT ||
	     command->result.summary.ended == SBX_ENDED_CANCELLED))
		timer_set(&command->deadline, STALLED_MS);
}

static void hear(struct watch *watch)
{
	struct sbx_command *command = CONTAINER_OF(watch, struct sbx_command, connection);
	auto_message reply = { 0 };
	auto_result result = { 0 };
	int status = connection_receive(command->sandbox, watch->fd, &reply, &command->failure);

	if (status == 0 && reply.type == REPLY_TERMINAL && reply.fd_count && command->master < 0) {
		command->master = fd_take(&reply.fds[0]);
		return;
	}
	watch_set(watch, 0);
	command->answered = status == 0 && result_unpack(&result, &reply, &command->failure) == 0;
	client_command_finish(command, command->answered ? &result : NULL);
}

static void give_up_output(struct watch *timer)
{
	struct sbx_command *command = CONTAINER_OF(timer, struct sbx_command, deadline);

	watch_close(timer);
	relay_close(&command->streams.relays[1]);
	relay_close(&command->streams.relays[2]);
}

static int connect_stream(struct sbx_command *command, const struct sbx_request *request,
			  struct spec *spec, int stream, struct sbx_error *err)
{
	struct streams *streams = &command->streams;
	int choice = request->streams[stream];
	bool feeds = stream == 0 && choice == SBX_STREAM_CAPTURE;
	auto_fd input = feeds ? fd_of_memory(request->input.data, request->input.size) : -1;

	if (feeds && (choice = input) < 0)
		return fail_errno(err, "hold the command's input");
	command->writes |= choice >= 0;
	if (choice >= 0 && stream == 2 && request->streams[1] >= 0 &&
	    fd_same_file(request->streams[1], choice))
		choice = SBX_STREAM_MERGE;
	if (choice >= 0)
		return streams_connect(streams, spec, stream, choice, err);
	if (choice == SBX_STREAM_CAPTURE || choice == SBX_STREAM_PIPE) {
		int *ours = &command->pipes[stream];

		if ((*ours = spec_add_pipe(spec, stream, err)) < 0 || choice == SBX_STREAM_PIPE)
			return MIN(*ours, 0);
		return relay_start_capture(&streams->relays[stream], command->loop, fd_take(ours),
					   &command->result.output[stream - 1],
					   &command->output_room) < 0
			       ? fail_errno(err, "capture output")
			       : 0;
	}
	if (choice != SBX_STREAM_TERMINAL && choice != SBX_STREAM_NULL &&
	    (choice != SBX_STREAM_MERGE || stream != 2))
		return fail(err, EINVAL, "stream %d cannot be %d", stream, choice);
	spec->header.streams[stream] = choice == SBX_STREAM_TERMINAL ? STREAM_TERMINAL
				       : choice == SBX_STREAM_MERGE  ? STREAM_MERGE
								     : STREAM_NULL;
	return 0;
}

int client_command_launch(struct sbx_command *command, const struct sbx_request *request,
			  spec_sender *send, struct sbx_error *err)
{
	struct spec spec;
	int status = request_to_spec(request, &spec, err);

	for (int stream = 0; status == 0 && stream < 3; stream++)
		status = connect_stream(command, request, &spec, stream, err);
	status = status < 0 ? -1 : send(command, request->type, &spec, err);
	buffer_free(&spec.env);
	for_each_of(fd, spec.fds, spec.fd_count)
		fd_close(fd);

	bool has_terminal = status == 0 && memchr(spec.header.streams, STREAM_TERMINAL, 3);
	CLEANUP(sigpipe_release) UNUSED struct sigpipe_hold hold = sigpipe_hold(has_terminal);

	while (has_terminal && command->master < 0 && !command->over)
		if (loop_step(command->loop, -1) < 0)
			return fail_errno(err, "wait for the terminal");
	return command->over && !command->has_result ? fail_as(err, &command->failure) : status;
}

/* The command may have just ended, and its sandbox with it: that is no failure. */
static int send_signal(struct sbx_command *command, int number)
{
	if (command->connection.fd < 0 || channel_post(command->connection.fd, REQUEST_SIGNAL_OWN,
						       BODY(control_signal, 0, number)) == 0)
		return 0;
	return errno == EPIPE || errno == ECONNRESET ? 0 : -1;
}

struct sbx_command *client_command_new(int loop, bool lasting, struct sbx_error *err)
{
	struct sbx_command *command = loop < 0 ? NULL : malloc(sizeof(*command));

	if (!command) {
		fd_close(&loop);
		return fail_null(fail_errno(err, "make an event loop"));
	}
	*command = (struct sbx_command){ .signal = send_signal,
					 .loop = loop,
					 .master = -1,
					 .pipes = { -1, -1, -1 },
					 .connection = watch_of(loop, -1, hear),
					 .deadline = watch_of(loop, -1, give_up_output),
					 .output_room = SIZE_MAX };
	streams_open(&command->streams, loop, lasting);
	return command;
}

static int ask(struct sbx_command *command, const struct message *request, struct sbx_error *err)
{
	if ((command->connection.fd = connection_send(command->sandbox, request, err)) < 0)
		return -1;
	return watch_set(&command->connection, EPOLLIN) < 0
		       ? fail_errno(err, "watch the connection")
		       : 0;
}

static int send_spec(struct sbx_command *command, uint32_t type, struct spec *spec,
		     struct sbx_error *err)
{
	struct message message = { type };
	int status = spec_pack(spec, &message, err) < 0 ? -1 : ask(command, &message, err);

	buffer_free(&message.data);
	return status;
}

static int learn_output_limit(struct sbx_command *command, const struct sbx_request *request,
			      struct sbx_error *err)
{
	struct sbx_sandbox *sandbox = command->sandbox;
	auto_message reply = { 0 };
	bool asks = !sandbox->greeted && (request->streams[1] == SBX_STREAM_CAPTURE ||
					  request->streams[2] == SBX_STREAM_CAPTURE);

	if (asks && connection_ask(sandbox, MESSAGE(REQUEST_HELLO), &reply, err) < 0)
		return -1;

	const struct control_hello *hello = message_body(&reply, control_hello);

	command->output_bytes = hello ? hello->output_bytes : sandbox->output_bytes;
	command->output_room = command->output_bytes ? command->output_bytes : SIZE_MAX;
	return 0;
}

struct sbx_command *sbx_command_start(struct sbx_sandbox *sandbox,
				      const struct sbx_request *request, struct sbx_error *err)
{
	struct sbx_command *command = client_command_new(loop_open(), sandbox->persistent, err);

	if (command && (command->sandbox = sandbox) &&
	    learn_output_limit(command, request, err) == 0 &&
	    client_command_launch(command, request, send_spec, err) == 0)
		return command;
	sbx_command_free(command);
	return NULL;
}

struct sbx_command *sbx_task_follow(struct sbx_sandbox *sandbox, int64_t task,
				    struct sbx_error *err)
{
	struct sbx_command *command = client_command_new(loop_open(), true, err);

	if (command && (command->sandbox = sandbox) &&
	    ask(command, MESSAGE(REQUEST_WAIT, BODY(control_task, task_id(task))), err) == 0)
		return command;
	sbx_command_free(command);
	return NULL;
}

/* Hands the supervisor the pipes that its background jobs still hold. */
static void release_connection(struct sbx_command *command)
{
	struct message notice = { REQUEST_DISCARD };

	for (int stream = 1; stream <= 2; stream++)
		if (command->streams.relays[stream].from.fd >= 0)
			notice.fds[notice.fd_count++] = command->streams.relays[stream].from.fd;
	if (notice.fd_count)
		channel_send(command->connection.fd, &notice);
	connection_release(command->sandbox, &command->connection.fd);
}

void sbx_command_free(struct sbx_command *command)
{
	if (!command)
		return;
	watch_set(&command->connection, 0);
	/* Closing would not cancel it while a forked child of the host holds a copy. */
	if (command->answered)
		release_connection(command);
	else
		command->signal(command, 0);
	fd_close(&command->connection.fd);
	streams_close(&command->streams);
	for (int stream = 0; stream < 3; stream++)
		fd_close(&command->pipes[stream]);
	watch_close(&command->deadline);
	fd_close(&command->master);
	fd_close(&command->loop);
	result_free(&command->result);
	free(command);
}

int sbx_command_fd(const struct sbx_command *command)
{
	return command->loop;
}

static bool has_ended(const struct sbx_command *command)
{
	return command->over && (!command->has_result || streams_are_done(&command->streams));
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
		if (command->deadline.fd >= 0)
			timer_set(&command->deadline, STALLED_MS);
	}
	if (command->over && !command->has_result)
		return fail_as(err, &command->failure);
	return has_ended(command);
}

int sbx_command_step(struct sbx_command *command, struct sbx_error *err)
{
	return advance(command, false, err);
}

static struct sbx_result *hand_over(struct sbx_command *command, struct sbx_error *err)
{
	struct sbx_result *result = calloc(1, sizeof(*result));

	if (result && command && command->has_result) {
		*result = result_take(&command->result);
		command->has_result = false;
		error_set(&command->failure, EINVAL, "the command's result has been taken already");
	}
	return result ? result : fail_null(fail_memory(err));
}

struct sbx_result *sbx_command_wait(struct sbx_command *command, struct sbx_error *err)
{
	const struct relay *relays = command->streams.relays;

	if (advance(command, true, err) < 0)
		return NULL;
	for (int stream = 1; stream <= 2; stream++)
		if ((errno = relays[stream].error))
			return fail_null(fail_errno(err, "write the command's standard %s",
						    stream == 1 ? "output" : "error"));
	result_note_dropped(&command->result, relays[1].dropped + relays[2].dropped,
			    command->output_bytes);
	return hand_over(command, err);
}

bool sbx_command_is_running(const struct sbx_command *command)
{
	return !command->over;
}

struct sbx_result *sbx_command_fail(struct sbx_command *command, const struct sbx_error *why)
{
	struct sbx_result *result = hand_over(command, NO_ERROR);

	if (result)
		result_fail(result, why);
	return result;
}

int sbx_command_signal(struct sbx_command *command, int signal, struct sbx_error *err)
{
	if (signal < 1 || signal >= NSIG)
		return fail(err, EINVAL, "there is no signal %d", signal);
	return command->signal(command, signal) < 0 ? fail_errno(err, "signal the command") : 0;
}

int sbx_command_cancel(struct sbx_command *command, struct sbx_error *err)
{
	return command->signal(command, 0) < 0 ? fail_errno(err, "cancel the command") : 0;
}

const char *sbx_command_output(const struct sbx_command *command, int stream, size_t *size)
{
	return sbx_result_output(&command->result, stream, size);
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

struct sbx_result *client_command_await(struct sbx_command *command, struct sbx_error *err)
{
	auto_sbx(command) taken = command;

	return taken ? sbx_command_wait(taken, err) : NULL;
}

struct sbx_result *sbx_sandbox_exec(struct sbx_sandbox *sandbox, const struct sbx_request *request,
				    struct sbx_error *err)
{
	for (int stream = 0; stream < 3; stream++)
		if (request->streams[stream] == SBX_STREAM_PIPE ||
		    request->streams[stream] == SBX_STREAM_TERMINAL)
			return fail_null(
				fail(err, EINVAL, "a pipe or a terminal needs sbx_command_start"));
	return client_command_await(sbx_command_start(sandbox, request, err), err);
}

struct sbx_result *sbx_run(const struct sbx_policy *policy, const struct sbx_request *request,
			   struct sbx_error *err)
{
	auto_sbx(sandbox) sandbox =
		sandbox_open(policy, (struct control_create){ 0 }, NULL, NULL, err);
	return sandbox ? sbx_sandbox_exec(sandbox, request, err) : NULL;
}
