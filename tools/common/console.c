/* What sbx-run, `sbx-ctl exec` and sbx-docker have in common. */
#include "tools/common/console.h"

#include "base/fd.h"
#include "base/process.h"

enum { STALLED_MS = 1000 };

struct console {
	struct sbx_command *command;
	struct terminal terminal;
	struct watch signals, progress;
	bool interrupted;
};

/* sbx-run keeps the command's timeout, so the command must not run on while we are stopped. */
static void suspend(struct console *console)
{
	sigset_t stop = SIGNALS(SIGTSTP);

	sbx_command_signal(console->command, SIGSTOP, NO_ERROR);
	terminal_release(&console->terminal);
	/* Not SIGSTOP: the kernel ignores SIGTSTP where no shell could resume us. */
	raise(SIGTSTP);
	sigprocmask(SIG_UNBLOCK, &stop, NULL);
	sigprocmask(SIG_BLOCK, &stop, NULL);
	sbx_command_signal(console->command, SIGCONT, NO_ERROR);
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
	} else if (number && !sbx_command_is_running(console->command)) {
		console->interrupted = true;
	} else if (number) {
		sbx_command_signal(console->command, number, NO_ERROR);
	}
}

static bool is_ignored(int number)
{
	struct sigaction action;

	return sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_IGN;
}

static int take_signals(struct console *console, struct sbx_error *err)
{
	/* Under nohup, a hang-up is to reach neither us nor the command. */
	sigset_t taken = SIGNALS(SIGTERM, SIGINT, SIGQUIT, SIGUSR1, SIGUSR2, SIGTSTP, SIGWINCH,
				 SIGCONT, is_ignored(SIGHUP) ? 0 : SIGHUP);
	/* Each of these then comes as an error from the system call that caused it. */
	sigset_t blocked = SIGNALS(SIGPIPE, SIGXFSZ, SIGTTIN, SIGTTOU);

	if (sigprocmask(SIG_BLOCK, &blocked, NULL) < 0 ||
	    signals_watch(&console->signals, taken) < 0)
		return fail_errno(err, "set up an event loop");
	return 0;
}

/* Its descriptor is watched until it has ended and its streams are delivered, or it has failed. */
static void advance(struct watch *progress)
{
	struct console *console = CONTAINER_OF(progress, struct console, progress);

	if (sbx_command_step(console->command, NO_ERROR) != 0)
		watch_set(progress, 0);
	if (!sbx_command_is_running(console->command))
		terminal_finish(&console->terminal);
}

static int await_end(struct console *console, struct sbx_result **result, struct sbx_error *err)
{
	console->progress.fd = sbx_command_fd(console->command);
	if (watch_set(&console->progress, EPOLLIN) < 0)
		return fail_errno(err, "watch the command");
	if (sbx_command_terminal(console->command) >= 0)
		terminal_attach(&console->terminal, sbx_command_terminal(console->command));
	if (!sbx_command_is_running(console->command))
		advance(&console->progress);
	for (int handled = 1; handled || !*result;) {
		if (!*result && !console->progress.events &&
		    !(*result = sbx_command_wait(console->command, err)))
			return -1;
		if (*result && console->terminal.output.done)
			break;
		/* A stalled terminal may be why time ran out, so do not wait for it for ever. */
		int wait_ms =
			*result && sbx_result_ended(*result) == SBX_ENDED_TIMEOUT ? STALLED_MS : -1;

		if ((handled = loop_step(console->signals.loop, wait_ms)) < 0)
			return fail_errno(err, "wait for the command");
		if (console->interrupted)
			return fail(err, EINTR,
				    "interrupted before all of the command's output was delivered");
		handled |= wait_ms < 0;
	}
	return 0;
}

int console_run(struct sbx_request *request, struct console_options options,
		struct sbx_result **result, struct sbx_error *err)
{
	auto_fd loop = loop_open();
	struct console console = { NULL, terminal_none(loop), watch_of(loop, -1, take_signal),
				   watch_of(loop, -1, advance) };

	*result = NULL;
	console.terminal.escapes.allows_clipboard = options.clipboard;
	for (int fd = options.without_input; fd < 3; fd++)
		sbx_request_set_stream(request, fd, fd);
	if (options.terminal != TERMINAL_NEVER)
		terminal_open(&console.terminal, options.terminal == TERMINAL_ALWAYS,
			      options.without_input, request);
	if (take_signals(&console, err) == 0)
		console.command = options.start ? options.start(options.context, request, err)
						: sbx_command_start(options.sandbox, request, err);

	int status = console.command ? await_end(&console, result, err) : -1;

	if (status < 0) {
		sbx_result_free(*result);
		*result = sbx_command_fail(console.command, err);
	}
	terminal_close(&console.terminal);
	sbx_command_free(console.command);
	watch_close(&console.signals);
	return status;
}

int console_report(struct sbx_result *result, int result_file, bool quiet)
{
	const char *program = program_invocation_short_name;
	auto_free char *json =
		result && result_file >= 0 ? sbx_result_json(result, NO_ERROR) : NULL;
	auto_free char *words = result ? sbx_result_explain(result, NO_ERROR) : NULL;
	int status = result ? sbx_result_status(result) : SBX_STATUS_REFUSED;
	auto_buffer lines = { 0 };

	/* Each line starts with "sbx: ". If there was an error, that is the first. */
	for (char *rest = words, *line; (line = strsep(&rest, "\n")) && *line;)
		if (!quiet || (line == words && sbx_result_error(result)))
			buffer_printf(&lines, "%s%s\n", program, strchr(line, ':'));
	if (result_file >= 0 && (!json || dprintf(result_file, "%s\n", json) < 0)) {
		buffer_printf(&lines, "%s: cannot write the result: %m\n", program);
		status = SBX_STATUS_REFUSED;
	}
	fd_write_all(STDERR_FILENO, lines.data, lines.size);
	sbx_result_free(result);
	return status;
}
