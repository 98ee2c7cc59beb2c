/* Commands in a sandbox that another process supervises, for the tools that stand in for them. */
#pragma once

#include "libsbx/client.h"
#include "tools/common/console.h"

struct remote_command {
	const char *const *argv, *const *env;
	const char *cwd;
	uint64_t timeout_ms;
	enum command_role role;
	enum terminal_wish terminal;
	bool without_input;
};

/* Runs it with this process's streams, terminal and signals. It ends if this process does. */
int remote_run(struct sbx_sandbox *sandbox, const struct remote_command *command,
	       struct result *result, struct sbx_error *err);

/* Starts it as a task, with a pipe for input unless that is -1, and returns its id. */
int64_t remote_detach(struct sbx_sandbox *sandbox, const struct remote_command *command, int input,
		      struct sbx_error *err);

/* Writes a task's two streams to ours. */
int remote_print_logs(struct sbx_sandbox *sandbox, int64_t task, bool follow,
		      struct sbx_error *err);

/* "TERM", "SIGTERM" or "15". */
int remote_find_signal(const char *name, struct sbx_error *err);
