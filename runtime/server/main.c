/*
 * sbx-supervisor. The library starts it with a connection at descriptor 3. It forks once, so that
 * it is no child of its caller, whose own handling of SIGCHLD is then of no concern.
 */
#include "runtime/server/server.h"

#include <signal.h>
#include <sys/pidfd.h>
#include <sys/wait.h>

#include "base/fd.h"
#include "base/process.h"
#include "sbx.h"

static void end_with_creator(struct watch *watch)
{
	CONTAINER_OF(watch, struct server, creator)->ending = true;
}

static void end_on_signal(struct watch *watch)
{
	struct server *server = CONTAINER_OF(watch, struct server, signals);

	snprintf(server->reason, sizeof(server->reason), "its supervisor got signal %d",
		 signals_next(watch));
	server->ending = true;
}

/* The strings are a name, a parent's id, the labels, "", and the policy. */
static int read_request(struct server *server, const struct message *request,
			struct plan_purpose *purpose, struct buffer *labels, struct sbx_error *err)
{
	struct buffer all = message_strings(request, 0);
	const char *name = strings_next(&all, NULL),
		   *parent = name ? strings_next(&all, name) : NULL;

	for (const char *text = parent; text && (text = strings_next(&all, text));) {
		if (*text)
			continue;

		struct buffer policy = message_strings(request, (size_t)(text - name) + 1);

		*labels = message_strings(request, (size_t)(parent - name) + strlen(parent) + 1);
		labels->size = (size_t)(text - labels->data);
		*purpose = (struct plan_purpose){ request->id & CREATE_PERSISTENT,
						  .name = *name ? name : NULL,
						  .parent = *parent ? parent : NULL };
		if (*name && state_check_name(name, err) < 0)
			return -1;
		return policy_unpack(&server->policy, &policy, err);
	}
	return fail(err, EBADMSG, "received a malformed request for a sandbox");
}

static int open_up(struct server *server, const struct message *request,
		   const struct buffer *labels, struct sbx_error *err)
{
	if (sandbox_start(&server->sandbox, &server->plan, server->loop, err) < 0)
		return -1;
	/* Only now: init, and so commands, keep the caller's limit. */
	fd_raise_limit();
	if (server->plan.purpose.persistent &&
	    manage_register(server, request->data, labels, err) < 0)
		return -1;
	if (request->id & CREATE_DETACHED)
		watch_close(&server->creator);
	if (chdir("/") < 0 || fcntl(HELPER_CHANNEL, F_SETFL, O_NONBLOCK) < 0 ||
	    (server->creator.fd >= 0 && watch_set(&server->creator, EPOLLIN) < 0) ||
	    signals_watch(&server->signals, (const int[]){ SIGTERM, SIGINT, SIGHUP, 0 }) < 0)
		return fail_errno(err, "set up the supervisor");
	if (clients_add(server, HELPER_CHANNEL, err) < 0)
		return -1;
	server->sandbox.registered = true;
	return manage_hello(TAILQ_FIRST(&server->clients), NULL, err);
}

/* The record goes before anyone is answered, so that whoever looks next finds the reason. */
static void close_down(struct server *server)
{
	if (server->sandbox.lost)
		snprintf(server->reason, sizeof(server->reason), "%s",
			 server->sandbox.loss.message);
	if (*server->reason && server->lock >= 0)
		state_leave_reason(server->state, server->sandbox.id, server->reason);
	install_close(server);
	sandbox_stop(&server->sandbox, server->reason);
	if (server->lock >= 0)
		state_retire(server->state, server->sandbox.id,
			     *server->reason
				     ? NULL
				     : json_string_value(json_object_get(server->record, "name")));
	watch_close(&server->listener);
	channel_post(server->killer, REPLY_DONE);
	clients_close(server);
	jobs_close(server);
	contexts_close(server);
	json_decref(server->record);
}

static int serve(struct server *server, const struct message *request, struct sbx_error *err)
{
	struct plan_purpose purpose;
	struct buffer labels;

	if (read_request(server, request, &purpose, &labels, err) < 0 ||
	    plan_make(&server->plan, &server->policy, purpose, err) < 0)
		return -1;

	/* From here on the policy is read by clients, whose current directory is another. */
	if (server->plan.workspace &&
	    policy_add(&server->policy, KEY_WORKSPACE_PATH, server->plan.workspace, NULL, err) < 0)
		return -1;

	int status = open_up(server, request, &labels, err);

	while (status == 0 && !server->ending && !server->sandbox.lost &&
	       loop_step(server->loop, -1) >= 0)
		if (server->turn_is_free)
			clients_resume(server);
	close_down(server);
	return status;
}

static int obey(struct server *server, struct sbx_error *err)
{
	auto_message request = { 0 };

	if (channel_receive(HELPER_CHANNEL, &request) <= 0) {
		fputs("sbx-supervisor: this is a part of sbx, and is not run by hand\n", stderr);
		return fail(err, EBADF, "no request came");
	}
	if (request.type == REQUEST_CREATE)
		return serve(server, &request, err);
	if (request.type != REQUEST_PROBE)
		return fail(
			err, SBX_ERROR_VERSION,
			"sbx-supervisor speaks version %d of the control protocol, and this library version %u; install both from one release",
			PROTOCOL_VERSION, request.type >> 16);

	auto_free char *facts = probe_host();

	if (!facts)
		return fail_memory(err);
	channel_post(HELPER_CHANNEL, REPLY_DONE, .data = facts, strlen(facts));
	return 0;
}

int main(void)
{
	int creator = pidfd_open(getppid(), 0);
	pid_t pid = creator < 0 ? -1 : fork();
	struct sbx_error err;

	if (pid > 0)
		_exit(0);
	/* Blocked, not ignored, and so no harm to what is started from here. */
	sigpipe_hold(true);

	int loop = pid < 0 ? -1 : loop_open();
	struct server server = { .loop = loop,
				 .state = -1,
				 .lock = -1,
				 .killer = -1,
				 .listener.fd = -1,
				 .creator = watch_of(loop, creator, end_with_creator),
				 .signals = watch_of(loop, -1, end_on_signal),
				 .install.channel.fd = -1,
				 .clients = TAILQ_HEAD_INITIALIZER(server.clients),
				 .jobs = TAILQ_HEAD_INITIALIZER(server.jobs) };
	int status = loop < 0 ? fail_errno(&err, "start the supervisor") : obey(&server, &err);

	if (status < 0)
		channel_post(HELPER_CHANNEL, REPLY_FAILED, WITH_BODY(err));
	plan_free(&server.plan);
	policy_free(&server.policy);
	/* Init is taking its mounts down. Nobody is waiting for us, so leave no zombie behind. */
	while (wait(NULL) > 0)
		;
	return status < 0;
}
