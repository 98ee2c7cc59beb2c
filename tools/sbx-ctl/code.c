/* The verbs for typed operations: running code, and installing packages. */
#include "base/fd.h"
#include "base/json.h"
#include "tools/common/console.h"
#include "tools/sbx-ctl/ctl.h"

/* Takes the request. If this process is killed, its connection closes, which cancels the work. */
static int perform(struct call *call, struct sbx_request *request, const char *timeout,
		   struct destination *to, bool json)
{
	uint64_t timeout_ms = 0;
	struct sbx_result *result = NULL;

	if (request && call_read_timeout(call, timeout, &timeout_ms) == 0 &&
	    call_prepare_report(call, to) == 0) {
		sbx_request_set_timeout(request, timeout_ms);
		result = sbx_sandbox_exec(call->sandbox, request, &call->err);
	}
	sbx_request_free(request);
	if (!result)
		return -1;

	const struct buffer *output = result->result.output;
	json_auto_t *whole = result_describe(&result->result);
	json_t *value = json_object_get(whole, "value");

	if (json) {
		json_object_set_new(whole, "stdout", json_of_output(&output[0]));
		json_object_set_new(whole, "stderr", json_of_output(&output[1]));
		print_json(call, whole, true);
	} else {
		fwrite(sbx_result_output(result, 1, NULL), 1, output[0].size, stdout);
		if (json_is_string(value) &&
		    fwrite(json_string_value(value), 1, json_string_length(value), stdout))
			putchar('\n');
		fflush(stdout);
		fd_write_all(STDERR_FILENO, output[1].data, output[1].size);
	}
	int status = call_report(call, &result->result, to);

	sbx_result_free(result);
	return status;
}

int ctl_code(struct call *call)
{
	const char *language = "python", *context = NULL, *timeout = NULL, *json = NULL;
	CLEANUP(destination_free) struct destination to = { 0 };

	if (call_attach(
		    call,
		    (struct usage){
			    .stops_at_operand = true,
			    .options = OPTIONS(
				    { "language", 'l', "NAME",
				      "python, javascript, bash, or one that the policy adds (python)",
				      &language },
				    { "context", 0, "NAME", "a context with variables of its own",
				      &context },
				    { "timeout", 0, "TIME", "wall time; by default the policy's",
				      &timeout },
				    RESULT_OPTIONS(&to.path, &to.quiet), JSON_OPTION(&json)) }) < 0)
		return -1;

	const char *code =
		call->operands[1 + (call->operands[2] && !strcmp(call->operands[1], "--"))];
	size_t size = 0;
	auto_free char *piped =
		strcmp(code, "-") ? NULL : fd_read_all(STDIN_FILENO, COMMAND_MAX_BYTES, &size);

	if (call->operands[2] && code != call->operands[2])
		return fail(&call->err, EINVAL,
			    "the code is one argument, and options go before the sandbox's id");
	if (!strcmp(code, "-") && (!piped || strlen(piped) != size))
		return piped ? fail(&call->err, EINVAL, "the code holds a NUL; save it as UTF-8")
			     : fail_errno(&call->err, "read the code");
	return perform(call,
		       sbx_request_new_code(language, context, piped ? piped : code, &call->err),
		       timeout, &to, json);
}

int ctl_install(struct call *call)
{
	const char *ecosystem = "python", *timeout = NULL, *json = NULL;
	CLEANUP(destination_free) struct destination to = { 0 };

	if (call_attach(call, (struct usage){ .stops_at_operand = true,
					      .options = OPTIONS(
						      { "ecosystem", 0, "NAME",
							"python or node (python)", &ecosystem },
						      { "timeout", 0, "TIME",
							"wall time, up to package_install.timeout",
							&timeout },
						      RESULT_OPTIONS(&to.path, &to.quiet),
						      JSON_OPTION(&json)) }) < 0)
		return -1;

	char **specs = call->operands + 1 + !strcmp(call->operands[1], "--");

	return perform(call,
		       sbx_request_new_install(ecosystem, (const char *const *)specs, &call->err),
		       timeout, &to, json);
}
