/* The library's tasks: commands whose output and result the supervisor keeps. */
#include "libsbx/client.h"

static int detach(struct sbx_sandbox *sandbox, const struct sbx_request *request,
		  struct streams *streams, struct message *answer, struct sbx_error *err)
{
	bool merged = request->streams[2] == SBX_STREAM_MERGE;
	auto_buffer packed = { 0 };

	if (request->streams[0] < SBX_STREAM_NULL || request->streams[1] != SBX_STREAM_CAPTURE ||
	    (request->streams[2] != SBX_STREAM_CAPTURE && !merged))
		return fail(err, EINVAL,
			    "a task's input is nothing or a pipe, and its output is captured");
	/* No client stays to relay anything else. */
	if (request->streams[0] >= 0 && streams_pass_input(streams, request->streams[0], err) < 0)
		return -1;

	auto_fd output = streams_make_pipe(streams, 1, err);
	auto_fd errors = output < 0 || merged ? -1 : streams_make_pipe(streams, 2, err);

	if (output < 0 || (merged ? streams_merge(streams, err) : errors) < 0 ||
	    request_pack(request, streams->kinds, &packed, err) < 0)
		return -1;

	CLEANUP(message_close_fds)
	struct message message = { REQUEST_DETACH, request->role, .data = packed.data,
				   packed.size };

	streams_attach(streams, &message);
	message.fds[message.fd_count++] = fd_take(&output);
	if (!merged)
		message.fds[message.fd_count++] = fd_take(&errors);
	return connection_ask(sandbox, &message, answer, err);
}

int64_t sbx_task_start(struct sbx_sandbox *sandbox, const struct sbx_request *request,
		       struct sbx_error *err)
{
	CLEANUP(streams_close) struct streams streams;
	auto_message answer = { 0 };

	streams_open(&streams, -1, true);
	return detach(sandbox, request, &streams, &answer, err) < 0 ? -1 : (int64_t)answer.id;
}

static int ask_about(struct sbx_sandbox *sandbox, int64_t task, struct message request,
		     struct message *answer, struct sbx_error *err)
{
	request.id = task > 0 && task <= UINT32_MAX ? (uint32_t)task : 0;
	return connection_ask(sandbox, &request, answer, err);
}

struct sbx_result *sbx_task_wait(struct sbx_sandbox *sandbox, int64_t task, struct sbx_error *err)
{
	auto_message answer = { 0 };

	if (ask_about(sandbox, task, (struct message){ REQUEST_WAIT }, &answer, err) < 0)
		return NULL;
	return result_from(&answer, err);
}

int sbx_task_signal(struct sbx_sandbox *sandbox, int64_t task, int signal, struct sbx_error *err)
{
	return ask_about(sandbox, task, (struct message){ REQUEST_SIGNAL, WITH_BODY(signal) }, NULL,
			 err);
}

int64_t sbx_task_read(struct sbx_sandbox *sandbox, int64_t task, int stream, uint64_t offset,
		      void *data, size_t room, bool *ended, struct sbx_error *err)
{
	struct control_read wanted = { offset, room, (uint64_t)stream };
	auto_message answer = { 0 };

	if (ask_about(sandbox, task, (struct message){ REQUEST_READ, WITH_BODY(wanted) }, &answer,
		      err) < 0)
		return -1;
	if (answer.size > room)
		return fail(err, EBADMSG, "the sandbox gave a malformed answer");
	if (answer.size)
		memcpy(data, answer.data, answer.size);
	if (ended)
		*ended = answer.id;
	return (int64_t)answer.size;
}
