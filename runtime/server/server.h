/* sbx-supervisor: holds one sandbox for the library and sbx-ctl, and serves its control socket. */
#pragma once

#include "base/relay.h"
#include "runtime/supervisor/sandbox.h"
#include "store/registry.h"

/* Work that one client waits for, and that ends if the client goes. */
struct engagement {
	struct client *client;                                    /* NULL once it has gone */
	void (*nudge)(struct engagement *engagement, int signal); /* 0 cancels */
};

/* A task, and who hears of it. */
struct job {
	TAILQ_ENTRY(job) siblings;
	struct server *server;
	struct task task; /* its result holds the output, where the supervisor keeps that */
	struct engagement owner;
	bool detached;
	uint32_t role;
	struct context *context; /* if it is an interpreter's */
	char *words;             /* the start of its command line */
	struct relay relays[2];
	size_t output_room;
};

struct client {
	TAILQ_ENTRY(client) siblings;
	struct server *server;
	struct watch watch;
	/* At most one of these three. */
	struct engagement *engaged;
	struct job *awaited;
	struct message deferred; /* a request that must wait for its turn */
};

/* A pipe that is read only so that its writers do not block or die. */
struct drain {
	LIST_ENTRY(drain) siblings;
	struct relay relay;
};

struct install {
	struct engagement owner;
	struct watch channel; /* to the process that does it; -1 when there is none */
	pid_t pid;
	uint32_t finished; /* how many have */
};

struct server {
	struct policy policy;
	struct plan plan;
	struct sandbox sandbox;
	uint32_t revision; /* of the policy */
	int loop, state, lock;
	json_t *record;
	struct watch listener, creator, signals, idle, lifetime;
	uint64_t expires_us;          /* 0 for never */
	TAILQ_HEAD(, client) clients; /* those that wait for a turn are in that order */
	size_t client_count;
	bool turn_is_free;
	TAILQ_HEAD(, job) jobs; /* oldest first */
	LIST_HEAD(, drain) drains;
	LIST_HEAD(, context) contexts;
	size_t resting_contexts; /* tasks that are doing nothing */
	struct install install;
	bool exited; /* its main command has ended */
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
void client_send_result(struct client *client, const struct result *result);
void client_engage(struct client *client, struct engagement *engagement);
/* Answers the client, if it is still there, and frees it for its next request. */
void engagement_end(struct engagement *engagement, const struct result *result);
/* Keeps a request, to be handled again by clients_resume once `turn_is_free` is set. */
int client_defer(struct client *client, struct message *request);
void clients_resume(struct server *server);
/* Answers with a result that says that the policy does not permit this. */
int client_refuse(struct client *client, enum reason reason, const char *target);

/* Each handler answers, now or later, or else returns -1 for its error to be the answer. */
typedef int request_handler(struct client *client, struct message *request, struct sbx_error *err);

/* jobs.c */
request_handler jobs_exec, jobs_detach, jobs_wait, jobs_read, jobs_signal, jobs_discard;
/* Starts these words, with the directory, variables and timeout of a request, and keeps the output.
 */
struct job *jobs_start_own(struct server *server, const struct message *request,
			   const char *const *argv, int channel, struct sbx_error *err);
void job_reset_output(struct job *job);
json_t *jobs_describe(const struct server *server);
void jobs_close(struct server *server);

/* contexts.c */
request_handler contexts_run;
void context_ended(struct job *job);
void contexts_close(struct server *server);

/* outputs.c: the files in a directory of the sandbox, and which of them have changed since. */
void outputs_note(const struct server *server, const char *dir, struct buffer *before);
json_t *outputs_since(const struct server *server, const char *dir, const struct buffer *before);

/* install.c */
request_handler install_start;
void install_close(struct server *server);

/* indexes.c: gives an installer's policy its index, and a way there. */
int indexes_grant(const struct plan *from, int ecosystem, struct policy *to, struct sbx_error *err);

/* manage.c */
request_handler manage_hello, manage_inspect, manage_policy, manage_update, manage_pause,
	manage_kill, manage_file;
int manage_register(struct server *server, const char *name, const struct buffer *labels,
		    struct sbx_error *err);
void manage_note_exit(struct server *server, int status);
void manage_note_activity(struct server *server);

/* probe.c: JSON, for the caller to free. */
char *probe_host(void);
