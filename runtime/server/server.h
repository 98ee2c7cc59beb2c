/* Holds one sandbox, and serves its control socket. */
#pragma once

#include <sys/socket.h>

#include "runtime/code/contexts.h"
#include "runtime/packages/install.h"

struct server {
	struct sbx_policy policy;
	struct sandbox sandbox;
	struct contexts contexts;
	struct install install;
	int loop;
	struct watch listener, creator, signals, idle, lifetime;
	uint64_t expires_us;          /* 0 for never */
	TAILQ_HEAD(, client) clients; /* those that wait for a turn are in that order */
	size_t client_count;
	bool ending;
	char reason[256]; /* why, unless it was asked for */
	int killer;       /* the connection that asked */
};

void server_open(struct server *server, int loop);
int server_start(struct server *server, struct sbx_error *err); /* after sandbox_prepare */
void server_close(struct server *server);

/* As a client has asked. */
static inline void server_end(struct server *server)
{
	server->ending = true;
	if (server->sandbox.entry.record.foreground)
		sandbox_lose_later(&server->sandbox,
				   &(struct sbx_error){ ECANCELED, "the sandbox was ended" });
}

/* A connection to the control socket. */
struct client {
	TAILQ_ENTRY(client) siblings;
	struct server *server;
	struct watch watch;
	bool watches;
	/* At most one of these three is in use. */
	struct waiter waiter;
	const struct command *followed; /* a task whose end it waits for */
	struct message deferred;        /* a request that must wait for its turn */
};

/* Replies now or later, and returns 0; or WORK_LATER; or -1, for its error to be the reply. */
typedef int request_handler(struct client *client, struct message *request, struct sbx_error *err);

/* Takes the status of a send. A client that cannot take a reply is cut off. Always 0. */
static inline int client_check_sent(struct client *client, int status)
{
	if (status < 0)
		shutdown(client->watch.fd, SHUT_RDWR);
	return 0;
}
#define client_reply(client, ...) \
	client_check_sent(client, channel_post((client)->watch.fd, __VA_ARGS__))
