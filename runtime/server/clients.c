/* Connections to the control socket, and the table of what they may ask. Only the owner gets in. */
#include "runtime/server/server.h"

#include <fcntl.h>
#include <sys/socket.h>

#include "sbx.h"

enum {
	MAX_CLIENTS = 512
};

/* It may cross with the result, and then finds nothing to act on. */
static int nudge(struct client *client, struct message *request, struct sbx_error *err)
{
	const int *number = message_body(request, int);

	if (number && client->engaged)
		client->engaged->nudge(client->engaged, *number);
	if (!number || *number || !client->deferred.type)
		return 0;
	message_release(&client->deferred);
	return fail(err, ECANCELED, "cancelled while it waited for its turn");
}

static const struct request_row {
	request_handler *handle;
	bool notice;   /* it has no answer, and may come while one is awaited */
	bool activity; /* it keeps the sandbox from being idle */
} requests[REQUEST_END - REPLY_DONE] = {
	[REQUEST_HELLO - REPLY_DONE] = { manage_hello },
	[REQUEST_EXEC - REPLY_DONE] = { jobs_exec, .activity = true },
	[REQUEST_DETACH - REPLY_DONE] = { jobs_detach, .activity = true },
	[REQUEST_CODE - REPLY_DONE] = { contexts_run, .activity = true },
	[REQUEST_INSTALL - REPLY_DONE] = { install_start, .activity = true },
	[REQUEST_WAIT - REPLY_DONE] = { jobs_wait },
	[REQUEST_READ - REPLY_DONE] = { jobs_read },
	[REQUEST_SIGNAL - REPLY_DONE] = { jobs_signal },
	[REQUEST_INSPECT - REPLY_DONE] = { manage_inspect },
	[REQUEST_POLICY - REPLY_DONE] = { manage_policy },
	[REQUEST_UPDATE - REPLY_DONE] = { manage_update, .activity = true },
	[REQUEST_PAUSE - REPLY_DONE] = { manage_pause, .activity = true },
	[REQUEST_KILL - REPLY_DONE] = { manage_kill },
	[REQUEST_SIGNAL_OWN - REPLY_DONE] = { nudge, .notice = true },
	[REQUEST_DISCARD - REPLY_DONE] = { jobs_discard, .notice = true },
	[REQUEST_FILE - REPLY_DONE] = { manage_file, .notice = true, .activity = true },
};

void client_send(struct client *client, const struct message *answer)
{
	if (channel_send(client->watch.fd, answer) < 0)
		shutdown(client->watch.fd, SHUT_RDWR);
}

void client_send_result(struct client *client, const struct result *result)
{
	auto_buffer packed = { 0 };

	result_pack(result, &packed);
	client_answer(client, REPLY_RESULT, .data = packed.data, packed.size);
}

void client_engage(struct client *client, struct engagement *engagement)
{
	client->engaged = engagement;
	engagement->client = client;
}

void engagement_end(struct engagement *engagement, const struct result *result)
{
	if (!engagement->client)
		return;
	client_send_result(engagement->client, result);
	engagement->client->engaged = NULL;
	engagement->client = NULL;
}

int client_refuse(struct client *client, enum reason reason, const char *target)
{
	auto_result result = { .summary = { SBX_ENDED_ERROR, STATUS_CANNOT_RUN } };

	sandbox_begin_result(&client->server->sandbox, &result);
	sandbox_deny_to(&client->server->sandbox, &result, reason, target, "", 1);
	client_send_result(client, &result);
	return 0;
}

int client_defer(struct client *client, struct message *request)
{
	client->deferred = *request;
	*request = (struct message){ 0 };
	TAILQ_REMOVE(&client->server->clients, client, siblings);
	TAILQ_INSERT_TAIL(&client->server->clients, client, siblings);
	return 0;
}

static void handle(struct client *client, struct message *request)
{
	const struct request_row *row = &requests[request->type - REPLY_DONE];
	struct sbx_error err;

	if (row->handle(client, request, &err) < 0)
		client_answer(client, REPLY_FAILED, WITH_BODY(err));
	if (row->activity)
		manage_note_activity(client->server);
}

