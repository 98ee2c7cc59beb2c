/* sbx-run: one command in a sandbox of its own. This process is that sandbox's supervisor. */
#include <signal.h>

#include "base/fd.h"
#include "runtime/supervisor/sandbox.h"
#include "tools/common/console.h"
#include "tools/common/options.h"

struct run {
	struct console console;
	struct sandbox sandbox;
	struct task task;
	bool quiet;
};

static void forward_signal(struct console *console, int number)
{
	task_signal(&CONTAINER_OF(console, struct run, console)->task, number);
}

static void pause_sandbox(struct console *console, bool paused)
{
	sandbox_pause(&CONTAINER_OF(console, struct run, console)->sandbox, paused,
		      &(struct sbx_error){ 0 });
}

static void attach_terminal(struct task *task, int master)
{
	terminal_attach(&CONTAINER_OF(task, struct run, task)->console.terminal, master);
}

static void finish(struct task *task)
{
	console_finish(&CONTAINER_OF(task, struct run, task)->console, &task->result);
}

static void announce_ports(const struct run *run)
{
	for_each_item(struct forward, ports, &run->sandbox.total.published)
		if (!run->quiet)
			fprintf(stderr, "sbx-run: port %u is published at 127.0.0.1:%u\n",
				ports->port, ports->host_port);
}

static int supervise(struct run *run, struct plan *plan, char **argv, struct sbx_error *err)
{
	CLEANUP(message_close_fds) struct message request = { 0 };

	if (sandbox_start(&run->sandbox, plan, run->console.loop, err) < 0)
		return -1;
	announce_ports(run);
	if (console_request(&run->console, 0, NULL, (const char *const *)argv, NULL, &request,
			    err) < 0 ||
	    task_start(&run->sandbox, &run->task, &request, err) < 0)
		return -1;
	message_close_fds(&request);
	return console_wait(&run->console, err);
}

static int run_command(struct run *run, struct policy *policy, char **argv, struct sbx_error *err)
{
	auto_plan plan = { 0 };
	auto_fd loop = -1;

	if (!*argv)
		return fail(err, EINVAL, "no command was given; see --help");
	if (plan_make(&plan, policy, (struct plan_purpose){ 0 }, err) < 0)
		return -1;

	int status = console_open(&run->console, loop = loop_open(), false, err);

	if (status == 0) {
		status = supervise(run, &plan, argv, err);
		sandbox_stop(&run->sandbox, NULL);
	}
	console_close(&run->console);
	return status;
}

int main(int argc, char **argv)
{
	const char *result_path = NULL, *quiet = NULL;
	auto_policy policy = { 0 };
	const struct usage usage = {
		"sbx-run [OPTIONS] [--] COMMAND [ARG...]",
		"Runs a command in a sandbox. It can write the workspace and nothing else of yours,\n"
		"and has no network but what you allow.",
		(const struct tool_option[]){
			{ "result", 0, "FILE", "write how it ended, as JSON", &result_path },
			{ "quiet", 'q', NULL, "do not explain limits and denials", &quiet },
			{ 0 },
		},
		&policy,
		.stops_at_operand = true,
	};
	struct run run = { .console = { .forward = forward_signal, .pause = pause_sandbox },
			   .task = { .opened_terminal = attach_terminal, .ended = finish } };
	struct sbx_error err, later;
	auto_fd result_file = -1;

	/* A caller that ignores SIGCHLD passes that on, and then no child can be waited for. */
	signal(SIGCHLD, SIG_DFL);

	int first = fd_fill_standard() < 0 ? fail_errno(&err, "open /dev/null")
					   : options_parse(&usage, argc, argv, &err);

	if (result_path && (result_file = plan_open_output(&policy, result_path, O_TRUNC,
							   first < 0 ? &later : &err)) < 0)
		first = -1;
	run.quiet = quiet;
	if (first < 0 || run_command(&run, &policy, argv + first, &err) < 0)
		result_fail(&run.task.result, &err);
	if (policy_has(&policy, KEY_PRINCIPAL) && !run.task.result.principal.size)
		buffer_printf(&run.task.result.principal, "%s",
			      policy_text(&policy, KEY_PRINCIPAL));

	int status = console_report(&run.task.result, result_file, run.quiet);

	result_free(&run.task.result);
	return status;
}
