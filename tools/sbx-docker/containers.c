/* The verbs that act on containers. Like Docker, each prints the names that it was given. */
#include "tools/sbx-docker/verbs.h"

#include <limits.h>

#include "base/text.h"

/* Returns 0 to have the name printed, 1 not to, or -1. */
typedef int action(struct sbx_sandbox *container, int setting, struct sbx_error *err);

/* Goes on after a failure. With `lenient`, a container that is not there is no failure. */
static int act_on_each(struct call *call, action *act, int setting, bool lenient)
{
	int status = 0;

	for (char **name = call->operands; *name; name++) {
		int outcome =
			call_find(call, *name) < 0 ? -1 : act(call->sandbox, setting, &call->err);

		if (outcome == 0)
			puts(*name);
		if (outcome >= 0)
			continue;
		fprintf(stderr, "Error response from daemon: %s\n", call->err.message);
		status |= call->sandbox || !lenient;
	}
	return status;
}

int docker_stop(struct call *call)
{
	const char *time = "10";
	uint64_t ms = UINT64_MAX;

	if (call_parse(call, { "time", 't', "SECONDS", "before it is killed, or -1 (10)", &time },
		       { "timeout", 0, "SECONDS", "the same", &time }) < 0 ||
	    (strcmp(time, "-1") != 0 && text_to_ms(time, &ms, &call->err) < 0))
		return -1;
	return act_on_each(call, sbx_container_stop, ms < INT_MAX ? (int)ms : -1, false);
}

int docker_kill(struct call *call)
{
	const char *name = "KILL";
	int number = call_parse(call, { "signal", 's', "SIGNAL", "which (KILL)", &name }) < 0
			     ? -1
			     : operand_signal(name, &call->err);

	return number < 0 ? -1 : act_on_each(call, sbx_container_signal, number, false);
}

int docker_remove(struct call *call)
{
	const char *force = NULL, *volumes = NULL;

	if (call_parse(call, { "force", 'f', NULL, "even if it runs", &force },
		       { "volumes", 'v', NULL, "it has none of its own", &volumes }) < 0)
		return -1;
	return act_on_each(call, sbx_container_remove, force != NULL, force);
}

/* And `unpause`. */
int docker_pause(struct call *call)
{
	return call_parse(call, NO_OPTIONS) < 0
		       ? -1
		       : act_on_each(call, sbx_container_pause, !strcmp(call->verb->name, "pause"),
				     false);
}

static int await(struct sbx_sandbox *container, UNUSED int setting, struct sbx_error *err)
{
	auto_sbx(result) result = sbx_task_wait(container, SBX_CONTAINER_TASK, err);
	return result ? printf("%d\n", sbx_result_status(result)) : -1;
}

int docker_wait(struct call *call)
{
	return call_parse(call, NO_OPTIONS) < 0 ? -1 : act_on_each(call, await, 0, false);
}

int docker_logs(struct call *call)
{
	const char *follow = NULL;

	if (call_attach(call, { "follow", 'f', NULL, "go on until it stops", &follow }) < 0)
		return -1;
	/* With --rm it may go at any moment. */
	return print_logs(call->sandbox, SBX_CONTAINER_TASK, follow, &call->err) < 0 &&
			       call->err.code != SBX_ERROR_UNKNOWN
		       ? -1
		       : 0;
}

/* In a container, a relative path starts at the root. */
int docker_copy(struct call *call)
{
	if (call_parse(call, NO_OPTIONS) < 0)
		return -1;

	char *source = call->operands[0], *destination = call->operands[1];
	const char *from = operand_split(source), *to = operand_split(destination);
	char path[PATH_MAX + 1];

	if (!from == !to || !strcmp(source, "-") || !strcmp(destination, "-"))
		return fail(
			&call->err, ENOTSUP,
			"one side must be CONTAINER:PATH, and sbx-docker cannot honour - for a tar stream");
	if (call_find(call, from ? source : destination) < 0)
		return -1;
	print_into(path, "/%s", from ? from : to);
	return from ? sbx_file_copy_out(call->sandbox, path, destination, &call->err)
		    : sbx_file_copy_in(call->sandbox, source, path, &call->err);
}