/* Each that must wait again goes to the end, so their order is kept. */
void clients_resume(struct server *server)
{
	struct client *client = TAILQ_FIRST(&server->clients), *next;

	server->turn_is_free = false;
	for (size_t left = server->client_count; client && left > 0; left--, client = next) {
		auto_message request = client->deferred;

		next = TAILQ_NEXT(client, siblings);
		client->deferred = (struct message){ 0 };
		if (request.type)
			handle(client, &request);
	}
}

static void drop(struct client *client)
{
	struct server *server = client->server;

	if (client->engaged) {
		client->engaged->client = NULL;
		client->engaged->nudge(client->engaged, 0);
	}
	message_release(&client->deferred);
	watch_close(&client->watch);
	TAILQ_REMOVE(&server->clients, client, siblings);
	free(client);
	if (--server->client_count == 0 && !server->plan.purpose.persistent)
		server->ending = true;
}

static const struct request_row *find_row(const struct client *client, uint32_t type,
					  struct sbx_error *err)
{
	const struct request_row *row =
		type >= REPLY_DONE && type < REQUEST_END ? &requests[type - REPLY_DONE] : NULL;

	if (type >> 16 != PROTOCOL_VERSION)
		error_set(
			err, SBX_ERROR_VERSION,
			"this sandbox speaks version %d of the control protocol, and this client version %u; use the sbx that made it, or end process %d",
			PROTOCOL_VERSION, type >> 16, getpid());
	else if (!row || !row->handle ||
		 ((client->engaged || client->awaited || client->deferred.type) && !row->notice))
		error_set(err, EBADMSG, "the sandbox received a request that makes no sense here");
	else
		return row;
	return NULL;
}

static void hear(struct watch *watch)
{
	struct client *client = CONTAINER_OF(watch, struct client, watch);
	auto_message request = { 0 };
	struct sbx_error err;
	int status = channel_receive(watch->fd, &request);

	if (status < 0 && errno == EAGAIN)
		return;
	if (status < 0)
		error_set_errno(&err, "read the request");

	const struct request_row *row = status > 0 ? find_row(client, request.type, &err) : NULL;

	if (row) {
		handle(client, &request);
		return;
	}
	if (status != 0)
		client_answer(client, REPLY_FAILED, WITH_BODY(err));
	drop(client);
}

int clients_add(struct server *server, int fd, struct sbx_error *err)
{
	struct client *client = server->client_count < MAX_CLIENTS ? malloc(sizeof(*client)) : NULL;

	if (!client)
		return fail(err, EAGAIN, "the sandbox has %zu connections, the most that it can",
			    server->client_count);
	*client = (struct client){ .server = server, .watch = watch_of(server->loop, fd, hear) };
	if (watch_set(&client->watch, EPOLLIN) < 0) {
		free(client);
		return fail_errno(err, "watch a connection");
	}
	TAILQ_INSERT_HEAD(&server->clients, client, siblings);
	server->client_count++;
	return 0;
}

/* Left in the queue it would wait, and keep the loop spinning. Our input, /dev/null, makes room. */
static void turn_away(int listener)
{
	struct sbx_error err;

	error_set_errno(&err, "accept a connection to the sandbox");
	close(STDIN_FILENO);
	channel_post(accept4(listener, NULL, NULL, SOCK_NONBLOCK), REPLY_FAILED, WITH_BODY(err));
	dup2(STDOUT_FILENO, STDIN_FILENO);
}

void clients_accept(struct watch *listener)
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
	else if (clients_add(server, fd, &err) == 0)
		fd_take(&fd);
	if (fd >= 0)
		channel_post(fd, REPLY_FAILED, WITH_BODY(err));
}

void clients_close(struct server *server)
{
	for (struct client *client = TAILQ_FIRST(&server->clients), *next; client; client = next) {
		next = TAILQ_NEXT(client, siblings);
		drop(client);
	}
}
