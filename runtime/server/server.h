/* sbx-supervisor: holds one sandbox for the library and sbx-ctl, and serves its control socket. */
#pragma once

#include "base/relay.h"
#include "runtime/state.h"
#include "runtime/supervisor/sandbox.h"

/* A task, and who hears of it. */
struct job {
	TAILQ_ENTRY(job) siblings;
	struct server *server;
	struct task task;
	struct client *owner; /* NULL once that has gone, or if it is detached */
	bool detached;
	char *words; /* the start of its command line */
	struct relay relays[2];
	struct buffer output[2];
	size_t output_room;
};

struct client {
	LIST_ENTRY(client) siblings;
	struct server *server;
	struct watch watch;
	struct job *job; /* that it runs, or waits for */
};

/* A pipe that is read only so that its writers do not block or die. */
struct drain {
	LIST_ENTRY(drain) siblings;
	struct relay relay;
};

struct server {
	struct policy policy;
	struct plan plan;
	struct sandbox sandbox;
	uint32_t revision; /* of the policy */
	int loop, state, lock;
	json_t *record;
	struct watch listener, creator, signals, idle, lifetime;
	uint64_t expires_us; /* 0 for never */
	LIST_HEAD(, client) clients;
	size_t client_count;
	TAILQ_HEAD(, job) jobs; /* oldest first */
	LIST_HEAD(, drain) drains;
	bool ending;
	char reason[256]; /* why, unless it was asked for */
	int killer;       /* the connection that asked */
};

/* clients.c */
int clients_add(struct server *server, int fd, struct sbx_error *err);
void clients_accept(struct watch *listener);
void clients_close(struct server *server);
/* A client that cannot take it is cut off, and finds that out at its next turn. */
void client_send(struct client *client, const struct message *answer);
#define client_answer(client, ...) client_send(client, &(struct message){ __VA_ARGS__ })

/* Each handler answers, now or later, or else returns -1 for its error to be the answer. */
typedef int request_handler(struct client *client, struct message *request, struct sbx_error *err);

/* jobs.c */
request_handler jobs_exec, jobs_detach, jobs_wait, jobs_read, jobs_signal, jobs_nudge, jobs_discard;
void jobs_lose_client(struct client *client);
json_t *jobs_describe(const struct server *server);
void jobs_close(struct server *server);

/* manage.c */
request_handler manage_hello, manage_inspect, manage_policy, manage_update, manage_pause,
	manage_kill, manage_file;
int manage_register(struct server *server, const char *name, const struct buffer *labels,
		    struct sbx_error *err);
void manage_note_activity(struct server *server);

/* probe.c: JSON, for the caller to free. */
char *probe_host(void);
