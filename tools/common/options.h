/* Command-line options: a tool's own, and the policy's, which come from its table of keys. */
#pragma once

#include "base/buffer.h"
#include "base/handles.h"

struct tool_option {
	const char *flag;
	char letter;
	const char *form, *help; /* no form: it takes no argument */
	const char **value;      /* the last argument given, or "" */
	const char ***values; /* or else each of them, in a list for the caller to free; or NULL */
};

struct usage {
	const char *synopsis, *summary;
	const struct tool_option *options; /* ends with a row that has no flag */
	/* Either of these turns policy options on. The second is given each profile. */
	struct sbx_policy *policy;
	sbx_profile_visitor *take_profile;
	void *context;
	bool flags_only;       /* the flags change a running sandbox's policy; no file is read */
	bool stops_at_operand; /* what follows the first is a command's own */
	bool switches_take_values; /* as in --rm=false */
};

/* Makes standard streams and SIGCHLD usable, however the caller left them. */
int tool_begin(struct sbx_error *err);

/* Returns the index of the first operand. --help and --version print, and exit. */
int options_parse(const struct usage *usage, int argc, char **argv, struct sbx_error *err);

#define for_each_word(word, list) for (const char *const *word = list; (word) && *(word); (word)++)
