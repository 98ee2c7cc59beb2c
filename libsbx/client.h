/* What the parts of the library share, and what sbx's own tools use beyond sbx.h. */
#pragma once

#include <limits.h>
#include <pthread.h>

#include "libsbx/streams.h"
#include "runtime/policy/policy.h"
#include "runtime/protocol/result.h"
#include "sbx.h"
#include "store/registry.h"

#define HELPERS "libexec/sbx"

enum {
	MAX_IDLE_CONNECTIONS = 4
};

struct sbx_policy {
	struct policy policy;
	uint32_t revision; /* if it is a running sandbox's */
};

struct sbx_request {
	uint32_t type; /* REQUEST_EXEC, _CODE or _INSTALL */
	struct buffer argv, env, cwd, input;
	bool misused;
	enum command_role role;
	uint64_t timeout_ms;
	int streams[3];
	struct winsize size;
};

struct sbx_result {
	struct result result;
};

struct sbx_sandbox {
	struct sandbox_id id;
	uint64_t output_bytes;
	bool persistent;
	pid_t creator; /* if it is to end with this handle */
	pid_t user;    /* the process that the idle connections belong to */
	int state;
	pthread_mutex_t mutex;
	int idle[MAX_IDLE_CONNECTIONS];
	size_t idle_count;
};

int client_find_helper(const char *name, char path[PATH_MAX], struct sbx_error *err);

/* connection.c. Starts a helper and puts its first request. Returns the connection. */
int connection_start_helper(const char *name, const struct message *request, struct message *answer,
			    struct sbx_error *err);

/* A handle that has not yet spoken to its sandbox. */
struct sbx_sandbox *connection_find(const char *wanted, struct sbx_error *err);
struct sbx_sandbox *connection_new_handle(struct sbx_error *err);

/* Sends a request on an idle connection or a new one, and returns that. */
int connection_send(struct sbx_sandbox *sandbox, const struct message *request,
		    struct sbx_error *err);

/* Waits for a message. REPLY_FAILED, and the end of the connection, become errors. */
int connection_receive(struct sbx_sandbox *sandbox, int connection, struct message *answer,
		       struct sbx_error *err);

/* Says why a connection has ended. Always -1. */
int connection_explain(const struct sbx_sandbox *sandbox, struct sbx_error *err);

/* Keeps a connection with no answer outstanding for the next request. */
void connection_release(struct sbx_sandbox *sandbox, int *connection);

/* A whole request and its answer, which may be NULL. */
int connection_ask(struct sbx_sandbox *sandbox, const struct message *request,
		   struct message *answer, struct sbx_error *err);

/* Hands the supervisor the pipes that jobs of a command that has ended still hold. */
void connection_discard(int connection, struct streams *streams);

/* sandbox.c */
struct creation {
	unsigned flags; /* create_flags */
	const char *name, *const *labels, *parent;
};
struct sbx_sandbox *sandbox_open(const struct sbx_policy *policy, struct creation creation,
				 struct sbx_error *err);
json_t *sandbox_list(const char *const *labels, struct sbx_error *err);

/* Edits a running sandbox's policy, again if another update comes in between. */
typedef int policy_editor(struct policy *policy, void *context, struct sbx_error *err);
int sandbox_change(struct sbx_sandbox *sandbox, policy_editor *edit, void *context,
		   struct sbx_error *err);

/* request.c: the request's bytes, with these kinds of stream. */
int request_pack(const struct sbx_request *request, const uint8_t kinds[3], struct buffer *out,
		 struct sbx_error *err);

/* stored.c: as state_find, but also among kept changes; and adds those to a listing. */
int stored_find(const char *wanted, struct sandbox_id *id, struct sbx_error *err);
int stored_add_kept(json_t *list, struct sbx_error *err);

/*
 * file_changes.c. A batch holds changes back, to send many in one request. They are made in order,
 * up to the first that fails, whose error may thus come from a later call. Every batch is flushed
 * at last.
 */
struct file_batch {
	struct sbx_sandbox *sandbox;
	struct buffer steps;
	size_t count;
};
int batch_upload(struct file_batch *batch, const char *path, int fd, unsigned mode,
		 struct sbx_error *err);
int batch_make_dir(struct file_batch *batch, const char *path, unsigned mode,
		   struct sbx_error *err);
int batch_make_symlink(struct file_batch *batch, const char *path, const char *target,
		       struct sbx_error *err);
int batch_flush(struct file_batch *batch, struct sbx_error *err);

/* files.c. As sbx_file_list, but lends `visit` each regular file, opened. For other entries `file`
 * is -1. */
typedef int file_visitor(const struct sbx_entry *entry, int file, void *context);
int file_list_opened(struct sbx_sandbox *sandbox, const char *path, file_visitor *visit,
		     void *context, struct sbx_error *err);

/* result.c */
struct sbx_result *result_from(const struct message *answer, struct sbx_error *err);

const char *output_of(const struct buffer output[2], int stream, size_t *size);

/* A copy of a message's bytes as a string. */
char *text_from(const struct message *answer, struct sbx_error *err);
