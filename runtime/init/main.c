/*
 * sbx-init: pid 1 of a sandbox. The supervisor executes it with no arguments and no environment, so
 * its memory holds nothing of the caller's. It trusts the supervisor, and nothing else. It lives
 * until the supervisor's end of the channel closes, and then the kernel kills all that is left.
 */
#include "runtime/init/init.h"

#include <sys/socket.h>
#include <sys/wait.h>

#include "base/fd.h"
#include "netfilter/gateway/protocol.h"
#include "runtime/protocol/files.h"

static void start_command(struct init *init, const struct message *request)
{
	struct child *child = init_find(init, 0);
	struct sbx_error err;
	struct spec spec;

	/* The supervisor keeps count, so there is always a slot. */
	if (!child || spec_unpack(&spec, request, &err) < 0)
		_exit(1);
	child->report.command = spec.header.command;
	child->pid = init_spawn(init, &spec, &err);
	if (child->pid > 0)
		return;
	child->report.wait_status = W_EXITCODE(SBX_STATUS_REFUSED, 0);
	channel_post(init->channel, INIT_SPAWN_FAILED,
		     BODY(init_spawn_failure, spec.header.command), WITH_ERROR(&err));
	init_report_exit(init, child);
}

/* What a terminal would send goes to the whole process group, as it would from there. */
static void signal_command(const struct child *child, int number)
{
	bool to_group = number == SIGINT || number == SIGQUIT || number == SIGHUP ||
			number == SIGSTOP || number == SIGCONT;

	if (child->pid > 0 && (!to_group || kill(-child->pid, number) < 0))
		kill(child->pid, number);
}

/* For the gateway: only a process in this network namespace can make sockets in it. */
static void open_socket(struct watch *watch)
{
	auto_message request = { 0 };

	if (channel_receive(watch->fd, &request) <= 0) {
		watch_close(watch);
		return;
	}
	const struct gateway_socket *wanted = message_body(&request, gateway_socket);
	auto_fd fd = socket(wanted && wanted->family == AF_INET6 ? AF_INET6 : AF_INET,
			    SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	channel_post(watch->fd, .fds = { fd }, fd >= 0);
}

static void serve(struct watch *watch)
{
	struct init *init = CONTAINER_OF(watch, struct init, requests);
	auto_message request = { 0 };

	if (channel_receive(watch->fd, &request) <= 0)
		_exit(0);

	const struct init_signal *signal = message_body(&request, init_signal);
	struct child *child = signal && signal->command ? init_find(init, signal->command) : NULL;

	if (request.type == INIT_SPAWN) {
		init->writes++;
		start_command(init, &request);
		explicit_bzero(request.data.data, request.data.size);
	} else if (request.type == INIT_SIGNAL && child) {
		signal_command(child, signal->number);
	} else if (request.type == INIT_KILL && child) {
		init_kill(init, child);
	} else if (request.type == INIT_SIGNAL_ALL && signal) {
		kill(-1, signal->number);
		channel_post(init->channel, INIT_DONE);
	} else if (request.type == INIT_END) {
		init_end_everything(init);
		channel_post(init->channel, INIT_DONE);
	} else if (request.type == INIT_FILE) {
		init->writes += file_request_writes(request.data.data, request.data.size);
		init_serve_file(init, &request);
	} else if (request.type == INIT_ASK_IDLE && !init_has_children()) {
		channel_post(init->channel, INIT_IDLE, BODY(init_idle, init->writes));
	} else if (request.type == INIT_OPEN_SOCKETS && request.fd_count) {
		watch_close(&init->sockets);
		init->sockets.fd = fd_take(&request.fds[0]);
		watch_set(&init->sockets, EPOLLIN);
	}
}

static void notice_deaths(struct watch *watch)
{
	signals_next(watch);
	init_reap(CONTAINER_OF(watch, struct init, deaths));
}

int main(void)
{
	int channel = fd_dup(STDIN_FILENO);
	struct init init = { .channel = channel,
			     .requests = watch_of(-1, channel, serve),
			     .deaths = watch_of(-1, -1, notice_deaths),
			     .sockets = watch_of(-1, -1, open_socket) };
	struct sbx_error err;

	if (getpid() != 1) {
		fputs("sbx-init: this is a part of sbx, and is not run by hand\n", stderr);
		return 1;
	}
	if (init_confine(&init, &err) < 0) {
		channel_post(channel, INIT_FAILED, WITH_ERROR(&err));
		_exit(1);
	}
	if (init.plan->persistent && channel_post(channel, INIT_READY) < 0)
		_exit(1);
	for (;;) {
		int handled = loop_step(init.loop, init.killing ? 1 : -1);

		if (handled < 0)
			_exit(1);
		if (!handled)
			init_reap(&init);
	}
}
