/* The verbs that run commands, code and installs, and that follow detached commands. */
#include "base/fd.h"
#include "tools/common/console.h"
#include "tools/sbx-ctl/verbs.h"

enum { MAX_CODE_BYTES = 4 << 20 };

struct common {
	const char *path, *quiet, *timeout, *json;
	struct sbx_policy *policy; /* says which symlinks in `path` a sandbox could make */
	struct sbx_request *request;
};

/* clang-format off */
#define TIMEOUT_OPTION(common) { "timeout", 0, "TIME", "wall time; by default the policy's", &(common).timeout }
#define RESULT_OPTIONS(common)                                                  \
	{ "result", 0, "FILE", "write how it ended, as JSON", &(common).path }, \
	{ "quiet", 'q', NULL, "do not explain limits and denials", &(common).quiet }
/* clang-format on */

static void common_free(struct common *common)
{
	sbx_policy_free(common->policy);
	sbx_request_free(common->request);
}

/* Tried now, so that a bad path stops the command from running. */
static int check_result_file(struct call *call, struct common *common)
{
	if (!common->path)
		return 0;
	common->policy = sbx_sandbox_policy(call->sandbox, &call->err);

	auto_fd file = common->policy
			       ? sbx_policy_open_output(common->policy, common->path, &call->err)
			       : -1;

	return MIN(file, 0);
}

/* Takes the request, which is NULL after an error. --timeout reads as the policy's flag does. */
static int prepare(struct call *call, struct common *common, struct sbx_request *request)
{
	auto_sbx(policy) scratch = sbx_policy_new(&call->err);
	uint64_t ms;

	if (!(common->request = request) || !scratch ||
	    (common->timeout &&
	     sbx_policy_add(scratch, "--timeout", common->timeout, &call->err) < 0))
		return -1;
	if (common->timeout)
		sbx_request_set_timeout(request, text_to_ms(common->timeout, &ms, NO_ERROR) < 0
							 ? SBX_NO_TIMEOUT
							 : ms);
	return check_result_file(call, common);
}

/* The file is opened again, since the command may have put one of its own there. */
static int report(struct call *call, const struct common *common, struct sbx_result *result)
{
	auto_fd file = result && common->path
			       ? sbx_policy_open_output(common->policy, common->path, &call->err)
			       : -1;
	int status = result ? console_report(result, file, common->quiet) : -1;

	return common->path && file < 0 ? -1 : status;
}

static bool allows_clipboard(struct call *call)
{
	json_auto_t *whole =
		isatty(STDOUT_FILENO) ? call_json(call, sbx_sandbox_inspect, call->sandbox) : NULL;

	return json_is_true(json_object_get(json_object_get(whole, "policy"), "clipboard"));
}

int ctl_exec(struct call *call)
{
	CLEANUP(common_free) struct common common = { 0 };
	const char *cwd = NULL, *detached = NULL;
	auto_free const char **env = NULL;
	struct sbx_result *result;

	if (call_attach(call, TIMEOUT_OPTION(common),
			{ "cwd", 0, "DIR", "where it starts; by default the workspace", &cwd },
			{ "env", 'e', "NAME[=VALUE]", "an environment variable to set",
			  .values = &env },
			{ "detach", 'd', NULL, "print a task id, and leave it running", &detached },
			RESULT_OPTIONS(common)) < 0)
		return -1;

	char **words = call->operands + 1;

	if (**words == '-' && strcmp(*words++, "--") != 0)
		return fail(&call->err, EINVAL,
			    "options go before the sandbox's id, and %s is after it", words[-1]);
	if (detached && common.path)
		return fail(&call->err, EINVAL,
			    "a detached command's result comes from `sbx-ctl wait --result`");
	if (prepare(call, &common, sbx_request_new((const char *const *)words, &call->err)) < 0)
		return -1;
	sbx_request_set_cwd(common.request, cwd);
	sbx_request_set_env(common.request, env);
	if (detached) {
		int64_t task = sbx_task_start(call->sandbox, common.request, &call->err);

		return task < 0 ? -1 : printf("%lld\n", (long long)task) < 0;
	}
	console_run(common.request,
		    (struct console_options){ .sandbox = call->sandbox,
					      .clipboard = allows_clipboard(call) },
		    &result, &call->err);
	return report(call, &common, result);
}

