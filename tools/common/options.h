/* Command-line options: a tool's own, and the policy's, which come from its table. */
#pragma once

#include "runtime/policy/policy.h"

struct tool_option {
	const char *flag;
	char letter;
	const char *form, *help; /* no form: it takes no argument */
	const char **value;      /* the last argument given, or "" */
	struct buffer *values;   /* or else each of them */
};

struct usage {
	const char *synopsis, *summary;
	const struct tool_option *options; /* ends with a row that has no flag */
	struct policy *policy;             /* NULL if it takes no policy options */
	const char *profile;               /* to read in place of the one that the flags name */
	bool flags_only;           /* the policy is only what the flags say; no file is read */
	bool stops_at_operand;     /* what follows the first is a command's own */
	bool switches_take_values; /* as in --rm=false */
};

/* Returns the index of the first operand. --help and --version print, and exit. */
int options_parse(const struct usage *usage, int argc, char **argv, struct sbx_error *err);
