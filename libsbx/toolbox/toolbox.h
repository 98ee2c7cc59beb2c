/* The agent tools of sbx-mcp and Python. Arguments come from a model, so none is trusted. */
#pragma once

#include <sys/queue.h>

#include "base/loop.h"
#include "libsbx/connection.h"
#include "runtime/policy/policy.h"

enum { MAX_SESSIONS = 32, MAX_CALLS = 256, MAX_CHARACTERS = 8000 };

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
	struct watch answer_due; /* an eventfd, readable while an answer is due */
	uint64_t wait_ms;
	int64_t last_ticket;
	TAILQ_HEAD(, profile) profiles;
	TAILQ_HEAD(, session) sessions;
	TAILQ_HEAD(, tool_call) calls;
};

/* As sbx_toolbox_call, for arguments that have been parsed. */
int64_t toolbox_call(struct sbx_toolbox *toolbox, const char *name, const json_t *arguments,
		     struct sbx_error *err);
/* Takes the request. */
int call_start(struct tool_call *call, struct session *session, struct sbx_request *request,
	       struct sbx_error *err);
/* Ends the calls that run in a session, with this error. */
void calls_abandon(struct sbx_toolbox *toolbox, const struct session *session, const char *why);
