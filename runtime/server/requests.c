/* Connections to the control socket, and the table of what they may ask. Only the owner gets in. */
#include "runtime/server/requests.h"

#include "runtime/protocol/files.h"
#include "runtime/server/manage.h"
#include "runtime/server/tasks.h"
#include "runtime/server/watchers.h"
#include "runtime/supervisor/init_channel.h"

enum { MAX_CLIENTS = 512 };

static int inspect(struct client *client, UNUSED struct message *request, struct sbx_error *err)
{
	struct server *server = client->server;
	struct sandbox *sandbox = &server->sandbox;
	json_t *whole = record_describe(&sandbox->entry.record);
	struct cgroup_usage usage = cgroup_read_usage(&sandbox->cgroup);
	uint64_t now_us = clock_now_us(),
		 left_us = server->expires_us > now_us ? server->expires_us - now_us : 0;

	egress_collect(sandbox, REPORT_NOW);
	json_object_update_new(whole, result_describe_activity(&sandbox->total));
	json_merge(whole, "{so so s{sf so} so so ss*}", "workspace_at",
		   json_of_text(sandbox->plan.workspace_at), "expires_in_ms",
		   server->expires_us ? json_integer((json_int_t)(left_us / 1000)) : json_null(),
		   "usage", "cpu_ms",
		   (double)(usage.cpu_us ? usage.cpu_us : sandbox->total.summary.cpu_us) / 1000,
		   "peak_memory_bytes",
		   usage.peak_bytes ? json_integer((json_int_t)usage.peak_bytes) : json_null(),
		   "tasks", tasks_describe(server), "policy", policy_describe(&server->policy),
		   "error", sandbox->error.code ? sandbox->error.message : NULL);

	auto_free char *text = json_to_text(whole, JSON_PRETTY, err);

	return text ? client_reply(client, REPLY_DONE, .data = buffer_of_text(text)) : -1;
}

static int run_work(struct client *client, struct message *request, struct sbx_error *err)
{
	struct server *server = client->server;
	struct spec spec;

	if (spec_unpack(&spec, request, err) < 0)
		return -1;
	return request->type == REQUEST_CODE
		       ? contexts_run(&server->contexts, &spec, &client->waiter, err)
		       : install_start(&server->install, &spec, &client->waiter, err);
}

/* The command may have ended meanwhile, and then there is nothing to signal. */
static int signal_own(struct client *client, struct message *request, struct sbx_error *err)
{
	const struct control_signal *signal = request->body;

	if (client->waiter.work)
		client->waiter.work->signal(client->waiter.work, signal->number);
	if (signal->number || !client->deferred.type)
		return 0;
	message_release(&client->deferred);
	return fail(err, ECANCELED, "cancelled while it waited for its turn");
}

static int discard(struct client *client, struct message *request, UNUSED struct sbx_error *err)
{
	for (size_t i = 0; i < request->fd_count; i++)
		commands_discard_output(&client->server->sandbox, fd_take(&request->fds[i]));
	return 0;
}

/* If this fails, the descriptor closes unanswered, which tells the client. */
static int pass_to_init(struct client *client, struct message *request, struct sbx_error *err)
{
	struct sandbox *sandbox = &client->server->sandbox;
	bool writes = file_request_writes(request->data.data, request->data.size);

	/* While the guard is active, its watches keep the copies fresh. */
	if (!sandbox->guard.active &&
	    (writes ? guard_begin : guard_refresh)(&sandbox->guard, err) < 0)
		return -1;
	request->type = INIT_FILE;
	init_channel_send(sandbox, request);
	return 0;
}

#define ROW(type) [REQUEST_##type - REPLY_DONE]

static const struct request_row {
	request_handler *handle;
	size_t body_size;
	bool notice;   /* it has no reply, and may come while one is awaited */
	bool activity; /* it keeps the sandbox from being idle */
	bool works;    /* it runs something in the sandbox, which one of sbx-run's does not allow */
} requests[REQUEST_END - REPLY_DONE] = {
	ROW(HELLO) = { manage_hello },
	ROW(EXEC) = { tasks_start, sizeof(struct spec_header), .activity = true, .works = true },
	ROW(DETACH) = { tasks_start, sizeof(struct spec_header), .activity = true, .works = true },
	ROW(CODE) = { run_work, sizeof(struct spec_header), .activity = true, .works = true },
	ROW(INSTALL) = { run_work, sizeof(struct spec_header), .activity = true, .works = true },
	ROW(WAIT) = { tasks_wait, sizeof(struct control_task) },
	ROW(READ) = { tasks_read, sizeof(struct control_read) },
	ROW(SIGNAL) = { tasks_signal, sizeof(struct control_signal) },
	ROW(INSPECT) = { inspect },
	ROW(POLICY) = { manage_policy },
	ROW(UPDATE) = { manage_update, sizeof(struct control_policy), .activity = true },
	ROW(PAUSE) = { manage_pause, sizeof(struct control_pause), .activity = true },
	ROW(WATCH) = { watchers_add },
	ROW(ANSWER) = { watchers_answer, sizeof(struct control_answer), .activity = true },
	ROW(KILL) = { manage_kill },
	ROW(SIGNAL_OWN) = { signal_own, sizeof(struct control_signal), .notice = true },
	ROW(DISCARD) = { discard, .notice = true },
	ROW(FILE) = { pass_to_init, .notice = true, .activity = true },
};

