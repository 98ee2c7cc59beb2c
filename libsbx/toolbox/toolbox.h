/* The agent tools, once, for sbx-mcp and for Python. Arguments come from a model: none is trusted.
 */
#pragma once

#include <sys/queue.h>

#include "libsbx/client.h"

enum {
	MAX_SESSIONS = 32,
	MAX_CALLS = 256,
	MAX_CHARACTERS = 8000
};

struct profile {
	TAILQ_ENTRY(profile) siblings;
	struct sbx_policy policy;
	struct session *standing; /* its default sandbox */
	char name[];
};

/* A sandbox as the model knows it. It keeps its id when the sandbox has to be made again. */
struct session {
	TAILQ_ENTRY(session) siblings;
	struct profile *profile;
	struct sandbox_id id;
	char name[SANDBOX_MAX_NAME + 1];
	struct sbx_sandbox *sandbox;
	bool lent; /* the sandbox is the host program's, and is not ours to end */
};

struct tool_call {
	TAILQ_ENTRY(tool_call) siblings;
	struct sbx_toolbox *toolbox;
	int64_t ticket;
	json_t *answer;
	bool due;  /* the answer, or that it is pending, waits to be fetched */
	bool task; /* it has outlasted the caller's patience, and is kept to be checked */
	struct session *session;
	struct sbx_command *command;
	struct watch progress, deadline;
};

struct sbx_toolbox {
	int loop;
	struct watch bell; /* rings while an answer is due */
	uint64_t wait_ms;
	int64_t last_ticket;
	TAILQ_HEAD(, profile) profiles;
	TAILQ_HEAD(, session) sessions;
	TAILQ_HEAD(, tool_call) calls;
};

/* Each fills in the call's answer, or starts its command. */
typedef int tool_handler(struct tool_call *call, const json_t *arguments, struct sbx_error *err);

struct parameter {
	const char *name, *type, *help;
	bool required;
};

struct tool {
	const char *name, *help;
	tool_handler *handle;
	struct parameter parameters[5]; /* ends with no name */
};

/* definitions.c: NULL if it is not on offer. */
const struct tool *tool_find(const struct sbx_toolbox *toolbox, const char *name);
int tool_check_arguments(const struct tool *tool, const json_t *arguments, struct sbx_error *err);

/* tools.c */
tool_handler tool_run_code, tool_run_command, tool_install, tool_check_task, tool_write_file,
	tool_read_file, tool_list_sessions, tool_new_session, tool_destroy_session;
void tool_describe_result(json_t *answer, const struct sbx_result *ended);

/* sessions.c */
struct profile *profile_find(const struct sbx_toolbox *toolbox, const char *name,
			     struct sbx_error *err);
struct session *session_open(struct sbx_toolbox *toolbox, struct profile *profile,
			     struct sbx_sandbox *lent, struct sbx_error *err);
struct session *session_find(const struct sbx_toolbox *toolbox, const char *id,
			     struct sbx_error *err);
/* The one that the arguments mean, alive. Notes its id, and any loss of state, in the answer. */
struct session *session_for(struct tool_call *call, const json_t *arguments, struct sbx_error *err);
void session_close(struct sbx_toolbox *toolbox, struct session *session);

/* calls.c. As sbx_toolbox_call, for arguments that have been parsed. */
int64_t toolbox_call(struct sbx_toolbox *toolbox, const char *name, const json_t *arguments,
		     struct sbx_error *err);
/* Takes the request. */
int call_start(struct tool_call *call, struct session *session, struct sbx_request *request,
	       struct sbx_error *err);
/* Ends the calls that run in a session, with this error. */
void calls_abandon(struct sbx_toolbox *toolbox, const struct session *session, const char *why);

/* An argument that has been checked to be text; NULL if it is absent or empty. */
static inline const char *argument(const json_t *arguments, const char *name)
{
	const char *text = json_string_value(json_object_get(arguments, name));

	return text && *text ? text : NULL;
}
