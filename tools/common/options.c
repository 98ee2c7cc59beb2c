/* Reads options with getopt_long, and prints --help, both from the tables. */
#include "tools/common/options.h"

#include <fcntl.h>
#include <getopt.h>
#include <signal.h>

#include "base/text.h"

enum { MAX_OPTIONS = 128, FIRST_LONG = 256, HELP_COLUMN = 32 };

struct parser {
	const struct usage *usage;
	struct tool_option rows[MAX_OPTIONS]; /* one without a variable changes the policy */
	const char *defaults[MAX_OPTIONS];
	int count;
	struct option longs[MAX_OPTIONS + 1];
	char letters[2 * MAX_OPTIONS + 3];
	const char *file, *profile, *help, *version;
	struct buffer changes; /* to the policy, held until its file is read */
	bool has_policy;
};

struct change {
	int row;
	const char *text;
};

static void add_row(struct parser *parser, struct tool_option row)
{
	int index = parser->count++;
	char *end = parser->letters + strlen(parser->letters);
	int none = parser->usage->switches_take_values ? optional_argument : no_argument;

	parser->rows[index] = row;
	parser->longs[index] = (struct option){ row.flag, row.form ? required_argument : none, NULL,
						row.letter ? row.letter : FIRST_LONG + index };
	if (row.letter) {
		end[0] = row.letter;
		end[1] = row.form ? ':' : '\0';
	}
}

static void add_rows(struct parser *parser)
{
	const struct usage *usage = parser->usage;
	const struct tool_option files[] = {
		{ "policy", 'p', "FILE", "a policy; by default $XDG_CONFIG_HOME/sbx/policy.yaml",
		  &parser->file },
		{ "profile", 'P', "NAME", "a profile of that file", &parser->profile },
	};
	struct sbx_key key;

	stpcpy(parser->letters, usage->stops_at_operand ? "+:" : ":");
	for (size_t i = 0; parser->has_policy && !usage->flags_only && i < COUNT(files); i++)
		add_row(parser, files[i]);
	for (size_t i = 0; parser->has_policy && sbx_policy_key(i, &key); i++)
		if (key.flag && (key.updatable || !usage->flags_only)) {
			bool is_switch = !strcmp(key.form, "true|false");

			parser->defaults[parser->count] = is_switch ? NULL : key.default_value;
			add_row(parser,
				(struct tool_option){ key.flag, key.letter,
						      is_switch ? NULL : key.form, key.help });
		}
	if (parser->has_policy)
		add_row(parser, (struct tool_option){ "set", 0, "KEY=VALUE",
						      "set any key, to a YAML value" });
	for (const struct tool_option *row = usage->options; row && row->flag; row++)
		add_row(parser, *row);
	add_row(parser, (struct tool_option){ "help", strchr(parser->letters, 'h') ? 0 : 'h', NULL,
					      "print this", &parser->help });
	add_row(parser,
		(struct tool_option){ "version", 0, NULL, "print the version", &parser->version });
}

static void print_entry(int width, const char *help, const char *fallback)
{
	printf("%s%*s%s", width < HELP_COLUMN ? "" : "\n",
	       width < HELP_COLUMN ? HELP_COLUMN - width : HELP_COLUMN, "", help);
	printf("%s%s%s\n", fallback ? " (" : "", fallback ? fallback : "", fallback ? ")" : "");
}

static void print_help(const struct parser *parser)
{
	const struct usage *usage = parser->usage;
	struct sbx_key key;

	printf("Usage: %s\n%s\n\nOptions:\n", usage->synopsis, usage->summary);
	for (int i = 0; i < parser->count; i++) {
		const struct tool_option *row = &parser->rows[i];
		int width = row->letter ? printf("  -%c, ", row->letter) : printf("      ");

		width += printf("--%s %s", row->flag, row->form ? row->form : "");
		print_entry(width, row->help, parser->defaults[i]);
	}
	if (!parser->has_policy)
		return;
	puts("\nKeys, for --set and policy files:");
	for (size_t i = 0; sbx_policy_key(i, &key); i++) {
		if (usage->flags_only && !key.updatable)
			continue;
		if (key.flag)
			printf("  %-*sas --%s\n", HELP_COLUMN - 2, key.name, key.flag);
		else
			print_entry(printf("  %s", key.name), key.help, key.default_value);
	}
}

static int apply_change(struct sbx_policy *policy, const char *flag, const char *text,
			struct sbx_error *err)
{
	const char *equals = strchr(text, '=');
	char key[256];

	print_into(key, "--%s", flag);
	if (strcmp(flag, "set") != 0)
		return sbx_policy_add(policy, key, text, err);
	if (!equals)
		return fail(err, EINVAL, "--set: '%s' is not KEY=VALUE", text);
	print_into(key, "%.*s", (int)(equals - text), text);
	return sbx_policy_set(policy, key, equals + 1, err) < 0 ? fail_in(err, "--set") : 0;
}

