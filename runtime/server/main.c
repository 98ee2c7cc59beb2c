/*
 * sbx-supervisor. The library starts it with a connection at HELPER_CHANNEL. It forks once, so that
 * it is no child of its caller, whose own handling of SIGCHLD is then of no concern.
 */
#include <sys/pidfd.h>
#include <sys/wait.h>

#include "base/fd.h"
#include "runtime/server/manage.h"
#include "runtime/server/probe.h"
#include "runtime/server/requests.h"

static void end_with_creator(struct watch *watch)
{
	CONTAINER_OF(watch, struct server, creator)->ending = true;
}

/* SIGCONT and SIGUSR1 come from the registry: see rundir_recover and registry_stop. */
static void take_signal(struct watch *watch)
{
	struct server *server = CONTAINER_OF(watch, struct server, signals);
	int number = signals_next(watch);

	if (number == SIGCONT && server->sandbox.plan.purpose.persistent)
		manage_publish(server, NULL);
	else if (number != SIGCONT && number != SIGUSR1)
		print_into(server->reason, "its supervisor got signal %d", number);
	server->ending |= number != SIGCONT;
}

static int open_up(struct server *server, const struct control_create *create,
		   const struct buffer *labels, struct sbx_error *err)
{
	struct sandbox *sandbox = &server->sandbox;

	sandbox->entry.record.name = *create->name ? create->name : NULL;
	sandbox->entry.lock = RECORD_FD;
	if (server_start(server, err) < 0)
		return -1;
	/* Only now: init, and so commands, keep the caller's limit. */
	fd_raise_limit();
	if (create->detached)
		watch_close(&server->creator);
	if (chdir("/") < 0 || fcntl(HELPER_CHANNEL, F_SETFL, O_NONBLOCK) < 0 ||
	    (server->creator.fd >= 0 && watch_set(&server->creator, EPOLLIN) < 0) ||
	    signals_watch(&server->signals, SIGNALS(SIGTERM, SIGINT, SIGHUP, SIGUSR1, SIGCONT)) < 0)
		return fail_errno(err, "set up the supervisor");
	if ((create->persistent && manage_begin(server, labels, err) < 0) ||
	    requests_add_client(server, HELPER_CHANNEL, err) < 0 ||
	    manage_hello(TAILQ_FIRST(&server->clients), NULL, err) < 0)
		return -1;
	sandbox->announced = true;
	return 0;
}

static int serve(struct server *server, const struct message *request, struct sbx_error *err)
{
	const struct control_create *create = message_body(request, control_create);

	if (!create || create->label_bytes > request->data.size)
		return fail(err, EBADMSG, "received a malformed request for a sandbox");

	struct buffer labels = buffer_of(request->data.data, create->label_bytes);
	struct buffer policy =
		buffer_of(labels.data + labels.size, request->data.size - labels.size);

	if (policy_unpack(&server->policy, &policy, err) < 0)
		return -1;

	struct plan_purpose purpose = { create->persistent,
					.parent = *create->parent.text ? &create->parent : NULL };
	int status = sandbox_prepare(&server->sandbox, &server->policy, purpose, server->loop, err);

	status = status < 0 ? -1 : open_up(server, create, &labels, err);
	while (status == 0 && !server->ending && !server->sandbox.lost) {
		if (loop_step(server->loop, -1) < 0) {
			error_set_errno(err, "wait for events");
			sandbox_lose(&server->sandbox, err);
		}
		requests_resume(server);
	}
	server_close(server);
	return status;
}

static int take_first_request(struct server *server, struct sbx_error *err)
{
	auto_message request = { 0 };

	if (channel_receive(HELPER_CHANNEL, &request) <= 0) {
		fputs("sbx-supervisor: this is a part of sbx, and is not run by hand\n", stderr);
		return fail(err, EBADF, "no request came");
	}
	if (request.type == REQUEST_CREATE)
		return serve(server, &request, err);
	if (request.type != REQUEST_PROBE && request.type != REQUEST_EXPLAIN)
		return fail(
			err, SBX_ERROR_VERSION,
			"sbx-supervisor speaks version %d of the control protocol, and this library version %u; install both from one release",
			PROTOCOL_VERSION, request.type >> 16);

	json_t *facts = request.type == REQUEST_PROBE ? probe_host()
			: policy_unpack(&server->policy, &request.data, err) < 0
				? NULL
				: probe_policy(&server->policy, err);
	auto_free char *text = facts ? json_to_text(facts, JSON_PRETTY, err) : NULL;

	if (text && channel_post(HELPER_CHANNEL, REPLY_DONE, .data = buffer_of_text(text)) < 0)
		return fail_errno(err, "send the reply");
	return text ? 0 : -1;
}

int main(void)
{
	int creator = dup3(STDIN_FILENO, RECORD_FD, O_CLOEXEC) < 0 ? -1 : pidfd_open(getppid(), 0);
	pid_t pid = creator < 0 ? -1 : fork();
	struct sbx_error err = { ENOMEM, "out of memory" };

	if (pid > 0)
		_exit(0);
	/* Blocked, not ignored, and so no harm to what is started from here. */
	sigpipe_hold(true);

	int loop = pid < 0 ? -1 : loop_open();
	struct server server;

	server_open(&server, loop);
	server.creator = watch_of(loop, creator, end_with_creator);
	server.signals = watch_of(loop, -1, take_signal);

	int status = loop < 0 ? fail_errno(&err, "start the supervisor")
			      : take_first_request(&server, &err);

	if (status < 0)
		channel_post(HELPER_CHANNEL, REPLY_FAILED, WITH_ERROR(&err));
	policy_free(&server.policy);
	/* Init is taking its mounts down. Nobody is waiting for us, so leave no zombie behind. */
	while (wait(NULL) > 0)
		;
	return status < 0;
}
