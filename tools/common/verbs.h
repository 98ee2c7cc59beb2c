/* Programs that are a table of verbs. */
#pragma once

#include "libsbx/client.h"
#include "tools/common/options.h"

/* One use of a verb. Its arguments start with the verb itself. */
struct call {
	const struct verb *verb;
	const char *program;
	int argc;
	char **argv;
	char **operands; /* once parsed; ends with NULL */
	struct sbx_sandbox *sandbox;
	struct sbx_error err;
	bool switches_take_values; /* in every verb of this program */
};

/* Returns the exit status, or -1 with an error. */
typedef int verb_handler(struct call *call);

struct verb {
	const char *name, *form, *summary;
	int min, max; /* operands; -1 for any number */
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

/* Prints text that someone else chose, padded to a width. */
void print_safely(const char *text, int width);

/* Fails if anything that was printed has been lost. */
int output_flush(struct sbx_error *err);

/* Prints JSON as it is, or as indented `key: value` lines. */
int print_json(struct call *call, const json_t *value, bool as_json);

/* Runs the verb, of one word or two, that the arguments start with. The table ends with no name. */
int verbs_run(const struct verb *verbs, struct call *call);

/* As a whole program: also prints the error, and gives the exit status. */
int verbs_main(const char *program, const char *summary, const struct verb *verbs, int argc,
	       char **argv);

/* copy.c. As for scp, an operand with a colon before any slash is cut there, and its path returned.
 */
char *copy_split(char *operand);
int copy_in(struct call *call, const char *source, const char *destination);
int copy_out(struct call *call, const char *source, const char *destination);