static int finish_profile(const char *name, struct sbx_policy *policy, void *context,
			  struct sbx_error *err)
{
	const struct parser *parser = context;
	const struct usage *usage = parser->usage;

	for_each_item(struct change, change, &parser->changes)
		if (apply_change(policy, parser->rows[change->row].flag, change->text, err) < 0)
			return -1;
	return usage->take_profile ? usage->take_profile(name, policy, usage->context, err) : 0;
}

static int add_value(const char ***list, int argc, struct sbx_error *err)
{
	const char **end = *list = *list ? *list : calloc((size_t)argc + 1, sizeof(**list));

	if (!end)
		return fail_memory(err);
	while (*end)
		end++;
	*end = optarg;
	return 0;
}

/* The spellings are Go's. */
static int take_switch(const struct tool_option *row, struct sbx_error *err)
{
	bool on = !optarg || text_lists("true True TRUE t T 1", optarg, " ");

	if (!on && !text_lists("false False FALSE f F 0", optarg, " "))
		return fail(err, EINVAL, "--%s: '%s' is not true or false", row->flag, optarg);
	*row->value = on ? "" : NULL;
	return 0;
}

static int take_option(struct parser *parser, int found, int argc, char **argv,
		       struct sbx_error *err)
{
	char letter[] = { '-', (char)optopt, '\0' };

	if (found == ':')
		return fail(err, EINVAL, "%s needs a value", argv[optind - 1]);
	/* getopt_long names the option that it knows when that was given a value. */
	for (int i = 0; found == '?' && i < parser->count; i++)
		if (optopt == parser->longs[i].val)
			return fail(err, EINVAL, "--%s takes no value", parser->rows[i].flag);
	if (found == '?')
		return fail(err, EINVAL, "unknown option '%.*s'; see --help",
			    optopt ? 2 : (int)strcspn(argv[optind - 1], "="),
			    optopt ? letter : argv[optind - 1]);
	for (int i = 0; i < parser->count; i++) {
		const struct tool_option *row = &parser->rows[i];

		if (parser->longs[i].val != found)
			continue;
		if (row->values)
			return add_value(row->values, argc, err);
		if (!row->value)
			buffer_add(&parser->changes,
				   &(struct change){ i, optarg ? optarg : "true" },
				   sizeof(struct change));
		else if (row->form)
			*row->value = optarg;
		else
			return take_switch(row, err);
	}
	return parser->changes.failed ? fail_memory(err) : 0;
}

/* getopt_long takes any unique prefix, whose meaning the next new flag could change. */
static int check_whole(const char *flag, char **argv, struct sbx_error *err)
{
	const char *given = argv[optind - 1 - (optarg == argv[optind - 1])];
	size_t length = strcspn(given, "=");

	return length == strlen(flag) + 2
		       ? 0
		       : fail(err, EINVAL, "unknown option '%.*s'; the nearest is '--%s'",
			      (int)length, given, flag);
}

static int parse(struct parser *parser, int argc, char **argv, struct sbx_error *err)
{
	const struct usage *usage = parser->usage;

	add_rows(parser);
	optind = 0;
	for (int found, row = -1;
	     (found = getopt_long(argc, argv, parser->letters, parser->longs, &row)) != -1;
	     row = -1)
		if (take_option(parser, found, argc, argv, err) < 0 ||
		    (row >= 0 && check_whole(parser->rows[row].flag, argv, err) < 0))
			return -1;
	if (parser->help)
		print_help(parser);
	else if (parser->version)
		printf("%s %s\n", program_invocation_short_name, sbx_version());
	if (parser->help || parser->version)
		exit(0);
	if (usage->take_profile)
		return sbx_policy_load_each(parser->file, parser->profile, finish_profile, parser,
					    err) < 0
			       ? -1
			       : optind;
	if (usage->policy && !usage->flags_only &&
	    sbx_policy_load(usage->policy, parser->file, parser->profile, err) < 0)
		return -1;
	return finish_profile(NULL, usage->policy, parser, err) < 0 ? -1 : optind;
}

int options_parse(const struct usage *usage, int argc, char **argv, struct sbx_error *err)
{
	struct parser parser = { .usage = usage,
				 .has_policy = usage->policy || usage->take_profile };
	int first = parse(&parser, argc, argv, err);

	buffer_free(&parser.changes);
	return first;
}

int tool_begin(struct sbx_error *err)
{
	/* A caller that ignores SIGCHLD passes that on, and then no child can be waited for. */
	signal(SIGCHLD, SIG_DFL);
	for (int fd = 0; fd <= 2; fd++)
		if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd)
			return fail_errno(err, "open /dev/null");
	return 0;
}
