/* Relays between the caller's terminal and the one that a command has in the sandbox. */
#pragma once

#include <termios.h>

#include "base/relay.h"
#include "tools/common/escapes.h"

enum terminal_wish { TERMINAL_IF_ANY, TERMINAL_NEVER, TERMINAL_ALWAYS };

struct terminal {
	int loop;
	int master;   /* the command's own; -1 until the sandbox has made it */
	int screen;   /* the caller's descriptor that output goes to; -1 for no terminal */
	bool reads;   /* standard input is the terminal */
	bool whole;   /* and so is standard output: no pipeline shares it */
	bool changed; /* the caller's terminal has our modes */
	bool started_behind;
	struct termios saved, set;
	struct buffer typed; /* that the sandbox's terminal had no room for */
	int guardian;        /* a pipe to the process that restores the modes if we are killed */
	struct watch keys, tick;
	struct relay output;
	struct escapes escapes;
	size_t statuses_heard, status_matched; /* whole answers, and bytes of the next */
	pid_t guardian_pid;
};

struct terminal terminal_none(int loop);

/* Gives the command a terminal, of the same size and modes, for each stream that is one here. */
void terminal_open(struct terminal *terminal, bool always, bool without_input,
		   struct sbx_request *request);

/* Starts relaying. */
void terminal_attach(struct terminal *terminal, int master);

void terminal_resize(const struct terminal *terminal);

/* Gives the caller's terminal its modes back, until terminal_update finds us in front of it. */
void terminal_release(struct terminal *terminal);
void terminal_update(struct terminal *terminal);

/* The command has ended: output that is on its way is still delivered. */
void terminal_finish(struct terminal *terminal);
void terminal_close(struct terminal *terminal);
