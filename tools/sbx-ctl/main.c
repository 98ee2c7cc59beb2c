/* sbx-ctl: persistent sandboxes from the command line. A thin layer over the library. */
#include <signal.h>

#include "base/fd.h"
#include "base/text.h"
#include "runtime/init/init.h"
#include "tools/sbx-ctl/ctl.h"

/* clang-format off */
static const struct verb verbs[] = {
	{ "create", "[OPTIONS]", "Start a sandbox, and print its id", 0, 0, ctl_create },
	{ "exec", "[OPTIONS] ID [--] COMMAND [ARG...]", "Run a command in it", 2, -1, ctl_exec },
	{ "wait", "[OPTIONS] ID TASK", "Wait for a detached command, and exit as it did", 2, 2, ctl_wait },
	{ "logs", "[OPTIONS] ID TASK", "Print a detached command's output", 2, 2, ctl_logs },
	{ "signal", "[OPTIONS] ID TASK [SIGNAL]", "Signal a detached command", 2, 3, ctl_signal },
	{ "cp", "SOURCE DESTINATION", "Copy a file or a folder; one side is ID:PATH, the other may be -", 2, 2, ctl_copy },
	{ "code", "[OPTIONS] ID CODE", "Run code in a context that keeps its variables; - reads it", 2, 3, ctl_code },
	{ "install", "[OPTIONS] ID SPEC...", "Install packages", 2, -1, ctl_install },
	{ "ls", "[OPTIONS]", "List sandboxes", 0, 0, ctl_list },
	{ "inspect", "[OPTIONS] ID", "Describe one", 1, 1, ctl_inspect },
	{ "pause", "ID", "Stop all its processes", 1, 1, ctl_pause },
	{ "resume", "ID", "Let them go on", 1, 1, ctl_resume },
	{ "update", "[OPTIONS] ID", "Change its rules, published ports or clocks", 1, 1, ctl_update },
	{ "kill", "ID...", "End it, if it is not gone already", 1, -1, ctl_kill },
	{ "explain", "[OPTIONS]", "Say what a policy would do here, without running anything", 0, 0, ctl_explain },
	{ "suggest", "RESULT...", "Print the policy that would allow what was denied", 1, -1, ctl_suggest },
	{ "doctor", "[OPTIONS]", "Try each control on this host, and say how to get the rest", 0, 0, ctl_doctor },
};
/* clang-format on */

int call_parse(struct call *call, struct usage usage)
{
	const struct verb *verb = call->verb;
	char synopsis[128];

	snprintf(synopsis, sizeof(synopsis), "sbx-ctl %s %s", verb->name, verb->form);
	usage.synopsis = synopsis;
	usage.summary = verb->summary;

	int first = options_parse(&usage, call->argc, call->argv, &call->err);

	if (first < 0)
		return -1;
	call->operands = call->argv + first;
	if (call->argc - first < verb->least ||
	    (verb->most >= 0 && call->argc - first > verb->most))
		return fail(&call->err, EINVAL, "usage: %s", synopsis);
	return 0;
}

int call_attach(struct call *call, struct usage usage)
{
	if (call_parse(call, usage) < 0)
		return -1;
	call->sandbox = connection_find(call->operands[0], &call->err);
	return call->sandbox ? 0 : -1;
}

void print_safely(const char *text, int width)
{
	char safe[4 * PATH_MAX];

	text_escape(safe, sizeof(safe), text, strlen(text));
	printf("%-*s", width, safe);
}

static bool is_nested(const json_t *value)
{
	return json_object_size(value) || json_array_size(value);
}

static void print_lines(const json_t *value, int indent)
{
	const char *key;
	const json_t *item;
	size_t index;

	if (!is_nested(value)) {
		auto_free char *text = json_dumps(value, JSON_ENCODE_ANY | JSON_REAL_PRECISION(14));

		print_safely(json_is_string(value) ? json_string_value(value)
			     : text                ? text
						   : "",
			     0);
		putchar('\n');
	}
	json_object_foreach((json_t *)value, key, item) {
		if (key != json_object_iter_key(json_object_iter((json_t *)value)))
			printf("%*s", indent, "");
		print_safely(key, 0);
		printf(":%s%*s", is_nested(item) ? "\n" : "", is_nested(item) ? indent + 2 : 1, "");
		print_lines(item, indent + 2);
	}
	json_array_foreach(value, index, item) {
		printf("%*s- ", index ? indent : 0, "");
		print_lines(item, indent + 2);
	}
}

int print_json(struct call *call, const json_t *value, bool as_json)
{
	if (!value)
		return fail_memory(&call->err);
	if (!as_json) {
		print_lines(value, 0);
		return 0;
	}
	json_dumpf(value, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(14) | JSON_ENSURE_ASCII);
	putchar('\n');
	return 0;
}

static int print_help(void)
{
	puts("Usage: sbx-ctl VERB [ARG...]\nManages sandboxes that outlast a command. "
	     "ID is an id, a unique prefix of one, or a name.\n");
	for (size_t i = 0; i < COUNT(verbs); i++)
		printf("  %-9s%s\n", verbs[i].name, verbs[i].summary);
	puts("\n`sbx-ctl VERB --help` lists a verb's options.");
	return 0;
}

static int dispatch(struct call *call)
{
	const struct verb *nearest = verbs;
	const char *name = call->argv[0];

	if (!name)
		return fail(&call->err, EINVAL, "no verb was given; see --help");
	if (text_lists("--help -h help", name, " "))
		return print_help();
	if (!strcmp(name, "--version"))
		return printf("sbx-ctl %s\n", sbx_version()) < 0;
	for (call->verb = verbs; call->verb < verbs + COUNT(verbs); call->verb++)
		if (!strcmp(call->verb->name, name))
			return call->verb->handle(call);
	for (const struct verb *verb = verbs; verb < verbs + COUNT(verbs); verb++)
		if (text_distance(name, verb->name) < text_distance(name, nearest->name))
			nearest = verb;
	return fail(&call->err, EINVAL, "unknown verb '%.100s'; the nearest is '%s'", name,
		    nearest->name);
}

int main(int argc, char **argv)
{
	struct call call = { .argc = argc - 1, .argv = argv + 1 };
	int status =
		fd_fill_standard() < 0 ? fail_errno(&call.err, "open /dev/null") : dispatch(&call);

	if (status >= 0 && fflush(stdout) != 0)
		status = fail_errno(&call.err, "write to standard output");
	sbx_sandbox_free(call.sandbox);
	if (status < 0)
		fprintf(stderr, "sbx-ctl: %s\n", call.err.message);
	return status < 0 ? STATUS_REFUSED : status;
}