static void handle(struct client *client, struct message *request)
{
	const struct request_row *row = &requests[request->type - REPLY_DONE];
	struct server *server = client->server;
	struct sbx_error err;
	int status = row->handle(client, request, &err);

	if (status < 0)
		client_reply(client, REPLY_FAILED, WITH_ERROR(&err));
	/* Each that must wait goes to the end of the list, so their order is kept. */
	if (status == WORK_LATER) {
		client->deferred = *request;
		*request = (struct message){ 0 };
		TAILQ_REMOVE(&server->clients, client, siblings);
		TAILQ_INSERT_TAIL(&server->clients, client, siblings);
	}
	if (row->activity)
		manage_note_activity(server);
}

void requests_resume(struct server *server)
{
	struct client *client = TAILQ_FIRST(&server->clients), *next;

	if (server->sandbox.had_traffic)
		manage_note_activity(server);
	server->sandbox.had_traffic = false;
	if (!server->sandbox.work_ended)
		return;
	server->sandbox.work_ended = false;
	for (size_t left = server->client_count; client && left > 0; left--, client = next) {
		auto_message request = client->deferred;

		next = TAILQ_NEXT(client, siblings);
		client->deferred = (struct message){ 0 };
		if (request.type)
			handle(client, &request);
	}
	manage_note_activity(server);
}

static void drop(struct client *client)
{
	struct server *server = client->server;

	waiter_leave(&client->waiter);
	message_release(&client->deferred);
	watch_close(&client->watch);
	TAILQ_REMOVE(&server->clients, client, siblings);
	free(client);
	if (--server->client_count == 0 && !server->sandbox.plan.purpose.persistent &&
	    !server->sandbox.entry.record.foreground)
		server->ending = true;
}

static int check_request(const struct client *client, const struct message *request,
			 struct sbx_error *err)
{
	uint32_t type = request->type;
	const struct request_row *row =
		type >= REPLY_DONE && type < REQUEST_END ? &requests[type - REPLY_DONE] : NULL;

	if (type >> 16 != PROTOCOL_VERSION)
		return fail(
			err, SBX_ERROR_VERSION,
			"this sandbox speaks version %d of the control protocol, and this client version %u; use the sbx that made it, or end process %d",
			PROTOCOL_VERSION, type >> 16, getpid());
	if (!row || !row->handle || request->body_size != row->body_size ||
	    ((client->waiter.work || client->followed || client->deferred.type) && !row->notice))
		return fail(err, EBADMSG,
			    "the sandbox received a request that makes no sense here");
	if (row->works && client->server->sandbox.entry.record.foreground)
		return fail(
			err, ENOTSUP,
			"this sandbox is an sbx-run's, and has only that command; for more, make one with `sbx-ctl create`");
	return 0;
}

static void hear(struct watch *watch)
{
	struct client *client = CONTAINER_OF(watch, struct client, watch);
	auto_message request = { 0 };
	struct sbx_error err;
	int status = channel_receive(watch->fd, &request);

	if (status < 0 && errno == EAGAIN)
		return;
	if (status > 0 && request.type == REGISTRY_STOP)
		server_end(client->server);
	else if (status > 0 && check_request(client, &request, &err) == 0)
		return handle(client, &request);
	if (status < 0)
		error_set_errno(&err, "read the request");
	if (status != 0 && request.type != REGISTRY_STOP)
		client_reply(client, REPLY_FAILED, WITH_ERROR(&err));
	drop(client);
}

static void send_result(struct waiter *waiter, struct sbx_result *result)
{
	struct client *client = CONTAINER_OF(waiter, struct client, waiter);

	client_check_sent(client, result_send(client->watch.fd, result));
}

static void send_terminal(struct waiter *waiter, int master)
{
	client_reply(CONTAINER_OF(waiter, struct client, waiter), REPLY_TERMINAL, .fds = { master },
		     1);
	close(master);
}

int requests_add_client(struct server *server, int fd, struct sbx_error *err)
{
	struct client *client = server->client_count < MAX_CLIENTS ? malloc(sizeof(*client)) : NULL;

	if (!client)
		return fail(err, EAGAIN, "the sandbox has %zu connections, the most that it can",
			    server->client_count);
	*client = (struct client){ .server = server,
				   .watch = watch_of(server->loop, fd, hear),
				   .waiter = { NULL, send_result, send_terminal } };
	if (watch_set(&client->watch, EPOLLIN) < 0) {
		free(client);
		return fail_errno(err, "watch a connection");
	}
	TAILQ_INSERT_HEAD(&server->clients, client, siblings);
	server->client_count++;
	return 0;
}

/* Out of descriptors: closes our standard input to accept and refuse, or the loop would spin. */
static void turn_away(int listener)
{
	struct sbx_error err;

	error_set_errno(&err, "accept a connection to the sandbox");
	close(STDIN_FILENO);
	channel_post(accept4(listener, NULL, NULL, SOCK_NONBLOCK), REPLY_FAILED, WITH_ERROR(&err));
	dup2(STDOUT_FILENO, STDIN_FILENO);
}

void requests_accept(struct watch *listener)
{
	struct server *server = CONTAINER_OF(listener, struct server, listener);
	auto_fd fd = accept4(listener->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
	struct ucred peer;
	struct sbx_error err;

	if (fd < 0 && errno == EMFILE)
		turn_away(listener->fd);
	if (fd < 0 ||
	    getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof(peer) }) < 0)
		return;
	if (peer.uid != geteuid())
		error_set(&err, EPERM, "the sandbox belongs to user %u", geteuid());
	else if (requests_add_client(server, fd, &err) == 0)
		fd_take(&fd);
	if (fd >= 0)
		channel_post(fd, REPLY_FAILED, WITH_ERROR(&err));
}

void requests_close(struct server *server)
{
	for_each_queued(client, &server->clients)
		drop(client);
}
