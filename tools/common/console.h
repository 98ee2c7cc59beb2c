/* Runs a command as if it were this process: with its streams, its terminal and its signals. */
#pragma once

#include "tools/common/terminal.h"

struct console_options {
	enum terminal_wish terminal;
	bool without_input;
	struct sbx_sandbox *sandbox;
	/* Or, in place of sbx_command_start on that: */
	struct sbx_command *(*start)(void *context, const struct sbx_request *request,
				     struct sbx_error *err);
	void *context;
	bool clipboard; /* the command may set it */
};

/* Sets the request's streams. Even if it fails, `result` is one that says so, memory permitting. */
int console_run(struct sbx_request *request, struct console_options options,
		struct sbx_result **result, struct sbx_error *err);

/* Explains and frees the result, writes it to a file unless that is -1, and gives the status. */
int console_report(struct sbx_result *result, int result_file, bool quiet);
