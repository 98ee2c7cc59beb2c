/* Finds a verb, reads its options, and prints what it has to show. */
#include "tools/common/verbs.h"

#include <signal.h>

#include "base/fd.h"
#include "base/text.h"
#include "runtime/protocol/init.h"

int call_parse(struct call *call, struct usage usage)
{
	const struct verb *verb = call->verb;
	char synopsis[128];

	snprintf(synopsis, sizeof(synopsis), "%s %s %s", call->program, verb->name, verb->form);
	usage.synopsis = synopsis;
	usage.summary = verb->summary;
	usage.switches_take_values = call->switches_take_values;

	int first = options_parse(&usage, call->argc, call->argv, &call->err);

	if (first < 0)
		return -1;
	call->operands = call->argv + first;
	if (call->argc - first < verb->min || (verb->max >= 0 && call->argc - first > verb->max))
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

/* stdio drops what it could not write, so a last flush that works proves nothing by itself. */
int output_flush(struct sbx_error *err)
{
	if (fflush(stdout) != 0)
		return fail_errno(err, "write to standard output");
	return ferror(stdout) ? fail(err, EIO, "cannot write to standard output") : 0;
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

static int print_help(const char *program, const char *summary, const struct verb *verbs)
{
	printf("Usage: %s VERB [ARG...]\n%s\n", program, summary);
	for (; verbs->name; verbs++)
		printf("  %-13s%s\n", verbs->name, verbs->summary);
	printf("\n`%s VERB --help` lists a verb's options.\n", program);
	return 0;
}

int verbs_run(const struct verb *verbs, struct call *call)
{
	const struct verb *nearest = verbs;
	char both[128];

	if (!call->argv[0] || !verbs->name)
		return fail(&call->err, EINVAL, "no verb was given; see --help");
	snprintf(both, sizeof(both), "%s %s", call->argv[0], call->argv[1] ? call->argv[1] : "");
	for (call->verb = verbs; call->verb->name; call->verb++) {
		bool two = strchr(call->verb->name, ' ');
		const char *given = two ? both : call->argv[0];

		if (strcmp(call->verb->name, given) != 0) {
			if (text_distance(given, call->verb->name) <
			    text_distance(strchr(nearest->name, ' ') ? both : call->argv[0],
					  nearest->name))
				nearest = call->verb;
			continue;
		}
		call->argc -= two;
		call->argv += two;

		int status = call->verb->handle(call);

		sbx_sandbox_free(call->sandbox);
		return status >= 0 && output_flush(&call->err) < 0 ? -1 : status;
	}
	return fail(&call->err, EINVAL, "unknown verb '%.100s'; the nearest is '%s'",
		    strchr(nearest->name, ' ') ? both : call->argv[0], nearest->name);
}

int verbs_main(const char *program, const char *summary, const struct verb *verbs, int argc,
	       char **argv)
{
	struct call call = { .program = program, .argc = argc - 1, .argv = argv + 1 };
	bool grouped = false; /* the first word is one that several verbs share */

	for (const struct verb *verb = verbs; argc > 2 && verb->name; verb++)
		grouped |=
			text_after(verb->name, argv[1]) && *text_after(verb->name, argv[1]) == ' ';

	/* A caller that ignores SIGCHLD passes that on, and then no child can be waited for. */
	signal(SIGCHLD, SIG_DFL);
	if (argc > 1 && text_lists("--help -h help", argv[1 + grouped], " "))
		return print_help(program, summary, verbs);
	if (argc == 2 && !strcmp(argv[1], "--version"))
		return printf("%s %s\n", program, sbx_version()) < 0;

	int status = fd_fill_standard() < 0 ? fail_errno(&call.err, "open /dev/null")
					    : verbs_run(verbs, &call);

	if (status < 0)
		fprintf(stderr, "%s: %s\n", program, call.err.message);
	return status < 0 ? STATUS_REFUSED : status;
}
