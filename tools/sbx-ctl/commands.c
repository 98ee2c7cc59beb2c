/* The verbs that run commands, and that follow detached ones. */

#include "base/fd.h"
#include "base/text.h"
#include "runtime/plan/plan.h"
#include "tools/common/remote.h"
#include "tools/sbx-ctl/ctl.h"

/* Tried now, so that a bad path stops the command from running. */
int call_prepare_report(struct call *call, struct destination *to)
{
	if (!to->path)
		return 0;
	if (!(to->policy = sbx_sandbox_policy(call->sandbox, &call->err)))
		return -1;

	auto_fd file = plan_open_output(&to->policy->policy, to->path, O_TRUNC, &call->err);

	return file < 0 ? -1 : 0;
}

/* And opened again now, since the command may have put a file of its own there. */
int call_report(struct call *call, const struct result *result, const struct destination *to)
{
	auto_fd file =
		to->path ? plan_open_output(&to->policy->policy, to->path, O_TRUNC, &call->err)
			 : -1;
	int status = console_report(result, file, to->quiet);

	return to->path && file < 0 ? -1 : status;
}

static int detach(struct call *call, const struct remote_command *command)
{
	int64_t task = remote_detach(call->sandbox, command, -1, &call->err);

	return task < 0 ? -1 : printf("%lld\n", (long long)task) < 0;
}

int call_read_timeout(struct call *call, const char *text, uint64_t *ms)
{
	struct sbx_error *err = &call->err;
	auto_policy scratch = { 0 };

	if (text && policy_add(&scratch, KEY_TIMEOUT, text, NULL, err) < 0)
		return fail_in(err, "--timeout");
	*ms = policy_number(&scratch, KEY_TIMEOUT);
	if (text && !*ms)
		*ms = COMMAND_NO_TIMEOUT;
	return 0;
}

int ctl_exec(struct call *call)
{
	const char *timeout = NULL, *detached = NULL;
	CLEANUP(destination_free) struct destination to = { 0 };
	struct remote_command command = { 0 };
	auto_buffer variables = { 0 };
	auto_result result = { 0 };

	if (call_attach(
		    call,
		    (struct usage){
			    .stops_at_operand = true,
			    .options = OPTIONS(
				    { "timeout", 0, "TIME", "wall time; by default the policy's",
				      &timeout },
				    { "cwd", 0, "DIR", "where it starts; by default the workspace",
				      &command.cwd },
				    { "env", 'e', "NAME[=VALUE]", "a variable to set",
				      .values = &variables },
				    { "detach", 'd', NULL, "print a task id, and leave it running",
				      &detached },
				    RESULT_OPTIONS(&to.path, &to.quiet)) }) < 0 ||
	    call_read_timeout(call, timeout, &command.timeout_ms) < 0)
		return -1;

	auto_free const char **env = strings_vector(&variables);
	char **words = call->operands + 1;

	if (**words == '-' && strcmp(*words++, "--") != 0)
		return fail(&call->err, EINVAL,
			    "options go before the sandbox's id, and %s is after it", words[-1]);
	if (!env)
		return fail_memory(&call->err);
	command.argv = (const char *const *)words;
	command.env = env;
	if (detached && to.path)
		return fail(&call->err, EINVAL,
			    "a detached command's result comes from `sbx-ctl wait --result`");
	if (detached)
		return detach(call, &command);
	if (call_prepare_report(call, &to) < 0)
		return -1;
	if (remote_run(call->sandbox, &command, &result, &call->err) < 0)
		result_fail(&result, &call->err);
	return call_report(call, &result, &to);
}

static int64_t attach_to_task(struct call *call, struct usage usage)
{
	uint64_t task;

	if (call_attach(call, usage) < 0)
		return -1;
	if (!text_to_count(call->operands[1], strlen(call->operands[1]), UINT32_MAX, &task))
		return fail(&call->err, EINVAL, "'%s' is not a task id", call->operands[1]);
	return (int64_t)task;
}

int ctl_wait(struct call *call)
{
	CLEANUP(destination_free) struct destination to = { 0 };
	const char *json = NULL;
	int64_t task = attach_to_task(
		call, (struct usage){ .options = OPTIONS(RESULT_OPTIONS(&to.path, &to.quiet),
							 JSON_OPTION(&json)) });

	to.path = json && !to.path ? "/dev/stdout" : to.path;
	if (task < 0 || call_prepare_report(call, &to) < 0)
		return -1;

	struct sbx_result *result = sbx_task_wait(call->sandbox, task, &call->err);
	int status = result ? call_report(call, &result->result, &to) : -1;

	sbx_result_free(result);
	return status;
}

int ctl_logs(struct call *call)
{
	const char *follow = NULL;
	int64_t task = attach_to_task(
		call, (struct usage){ .options = OPTIONS({ "follow", 'f', NULL,
							   "go on until it ends", &follow }) });

	return task < 0 ? -1 : remote_print_logs(call->sandbox, task, follow, &call->err);
}

int ctl_signal(struct call *call)
{
	const char *name = "TERM";
	int64_t task = attach_to_task(
		call,
		(struct usage){
			.options = OPTIONS({ "signal", 's', "SIGNAL",
					     "a name or a number; by default TERM. KILL cancels it",
					     &name }) });
	int number = task < 0 ? -1
			      : remote_find_signal(call->operands[2] ? call->operands[2] : name,
						   &call->err);

	return number < 0 ? -1 : sbx_task_signal(call->sandbox, task, number, &call->err);
}

int ctl_copy(struct call *call)
{
	if (call_parse(call, (struct usage){ 0 }) < 0)
		return -1;

	char *source = call->operands[0], *destination = call->operands[1];
	const char *from = copy_split(source), *to = copy_split(destination);

	if (!from == !to)
		return fail(
			&call->err, EINVAL,
			"exactly one side must be ID:PATH; write ./a:b for a file with a colon");
	if (!(call->sandbox = connection_find(from ? source : destination, &call->err)))
		return -1;
	return from ? copy_out(call, from, destination) : copy_in(call, source, to);
}
