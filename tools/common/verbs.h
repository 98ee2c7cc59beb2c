/* Programs that are a table of verbs. */
#pragma once

#include "base/json.h"
#include "tools/common/options.h"

/* One use of a verb. Its arguments start with the verb itself. */
struct call {
	const struct verb *verb;
	const char *program;
	int argc;
	char **argv;
	struct usage usage; /* its texts come from the verb */
	char **operands;    /* once parsed; ends with NULL */
	struct sbx_sandbox *sandbox;
	bool of_containers; /* its operands name containers, and not just any sandbox */
	struct sbx_error err;
};

/* Returns the exit status, or -1 with an error. */
typedef int verb_handler(struct call *call);

struct verb {
	const char *name, *form, *summary;
	int min, max; /* operands; -1 for any number */
	verb_handler *handle;
	bool stops_at_operand;
};

/* Reads the options, which are rows of struct tool_option, and counts the operands. */
#define call_parse(call, ...) \
	call_parse_options(call, (const struct tool_option[]){ __VA_ARGS__, { 0 } })
int call_parse_options(struct call *call, const struct tool_option *options);

/* As call_parse, and then finds the sandbox that the first operand names. */
#define call_attach(call, ...) \
	(call_parse(call, __VA_ARGS__) < 0 ? -1 : call_find(call, (call)->operands[0]))
int call_find(struct call *call, const char *id);

/* Takes JSON text from the library, which is NULL after an error. */
#define call_json(call, function, ...) \
	json_from_text(function(__VA_ARGS__ __VA_OPT__(, ) & (call)->err), &(call)->err)

/* clang-format off */
#define NO_OPTIONS { 0 }
#define JSON_OPTION(value) { "json", 0, NULL, "print JSON", value }
/* clang-format on */

/* Runs the verb, of one word or two, that the arguments start with. The table ends with no name. */
int verbs_run(const struct verb *verbs, struct call *call);

/* As a whole program: also prints the error, and gives the exit status. */
int verbs_main(const char *program, const char *summary, const struct verb *verbs, int argc,
	       char **argv);

/* As for scp, an operand with a colon before any slash is cut there, and its path returned. */
char *operand_split(char *operand);

/* "TERM", "SIGTERM" or "15". */
int operand_signal(const char *name, struct sbx_error *err);
