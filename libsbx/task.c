/* The library's tasks: commands whose output and result the supervisor keeps. */
#include "libsbx/command.h"
#include "libsbx/connection.h"

int64_t sbx_task_start(struct sbx_sandbox *sandbox, const struct sbx_request *request,
		       struct sbx_error *err)
{
	int input = request->streams[0];
	bool merged = request->streams[2] == SBX_STREAM_MERGE;
	struct message message = { REQUEST_DETACH };
	auto_message reply = { 0 };
	struct spec spec;

	/* No client stays to relay anything else. */
	if (input < SBX_STREAM_NULL || request->streams[1] != SBX_STREAM_CAPTURE ||
	    (request->streams[2] != SBX_STREAM_CAPTURE && !merged))
		return fail(err, EINVAL,
			    "a task's input is nothing or a pipe, and its output is captured");
	if (input >= 0 && !streams_can_pass(0, input))
		return fail(err, EINVAL, "descriptor %d is not an anonymous pipe of this user's",
			    input);

	int status = request_to_spec(request, &spec, err);

	memcpy(spec.header.streams,
	       (uint8_t[]){ input < 0 ? STREAM_NULL : STREAM_PIPE, STREAM_CAPTURE,
			    merged ? STREAM_MERGE : STREAM_CAPTURE },
	       3);
	spec.fds[0] = input;
	spec.fd_count = input >= 0;
	status = status < 0 || spec_pack(&spec, &message, err) < 0
			 ? -1
			 : connection_ask(sandbox, &message, &reply, err);
	buffer_free(&spec.env);
	buffer_free(&message.data);

	const struct control_task *started = message_body(&reply, control_task);

	return status < 0 ? -1 : started ? (int64_t)started->task : fail_malformed(err);
}

struct sbx_result *sbx_task_wait(struct sbx_sandbox *sandbox, int64_t task, struct sbx_error *err)
{
	return client_command_await(sbx_task_follow(sandbox, task, err), err);
}

int sbx_task_signal(struct sbx_sandbox *sandbox, int64_t task, int signal, struct sbx_error *err)
{
	return connection_ask(sandbox,
			      MESSAGE(REQUEST_SIGNAL, BODY(control_signal, task_id(task), signal)),
			      NULL, err);
}

int64_t sbx_task_read(struct sbx_sandbox *sandbox, int64_t task, int stream, uint64_t offset,
		      void *data, size_t room, bool *ended, struct sbx_error *err)
{
	struct control_read wanted = { task_id(task), (uint32_t)stream, offset, room };
	auto_message reply = { 0 };

	if (connection_ask(sandbox, MESSAGE(REQUEST_READ, BODY_OF(wanted)), &reply, err) < 0)
		return -1;

	const struct control_output *output = message_body(&reply, control_output);

	if (!output || reply.data.size > room)
		return fail_malformed(err);
	if (reply.data.size)
		memcpy(data, reply.data.data, reply.data.size);
	if (ended)
		*ended = output->task_has_ended;
	return (int64_t)reply.data.size;
}
