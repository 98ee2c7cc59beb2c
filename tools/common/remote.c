/* Joins the console to a supervisor's control socket. */
#include "tools/common/remote.h"

#include <signal.h>
#include <strings.h>

#include "base/fd.h"
#include "base/text.h"

enum {
	LOG_BLOCK_BYTES = 1 << 20,
	FOLLOW_US = 50000
};

struct remote {
	struct console console;
	struct sbx_sandbox *sandbox;
	struct watch connection;
	struct result *result;
};

static void forward_signal(struct console *console, int number)
{
	channel_post(CONTAINER_OF(console, struct remote, console)->connection.fd,
		     REQUEST_SIGNAL_OWN, WITH_BODY(number));
}

static void pause_command(struct console *console, bool paused)
{
	forward_signal(console, paused ? SIGSTOP : SIGCONT);
}

static void hear(struct watch *watch)
{
	struct remote *remote = CONTAINER_OF(watch, struct remote, connection);
	auto_message answer = { 0 };
	struct sbx_error err;
	int status = connection_receive(remote->sandbox, watch->fd, &answer, &err);

	if (status == 0 && answer.type == REPLY_TERMINAL && answer.fd_count) {
		terminal_attach(&remote->console.terminal, fd_take(&answer.fds[0]));
		return;
	}
	if (status < 0 || result_unpack(remote->result, answer.data, answer.size, &err) < 0)
		result_fail(remote->result, &err);
	watch_set(watch, 0);
	console_finish(&remote->console, remote->result);
}

static int converse(struct remote *remote, const struct remote_command *command,
		    struct sbx_error *err)
{
	CLEANUP(message_close_fds) struct message request = { 0 };

	if (console_request(&remote->console, command->timeout_ms, command->cwd, command->argv,
			    command->env, &request, err) < 0)
		return -1;
	request.type = REQUEST_EXEC;
	request.id = command->role;
	if ((remote->connection.fd = connection_send(remote->sandbox, &request, err)) < 0)
		return -1;
	message_close_fds(&request);
	if (watch_set(&remote->connection, EPOLLIN) < 0)
		return fail_errno(err, "watch the connection");
	return console_wait(&remote->console, err);
}

int remote_run(struct sbx_sandbox *sandbox, const struct remote_command *command,
	       struct result *result, struct sbx_error *err)
{
	auto_fd loop = loop_open();
	struct remote remote = { { .forward = forward_signal,
				   .pause = pause_command,
				   .wish = command->terminal,
				   .without_input = command->without_input },
				 sandbox,
				 watch_of(loop, -1, hear),
				 result };
	int status = console_open(&remote.console, loop, true, err) < 0
			     ? -1
			     : converse(&remote, command, err);

	if (status == 0)
		connection_discard(remote.connection.fd, &remote.console.streams);
	watch_close(&remote.connection);
	console_close(&remote.console);
	return status;
}

int64_t remote_detach(struct sbx_sandbox *sandbox, const struct remote_command *command, int input,
		      struct sbx_error *err)
{
	struct sbx_request *request = sbx_request_new(command->argv, err);

	if (!request)
		return -1;
	sbx_request_set_env(request, command->env);
	sbx_request_set_cwd(request, command->cwd);
	sbx_request_set_timeout(request, command->timeout_ms);
	sbx_request_set_stream(request, 0, input < 0 ? SBX_STREAM_NULL : input);
	request->role = command->role;

	int64_t task = sbx_task_start(sandbox, request, err);

	sbx_request_free(request);
	return task;
}

int remote_print_logs(struct sbx_sandbox *sandbox, int64_t task, bool follow, struct sbx_error *err)
{
	auto_free char *block = malloc(LOG_BLOCK_BYTES);
	uint64_t offsets[3] = { 0 };

	while (block) {
		bool ended[3], more = false;

		for (int stream = 1; stream <= 2; stream++) {
			int64_t size = sbx_task_read(sandbox, task, stream, offsets[stream], block,
						     LOG_BLOCK_BYTES, &ended[stream], err);

			if (size < 0)
				return -1;
			if (fd_write_all(stream, block, (size_t)size) < 0)
				return fail_errno(err, "write the output");
			offsets[stream] += (uint64_t)size;
			more |= size == LOG_BLOCK_BYTES;
		}
		if (!more && (!follow || ended[1]))
			return 0;
		if (!more)
			usleep(FOLLOW_US);
	}
	return fail_memory(err);
}

int remote_find_signal(const char *name, struct sbx_error *err)
{
	const char *bare = strncasecmp(name, "SIG", 3) ? name : name + 3;
	uint64_t value;

	if (text_to_count(name, strlen(name), NSIG - 1, &value) && value)
		return (int)value;
	for (int number = 1; number < NSIG; number++)
		if (sigabbrev_np(number) && !strcasecmp(sigabbrev_np(number), bare))
			return number;
	return fail(err, EINVAL, "'%s' is not a signal", name);
}
