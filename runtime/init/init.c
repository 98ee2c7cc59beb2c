/*
 * Pid 1 of a sandbox. It trusts the supervisor, and nothing else. It lives until the supervisor's
 * end of the channel closes, and when it ends the kernel kills all that is left.
 */
#include "runtime/init/init.h"

#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

static void start_command(struct init *init, struct message *request)
{
	struct child *child = init_find(init, 0);
	struct sbx_error err;

	/* The supervisor keeps count, so there is always a slot. */
	if (!child)
		_exit(1);
	child->id = request->id;
	child->pid = init_spawn(init, request, &err);
	if (child->pid > 0)
		return;
	child->report.wait_status = W_EXITCODE(STATUS_REFUSED, 0);
	channel_post(init->channel, INIT_SPAWN_FAILED, child->id, WITH_BODY(err));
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

/* Each request's id is an address family. Only a process in this namespace can make its sockets. */
static void open_socket(struct watch *watch)
{
	auto_message request = { 0 };

	if (channel_receive(watch->fd, &request) <= 0) {
		watch_close(watch);
		return;
	}
	auto_fd fd = socket(request.id == AF_INET6 ? AF_INET6 : AF_INET,
			    SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	channel_post(watch->fd, .fds = { fd }, fd >= 0);
}

static void serve(struct watch *watch)
{
	struct init *init = CONTAINER_OF(watch, struct init, requests);
	auto_message request = { 0 };

	if (channel_receive(watch->fd, &request) <= 0)
		_exit(0);

	struct child *child = request.id ? init_find(init, request.id) : NULL;
	const int *number = message_body(&request, int);

	if (request.type == INIT_SPAWN) {
		start_command(init, &request);
	} else if (request.type == INIT_SIGNAL && child && number) {
		signal_command(child, *number);
	} else if (request.type == INIT_KILL && child) {
		init_kill(init, child);
	} else if (request.type == INIT_SIGNAL_ALL && number) {
		kill(-1, *number);
		channel_post(init->channel, INIT_DONE);
	} else if (request.type == INIT_END) {
		init_end_everything(init);
		channel_post(init->channel, INIT_DONE);
	} else if (request.type == INIT_FILE) {
		init_serve_file(init, &request);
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

void init_main(const struct plan *plan, int channel)
{
	struct init init = { .plan = plan,
			     .channel = channel,
			     .requests = watch_of(-1, channel, serve),
			     .deaths = watch_of(-1, -1, notice_deaths),
			     .sockets = watch_of(-1, -1, open_socket) };
	struct sbx_error err;

	if (init_confine(&init, &err) < 0) {
		channel_post(channel, INIT_FAILED, WITH_BODY(err));
		_exit(1);
	}
	if (plan->purpose.persistent && channel_post(channel, INIT_READY) < 0)
		_exit(1);
	for (;;) {
		int handled = loop_step(init.loop, init.killing ? 1 : -1);

		if (handled < 0)
			_exit(1);
		if (!handled)
			init_reap(&init);
	}
}