/* If this process is killed, its connection closes, which cancels the work. */
static int perform(struct call *call, struct common *common, struct sbx_request *request)
{
	struct sbx_result *result = prepare(call, common, request) < 0
					    ? NULL
					    : sbx_sandbox_exec(call->sandbox, request, &call->err);
	json_auto_t *whole = result ? call_json(call, sbx_result_json, result) : NULL;
	const json_t *value = json_object_get(whole, "value");
	struct buffer out, errors;

	if (!whole) {
		sbx_result_free(result);
		return -1;
	}
	out.data = (char *)sbx_result_output(result, 1, &out.size);
	errors.data = (char *)sbx_result_output(result, 2, &errors.size);
	if (common->json) {
		json_object_set_new(whole, "stdout", json_of_output(&out));
		json_object_set_new(whole, "stderr", json_of_output(&errors));
		print_json(json_incref(whole), true);
	} else {
		fwrite(out.data, 1, out.size, stdout);
		if (json_is_string(value) &&
		    fwrite(json_string_value(value), 1, json_string_length(value), stdout))
			putchar('\n');
		fflush(stdout);
		fd_write_all(STDERR_FILENO, errors.data, errors.size);
	}
	return report(call, common, result);
}

int ctl_code(struct call *call)
{
	CLEANUP(common_free) struct common common = { 0 };
	const char *language = "python", *context = NULL;

	if (call_attach(
		    call,
		    { "language", 'l', "NAME",
		      "python, javascript, bash, or one that the policy adds (python)", &language },
		    { "context", 0, "NAME", "a context with variables of its own", &context },
		    TIMEOUT_OPTION(common), RESULT_OPTIONS(common), JSON_OPTION(&common.json)) < 0)
		return -1;

	const char *code =
		call->operands[1 + (call->operands[2] && !strcmp(call->operands[1], "--"))];
	size_t size = 0;
	auto_free char *piped =
		strcmp(code, "-") ? NULL : fd_read_all(STDIN_FILENO, MAX_CODE_BYTES, &size);

	if (call->operands[2] && code != call->operands[2])
		return fail(&call->err, EINVAL,
			    "the code is one argument, and options go before the sandbox's id");
	if (!strcmp(code, "-") && (!piped || strlen(piped) != size))
		return piped ? fail(&call->err, EINVAL, "the code holds a NUL; save it as UTF-8")
			     : fail_errno(&call->err, "read the code");
	return perform(call, &common,
		       sbx_request_new_code(language, context, piped ? piped : code, &call->err));
}

int ctl_install(struct call *call)
{
	CLEANUP(common_free) struct common common = { 0 };
	const char *ecosystem = "python";

	if (call_attach(call, { "ecosystem", 0, "NAME", "python or node (python)", &ecosystem },
			{ "timeout", 0, "TIME", "wall time, up to package_install.timeout",
			  &common.timeout },
			RESULT_OPTIONS(common), JSON_OPTION(&common.json)) < 0)
		return -1;

	char **specs = call->operands + 1 + !strcmp(call->operands[1], "--");

	return perform(call, &common,
		       sbx_request_new_install(ecosystem, (const char *const *)specs, &call->err));
}

static int64_t read_task(struct call *call, int parsed)
{
	uint64_t task;

	if (parsed < 0)
		return -1;
	if (!text_to_count(call->operands[1], strlen(call->operands[1]), UINT32_MAX, &task))
		return fail(&call->err, EINVAL, "'%s' is not a task id", call->operands[1]);
	return (int64_t)task;
}

int ctl_wait(struct call *call)
{
	CLEANUP(common_free) struct common common = { 0 };
	int64_t task = read_task(
		call, call_attach(call, RESULT_OPTIONS(common), JSON_OPTION(&common.json)));

	common.path = common.json && !common.path ? "/dev/stdout" : common.path;
	if (task < 0 || check_result_file(call, &common) < 0)
		return -1;
	return report(call, &common, sbx_task_wait(call->sandbox, task, &call->err));
}

int ctl_logs(struct call *call)
{
	const char *follow = NULL;
	int64_t task = read_task(
		call, call_attach(call, { "follow", 'f', NULL, "go on until it ends", &follow }));

	return task < 0 ? -1 : print_logs(call->sandbox, task, follow, &call->err);
}

int ctl_signal(struct call *call)
{
	const char *name = "TERM";
	int64_t task = read_task(
		call, call_attach(call, { "signal", 's', "SIGNAL",
					  "a name or a number; by default TERM. KILL cancels it",
					  &name }));
	int number =
		task < 0 ? -1
			 : operand_signal(call->operands[2] ? call->operands[2] : name, &call->err);

	return number < 0 ? -1 : sbx_task_signal(call->sandbox, task, number, &call->err);
}
