/* What sbx-run and `sbx-ctl exec` have in common. */
#include "tools/common/console.h"

#include <signal.h>

#include "base/fd.h"
#include "runtime/protocol/init.h"

enum {
	STALLED_MS = 1000
};

/* The clock is ours, so the command must not run on while we are stopped. */
static void suspend(struct console *console)
{
	sigset_t stop;

	sigemptyset(&stop);
	sigaddset(&stop, SIGTSTP);
	if (console->pause)
		console->pause(console, true);
	terminal_release(&console->terminal);
	/* Not SIGSTOP: where no shell could resume us, the kernel lets this one pass. */
	raise(SIGTSTP);
	sigprocmask(SIG_UNBLOCK, &stop, NULL);
	sigprocmask(SIG_BLOCK, &stop, NULL);
	if (console->pause)
		console->pause(console, false);
	terminal_update(&console->terminal);
}

static void take_signal(struct watch *watch)
{
	struct console *console = CONTAINER_OF(watch, struct console, signals);
	int number = signals_next(watch);

	if (number == SIGTSTP) {
		suspend(console);
	} else if (number == SIGWINCH || number == SIGCONT) {
		terminal_resize(&console->terminal);
		terminal_update(&console->terminal);
	} else if (number && console->ended) {
		console->interrupted = true;
	} else if (number) {
		console->forward(console, number);
	}
}

static bool is_ignored(int number)
{
	struct sigaction action;

	return sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_IGN;
}

int console_open(struct console *console, int loop, bool lasting, struct sbx_error *err)
{
	/* Under nohup, a hang-up is to reach neither us nor the command. */
	const int taken[] = { SIGTERM,  SIGINT,  SIGQUIT,
			      SIGUSR1,  SIGUSR2, SIGTSTP,
			      SIGWINCH, SIGCONT, is_ignored(SIGHUP) ? 0 : SIGHUP,
			      0 };
	sigset_t blocked;

	console->loop = loop;
	console->signals = watch_of(loop, -1, take_signal);
	console->terminal = terminal_none(loop);
	streams_open(&console->streams, loop, lasting);
	/* Each of these then comes as an error from the call that caused it. */
	sigemptyset(&blocked);
	sigaddset(&blocked, SIGPIPE);
	sigaddset(&blocked, SIGXFSZ);
	sigaddset(&blocked, SIGTTIN);
	sigaddset(&blocked, SIGTTOU);
	if (loop < 0 || sigprocmask(SIG_BLOCK, &blocked, NULL) < 0 ||
	    signals_watch(&console->signals, taken) < 0)
		return fail_errno(err, "set up an event loop");
	return 0;
}

int console_request(struct console *console, uint64_t timeout_ms, const char *cwd,
		    const char *const *argv, const char *const *env, struct message *request,
		    struct sbx_error *err)
{
	struct streams *streams = &console->streams;
	struct command_header header = { .timeout_ms = timeout_ms };

	if (console->wish != TERMINAL_NEVER)
		terminal_open(&console->terminal, console->wish == TERMINAL_ALWAYS,
			      console->without_input, &header);
	for (int fd = 0; fd < 3; fd++) {
		if (header.streams[fd] == STREAM_TERMINAL || (fd == 0 && console->without_input))
			continue;
		if ((fd == 2 && streams_are_same(1, 2) ? streams_merge(streams, err)
						       : streams_connect(streams, fd, fd, err)) < 0)
			return -1;
		header.streams[fd] = streams->kinds[fd];
	}
	if (command_pack(&console->request, header, cwd, argv, env, err) < 0)
		return -1;
	*request = (struct message){ .data = console->request.data, .size = console->request.size };
	streams_attach(streams, request);
	return 0;
}

void console_finish(struct console *console, const struct result *result)
{
	console->ended = true;
	console->timed_out = result->summary.ended == SBX_ENDED_TIMEOUT;
	streams_finish(&console->streams);
	terminal_finish(&console->terminal);
}

int console_wait(struct console *console, struct sbx_error *err)
{
	while (!console->interrupted && !(console->ended && streams_are_done(&console->streams) &&
					  console->terminal.output.done)) {
		/* A reader that has stalled may well be why the time ran out. */
		int handled = loop_step(console->loop, console->timed_out ? STALLED_MS : -1);

		if (handled < 0)
			return fail_errno(err, "wait for the command");
		if (!handled && console->timed_out)
			break;
	}
	if (console->interrupted)
		return fail(err, EINTR,
			    "interrupted before all of the command's output was delivered");
	return streams_check(&console->streams, err);
}

void console_close(struct console *console)
{
	terminal_close(&console->terminal);
	streams_close(&console->streams);
	watch_close(&console->signals);
	buffer_free(&console->request);
}

int console_report(const struct result *result, int result_file, bool quiet)
{
	const char *program = program_invocation_short_name;
	auto_free char *json = result_file < 0 ? NULL : result_to_json(result);
	auto_buffer lines = { 0 };
	int status = result_status(result);

	if (result->error.size)
		buffer_printf(&lines, "%s: %s\n", program, result->error.data);
	if (!quiet)
		result_explain(result, program, &lines);
	if (result_file >= 0 && (!json || dprintf(result_file, "%s\n", json) < 0)) {
		buffer_printf(&lines, "%s: cannot write the result: %m\n", program);
		status = STATUS_REFUSED;
	}
	fd_write_all(STDERR_FILENO, lines.data, lines.size);
	return status;
}
