/* Reads options with getopt_long, and prints --help, both from the tables. */
#include "tools/common/options.h"

#include <getopt.h>

#include "base/text.h"
#include "sbx.h"

enum {
	MAX_OPTIONS = KEY_COUNT + 32,
	FIRST_LONG = 256,
	HELP_COLUMN = 32
};

struct parser {
	const struct usage *usage;
	struct tool_option rows[MAX_OPTIONS];
	int keys[MAX_OPTIONS]; /* the policy key of each row, KEY_COUNT for --set, or -1 */
	int count;
	struct option longs[MAX_OPTIONS + 1];
	char letters[2 * MAX_OPTIONS + 3];
	const char *file, *profile, *help, *version;
	struct buffer
		changes; /* to the policy, held until its file is read: pairs of key and text */
};

struct change {
	int row;
	const char *text;
};

static void add_row(struct parser *parser, struct tool_option row, int key)
{
	int index = parser->count++;
	char *end = parser->letters + strlen(parser->letters);
	int none = parser->usage->switches_take_values ? optional_argument : no_argument;

	parser->rows[index] = row;
	parser->keys[index] = key;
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

	stpcpy(parser->letters, usage->stops_at_operand ? "+:" : ":");
	if (usage->policy && !usage->flags_only) {
		add_row(parser,
			(struct tool_option){
				"policy", 'p', "FILE",
				"a policy; by default $XDG_CONFIG_HOME/sbx/policy.yaml",
				&parser->file },
			-1);
		add_row(parser,
			(struct tool_option){ "profile", 'P', "NAME", "a profile of that file",
					      &parser->profile },
			-1);
	}
	for (int key = 0; usage->policy && key < KEY_COUNT; key++) {
		const struct key_row *row = &policy_keys[key];

		if (row->flag && (row->updatable || !usage->flags_only))
			add_row(parser,
				(struct tool_option){ row->flag, row->letter, row->form,
						      row->help },
				key);
	}
	if (usage->policy)
		add_row(parser,
			(struct tool_option){ "set", 0, "KEY=VALUE",
					      "set any key, to a YAML value" },
			KEY_COUNT);
	for (const struct tool_option *row = usage->options; row && row->flag; row++)
		add_row(parser, *row, -1);
	add_row(parser,
		(struct tool_option){ "help", strchr(parser->letters, 'h') ? 0 : 'h', NULL,
				      "print this", &parser->help },
		-1);
	add_row(parser,
		(struct tool_option){ "version", 0, NULL, "print the version", &parser->version },
		-1);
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

	printf("Usage: %s\n%s\n\nOptions:\n", usage->synopsis, usage->summary);
	for (int i = 0; i < parser->count; i++) {
		const struct tool_option *row = &parser->rows[i];
		int key = parser->keys[i];
		int width = row->letter ? printf("  -%c, ", row->letter) : printf("      ");

		width += printf("--%s %s", row->flag, row->form ? row->form : "");
		print_entry(width, row->help,
			    key >= 0 && key < KEY_COUNT ? policy_keys[key].fallback : NULL);
	}
	if (!usage->policy)
		return;
	puts("\nKeys, for --set and policy files:");
	for (const struct key_row *row = policy_keys; row < policy_keys + KEY_COUNT; row++) {
		if (usage->flags_only && !row->updatable)
			continue;
		if (row->flag)
			printf("  %-*sas --%s\n", HELP_COLUMN - 2, row->name, row->flag);
		else
			print_entry(printf("  %s", row->name), row->help, row->fallback);
	}
}

static int apply_change(const struct parser *parser, const struct change *change,
			struct sbx_error *err)
{
	struct policy *policy = parser->usage->policy;
	int key = parser->keys[change->row];

	if (key < KEY_COUNT) {
		if (policy_add(policy, (enum key)key, change->text, NULL, err) < 0)
			return fail_in(err, "--%s", policy_keys[key].flag);
		return 0;
	}
	const char *equals = strchr(change->text, '=');
	auto_free char *name =
		equals ? strndup(change->text, (size_t)(equals - change->text)) : NULL;

	if (!name)
		return fail(err, EINVAL, "--set: '%s' is not KEY=VALUE", change->text);
	return policy_set_yaml(policy, name, equals + 1, err) < 0 ? fail_in(err, "--set") : 0;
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

static int take_option(struct parser *parser, int found, char **argv, struct sbx_error *err)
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
		if (parser->keys[i] >= 0)
			buffer_add(&parser->changes, &(struct change){ i, optarg },
				   sizeof(struct change));
		else if (row->values)
			strings_add(row->values, optarg);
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
		if (take_option(parser, found, argv, err) < 0 ||
		    (row >= 0 && check_whole(parser->rows[row].flag, argv, err) < 0))
			return -1;
	if (parser->help)
		print_help(parser);
	else if (parser->version)
		printf("%s %s\n", program_invocation_short_name, sbx_version());
	if (parser->help || parser->version)
		exit(0);
	if (usage->policy && !usage->flags_only &&
	    policy_load(usage->policy, parser->file,
			usage->profile ? usage->profile : parser->profile, err) < 0)
		return -1;
	for_each_item(struct change, change, &parser->changes)
		if (apply_change(parser, change, err) < 0)
			return -1;
	return optind;
}

int options_parse(const struct usage *usage, int argc, char **argv, struct sbx_error *err)
{
	struct parser parser = { .usage = usage };
	int first = parse(&parser, argc, argv, err);

	buffer_free(&parser.changes);
	return first;
}
