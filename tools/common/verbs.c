/* Finds a verb, reads its options, and prints what it has to show. */
#include "tools/common/verbs.h"

#include <signal.h>

#include "base/fd.h"
#include "tools/common/print.h"

int call_parse_options(struct call *call, const struct tool_option *options)
{
	const struct verb *verb = call->verb;
	struct usage usage = call->usage;
	struct short_text synopsis = text_of("%s %s %s", call->program, verb->name, verb->form);

	usage.synopsis = synopsis.text;
	usage.summary = verb->summary;
	usage.options = options;
	usage.stops_at_operand = verb->stops_at_operand;

	int first = options_parse(&usage, call->argc, call->argv, &call->err);

	if (first < 0)
		return -1;
	call->operands = call->argv + first;
	if (call->argc - first < verb->min || (verb->max >= 0 && call->argc - first > verb->max))
		return fail(&call->err, EINVAL, "usage: %s", synopsis.text);
	return 0;
}

int call_find(struct call *call, const char *id)
{
	sbx_sandbox_free(call->sandbox);
	call->sandbox =
		(call->of_containers ? sbx_container_find : sbx_sandbox_find)(id, &call->err);
	return call->sandbox ? 0 : -1;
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

	if (tool_begin(&call->err) < 0)
		return -1;
	if (!call->argv[0] || !verbs->name)
		return fail(&call->err, EINVAL, "no verb was given; see --help");
	print_into(both, "%s %s", call->argv[0], call->argv[1] ? call->argv[1] : "");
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
		return status >= 0 && print_flush(&call->err) < 0 ? -1 : status;
	}
	return fail(&call->err, EINVAL, "unknown verb '%.100s'; the nearest is '%s'",
		    strchr(nearest->name, ' ') ? both : call->argv[0], nearest->name);
}

int verbs_main(const char *program, const char *summary, const struct verb *verbs, int argc,
	       char **argv)
{
	struct call call = { .program = program,
			     .argc = argc - 1,
			     .argv = argv + 1,
			     .err = { ENOMEM, "out of memory" } };
	bool grouped = false; /* the first word is one that several verbs share */

	for (const struct verb *verb = verbs; argc > 2 && verb->name; verb++)
		grouped |=
			text_after(verb->name, argv[1]) && *text_after(verb->name, argv[1]) == ' ';
	if (argc > 1 && text_lists("--help -h help", argv[1 + grouped], " "))
		return print_help(program, summary, verbs);
	if (argc == 2 && !strcmp(argv[1], "--version"))
		return printf("%s %s\n", program, sbx_version()) < 0;

	int status = verbs_run(verbs, &call);

	if (status < 0)
		fprintf(stderr, "%s: %s\n", program, call.err.message);
	return status < 0 ? SBX_STATUS_REFUSED : status;
}

char *operand_split(char *operand)
{
	char *colon = operand + strcspn(operand, ":/");

	if (*colon != ':' || colon == operand)
		return NULL;
	*colon = '\0';
	return colon[1] ? colon + 1 : ".";
}

int operand_signal(const char *name, struct sbx_error *err)
{
	const char *bare = strncasecmp(name, "SIG", 3) ? name : name + 3;
	uint64_t value;

	if (text_to_count(name, strlen(name), NSIG - 1, &value) && value)
		return (int)value;
	for (int number = 1; number < NSIG; number++)
		if (sigabbrev_np(number) && !strcasecmp(sigabbrev_np(number), bare))
			return number;
	return fail(err, EINVAL, "'%s' is not a signal", name);
}
