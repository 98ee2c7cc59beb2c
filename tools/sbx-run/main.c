/* sbx-run: one command in a sandbox of its own. This process is that sandbox's supervisor. */
#include "base/fd.h"
#include "libsbx/command.h"
#include "runtime/policy/presets.h"
#include "runtime/server/manage.h"
#include "runtime/supervisor/status.h"
#include "tools/common/console.h"
#include "tools/common/options.h"

/* A run that is over by then pays nothing for being listed. */
enum { PUBLISH_MS = 50, CHECK_MS = 1000 };

/* Joins the two ends of the command, which in any other tool have a socket between them. */
struct run {
	struct server server;
	struct watch publish;
	struct waiter waiter;
	struct sbx_command *command;
	const char *quiet;
};

/* SIGSTOP and SIGCONT go to the whole sandbox, not just the command's process group. */
static int signal_command(struct sbx_command *command, int number)
{
	struct run *run = command->supervisor;

	if (number == SIGSTOP || number == SIGCONT)
		sandbox_pause(&run->server.sandbox, number == SIGSTOP, NO_ERROR);
	else if (number && run->waiter.work)
		run->waiter.work->signal(run->waiter.work, number);
	else
		waiter_leave(&run->waiter);
	return 0;
}

/* The terminal may be in raw mode. */
static bool announce(struct sandbox *sandbox, const struct denial *denial)
{
	auto_buffer words = { 0 };

	result_explain_denial(denial, &words);
	return !CONTAINER_OF(sandbox, struct run, server.sandbox)->quiet && words.data &&
	       dprintf(STDERR_FILENO, "sbx-run: %s%s\n", words.data,
		       isatty(STDERR_FILENO) ? "\r" : "") > 0;
}

static void check_network(struct watch *timer)
{
	if (status_check_network(&CONTAINER_OF(timer, struct run, publish)->server.sandbox))
		timer_set(timer, CHECK_MS);
	else
		watch_close(timer);
}

/* A sandbox that cannot be listed runs all the same. */
static void publish(struct watch *timer)
{
	manage_publish(&CONTAINER_OF(timer, struct run, publish)->server, NO_ERROR);
	timer->ready = check_network;
	check_network(timer);
}

static void take_terminal(struct waiter *waiter, int master)
{
	CONTAINER_OF(waiter, struct run, waiter)->command->master = master;
}

static void take_result(struct waiter *waiter, struct sbx_result *result)
{
	struct run *run = CONTAINER_OF(waiter, struct run, waiter);

	/* Its ticks would count as progress, and a stalled reader would be awaited for ever. */
	watch_close(&run->publish);
	client_command_finish(run->command, result);
}

static int send_spec(struct sbx_command *command, UNUSED uint32_t type, struct spec *spec,
		     struct sbx_error *err)
{
	struct run *run = command->supervisor;
	struct command *started = command_start(&run->server.sandbox, spec, err);

	if (!started)
		return -1;
	work_await(&started->work, &run->waiter);
	timer_set(&run->publish, PUBLISH_MS);
	return 0;
}

static struct sbx_command *start(void *context, const struct sbx_request *request,
				 struct sbx_error *err)
{
	struct run *run = context;

	if (!(run->command = client_command_new(fd_dup(run->server.sandbox.loop), false, err)))
		return NULL;
	run->command->signal = signal_command;
	run->command->supervisor = run;
	run->server.sandbox.announce = announce;

	int status = server_start(&run->server, err);

	for_each_item(struct forward, ports, &run->server.sandbox.total.published)
		if (status == 0 && !run->quiet)
			fprintf(stderr, "sbx-run: port %u is published at 127.0.0.1:%u\n",
				ports->port, ports->host_port);
	if (status == 0 && client_command_launch(run->command, request, send_spec, err) == 0)
		return run->command;
	sbx_command_free(run->command);
	return NULL;
}

/* NULL, with an error, if it never came to a start. */
static struct sbx_result *run_command(struct run *run, char **argv, struct sbx_error *err)
{
	auto_sbx(request) request =
		*argv ? sbx_request_new((const char *const *)argv, err)
		      : fail_null(fail(err, EINVAL, "no command was given; see --help"));
	struct server *server = &run->server;
	struct sbx_result *result = NULL;

	if (!request)
		return NULL;

	int status = sandbox_prepare(&server->sandbox, &server->policy, (struct plan_purpose){ 0 },
				     server->loop, err);

	server->sandbox.entry.record.foreground = true;
	if (status == 0)
		console_run(request,
			    (struct console_options){
				    .start = start,
				    .context = run,
				    .clipboard = policy_number(&server->policy, KEY_CLIPBOARD) },
			    &result, err);
	server_close(server);
	if (server->sandbox.error.code && result && !sbx_result_error(result))
		fprintf(stderr, "sbx-run: %s\n", server->sandbox.error.message);
	return result;
}

int main(int argc, char **argv)
{
	struct run run = { .waiter = { NULL, take_result, take_terminal } };
	struct sbx_policy *policy = &run.server.policy;
	const char *result_path = NULL;
	const struct tool_option options[] = {
		{ "result", 0, "FILE", "write how it ended, as JSON", &result_path },
		{ "quiet", 'q', NULL, "do not explain limits and denials", &run.quiet },
		{ 0 },
	};
	const struct usage usage = {
		"sbx-run [OPTIONS] [--] COMMAND [ARG...]",
		"Runs a command in a sandbox. It can write the workspace and nothing else of yours,\n"
		"and has no network but what you allow.",
		options, policy, .stops_at_operand = true
	};
	struct sbx_error err;
	auto_fd result_file = -1;

	int first = tool_begin(&err);

	server_open(&run.server, loop_open());
	run.publish = watch_of(run.server.loop, -1, publish);
	first = first < 0 ? -1 : options_parse(&usage, argc, argv, &err);
	/* Now, since the result's path must not lead through a symlink in what they grant. */
	if (first >= 0 && presets_resolve(policy, &err) < 0)
		first = -1;
	if (result_path && (result_file = sbx_policy_open_output(policy, result_path,
								 first < 0 ? NO_ERROR : &err)) < 0)
		first = -1;

	struct sbx_result *result = first < 0 ? NULL : run_command(&run, argv + first, &err);

	result = result ? result : sbx_command_fail(NULL, &err);
	if (result && policy_has(policy, KEY_PRINCIPAL) && !result->principal.size)
		buffer_printf(&result->principal, "%s", policy_text(policy, KEY_PRINCIPAL));
	policy_free(policy);
	return console_report(result, result_file, run.quiet);
}
