/* The library's handle on a sandbox, and its connections to the supervisor. */
#pragma once

#include <pthread.h>

#include "base/handles.h"
#include "runtime/protocol/control.h"
#include "store/registry.h"

#define SUPERVISOR "sbx-supervisor"

enum { MAX_IDLE_CONNECTIONS = 4 };

struct sbx_sandbox {
	struct sandbox_ref ref;
	uint64_t output_bytes; /* limits.output, if it is `greeted` */
	bool persistent, greeted;
	_Atomic pid_t creator; /* if it is to end with this handle */
	pid_t user;            /* the process that the idle connections belong to */
	pthread_mutex_t mutex;
	int idle[MAX_IDLE_CONNECTIONS];
	size_t idle_count;
};

struct sbx_sandbox *connection_new_handle(struct sbx_error *err);
int connection_find_helper(const char *name, char path[PATH_MAX], struct sbx_error *err);

/* Starts a helper program with its first request, and returns the connection. */
int connection_start_helper(const char *name, const struct message *request, struct message *reply,
			    struct sbx_error *err);

/* Sends a request on an idle connection or a new one, and returns that. */
int connection_send(struct sbx_sandbox *sandbox, const struct message *request,
		    struct sbx_error *err);

/* Waits for a message. REPLY_FAILED, and the end of the connection, become errors. */
int connection_receive(struct sbx_sandbox *sandbox, int connection, struct message *reply,
		       struct sbx_error *err);

/* Says why a connection has ended. Always -1. */
int connection_explain(const struct sbx_sandbox *sandbox, struct sbx_error *err);

/* Keeps an idle connection for the next request. */
void connection_release(struct sbx_sandbox *sandbox, int *connection);

/* A whole request and its reply, which may be NULL. */
int connection_ask(struct sbx_sandbox *sandbox, const struct message *request,
		   struct message *reply, struct sbx_error *err);

/* A request whose reply is text, for the caller to free. With no sandbox, to a new supervisor. */
char *connection_ask_text(struct sbx_sandbox *sandbox, const struct message *request,
			  struct sbx_error *err);

#define sandbox_is_gone(err) ((err)->code == SBX_ERROR_UNKNOWN || (err)->code == SBX_ERROR_EXPIRED)
#define fail_malformed(err) fail(err, EBADMSG, "the sandbox gave a malformed answer")

/* No task has the id 0. */
#define task_id(task) ((task) > 0 && (task) <= UINT32_MAX ? (uint32_t)(task) : 0)

/* Starts a sandbox. `create` needs only its flags and its parent. */
struct sbx_sandbox *sandbox_open(const struct sbx_policy *policy, struct control_create create,
				 const char *name, const char *const *labels,
				 struct sbx_error *err);

/* Whether a record has all these labels, each "KEY" or "KEY=VALUE". */
bool sandbox_has_labels(const struct record *record, const char *const *labels);
