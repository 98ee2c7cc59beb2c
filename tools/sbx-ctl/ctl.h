/* sbx-ctl's verbs. */
#pragma once

#include "runtime/client/client.h"
#include "tools/common/options.h"

/* One use of a verb. Its arguments start with the verb itself. */
struct call {
	const struct verb *verb;
	int argc;
	char **argv;
	char **operands; /* once parsed; ends with NULL */
	struct sbx_sandbox *sandbox;
	struct sbx_error err;
};

/* Returns the exit status, or -1 with an error. */
typedef int verb_handler(struct call *call);

struct verb {
	const char *name, *form, *summary;
	int least, most; /* operands; -1 for any number */
	verb_handler *handle;
};

#define OPTIONS(...)                 \
	(const struct tool_option[]) \
	{                            \
		__VA_ARGS__,         \
		{                    \
			0            \
		}                    \
	}
#define JSON_OPTION(flag)                           \
	{                                           \
		"json", 0, NULL, "print JSON", flag \
	}

/* Reads the options, and counts the operands. The usage's texts come from the verb. */
int call_parse(struct call *call, struct usage usage);

/* As call_parse, and then finds the sandbox that the first operand names. */
int call_attach(struct call *call, struct usage usage);

#define RESULT_OPTIONS(path, quiet)                                            \
	{ "result", 0, "FILE", "write how it ended, as JSON", path },          \
	{                                                                      \
		"quiet", 'q', NULL, "do not explain limits and denials", quiet \
	}

/* Where a result goes, and the policy that says which links on the way a sandbox could plant. */
struct destination {
	const char *path, *quiet;
	struct sbx_policy *policy;
};

static inline void destination_free(struct destination *destination)
{
	sbx_policy_free(destination->policy);
}

int call_prepare_report(struct call *call, struct destination *to);

/* Explains a result, writes it, and gives the exit status. */
int call_report(struct call *call, const struct result *result, const struct destination *to);

/* The argument of --timeout, which may be NULL. */
int call_read_timeout(struct call *call, const char *text, uint64_t *ms);

/* Prints text that someone else chose, padded to a width. */
void print_safely(const char *text, int width);

/* Prints JSON as it is, or as indented `key: value` lines. */
int print_json(struct call *call, const json_t *value, bool as_json);

verb_handler ctl_create, ctl_list, ctl_inspect, ctl_pause, ctl_resume, ctl_update, ctl_kill;
verb_handler ctl_exec, ctl_wait, ctl_logs, ctl_signal;
verb_handler ctl_copy, ctl_explain, ctl_doctor, ctl_code, ctl_install, ctl_suggest;
