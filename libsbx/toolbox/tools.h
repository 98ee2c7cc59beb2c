/* Each tool: what it takes, and what it does. */
#pragma once

#include "libsbx/toolbox/toolbox.h"

/* Each fills in the call's answer, or starts its command. */
typedef int tool_handler(struct tool_call *call, const json_t *arguments, struct sbx_error *err);

struct parameter {
	const char *name, *type, *help;
	bool required;
};

struct tool {
	const char *name, *help;
	tool_handler *handle;
	struct parameter parameters[5]; /* ends with no name */
};

/* NULL if it is not on offer. */
const struct tool *tool_find(const struct sbx_toolbox *toolbox, const char *name);
int tool_check_arguments(const struct tool *tool, const json_t *arguments, struct sbx_error *err);

tool_handler tool_run_code, tool_run_command, tool_install, tool_check_task, tool_write_file,
	tool_read_file, tool_list_sessions, tool_new_session, tool_destroy_session;
void tool_describe_result(json_t *answer, const struct sbx_result *result);
