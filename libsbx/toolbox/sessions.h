/* Profiles, which only the host program adds, and the sandboxes that are made from them. */
#pragma once

#include "libsbx/toolbox/toolbox.h"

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

struct profile *profile_find(const struct sbx_toolbox *toolbox, const char *name,
			     struct sbx_error *err);
struct session *session_open(struct sbx_toolbox *toolbox, struct profile *profile,
			     struct sbx_sandbox *lent, struct sbx_error *err);
struct session *session_find(const struct sbx_toolbox *toolbox, const char *id,
			     struct sbx_error *err);
/* The one that the arguments mean, alive. Notes its id, and any loss of state, in the answer. */
struct session *session_for(struct tool_call *call, const json_t *arguments, struct sbx_error *err);
void session_close(struct sbx_toolbox *toolbox, struct session *session);
