/* Runs a command as if it were this process: with its streams, its terminal and its signals. */
#pragma once

#include "libsbx/streams.h"
#include "runtime/protocol/result.h"
#include "tools/common/terminal.h"

struct console {
	int loop;
	struct streams streams;
	struct terminal terminal;
	struct watch signals;
	struct buffer request;
	bool ended, timed_out, interrupted;
	/* Set by the tool. */
	enum terminal_wish wish;
	bool without_input;
	void (*forward)(struct console *console, int signal);
	void (*pause)(struct console *console, bool paused);
};

/* However this goes, console_close is due. */
int console_open(struct console *console, int loop, bool lasting, struct sbx_error *err);

/* Makes the request for a command. It holds the command's pipes, to be closed once it is sent. */
int console_request(struct console *console, uint64_t timeout_ms, const char *cwd,
		    const char *const *argv, const char *const *env, struct message *request,
		    struct sbx_error *err);

/* To be called from the loop when the command has ended. */
void console_finish(struct console *console, const struct result *result);

/* Runs the loop until the command has ended and its output is delivered. */
int console_wait(struct console *console, struct sbx_error *err);
void console_close(struct console *console);

/* Tells the user what happened, writes the result to a file unless -1, and gives the exit status.
 */
int console_report(const struct result *result, int result_file, bool quiet);
