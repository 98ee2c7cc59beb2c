/* What the tools are called, what they take, and what a model is told about its sandboxes. */
#include "libsbx/toolbox/sessions.h"
#include "libsbx/toolbox/tools.h"

/* clang-format off */
#define SESSION { "sandbox_session_id", "string", "Which sandbox. Leave it out for the profile's default one." }
#define PROFILE { "profile", "string", "Which profile. Leave it out for the default one." }
#define PATH { "path", "string", "Relative to the workspace, or absolute.", true }

static const struct tool tools[] = {
	{ "run_code", "Run code in a sandbox. Python and JavaScript keep their variables between calls, the "
		      "last expression's value is returned, and open matplotlib figures come back as "
		      "images. A long call answers with a task_id.", tool_run_code,
	  { { "code", "string", "The code.", true },
	    { "language", "string", "python (the default), javascript or bash." }, SESSION, PROFILE } },
	{ "run_command", "Run a bash command in a sandbox's workspace. Files and background jobs last; the "
			 "directory and variables do not. A long call answers with a task_id.", tool_run_command,
	  { { "command", "string", "The command line.", true }, SESSION, PROFILE } },
	{ "check_sandbox_task", "See how a long call is doing, and get its output once it is done.",
	  tool_check_task, { { "task_id", "string", "From that call's answer.", true } } },
	{ "write_sandbox_file", "Write a text file in a sandbox, making its directories.", tool_write_file,
	  { PATH, { "content", "string", "All of the file.", true }, SESSION, PROFILE } },
	{ "read_sandbox_file", "Read a text file in a sandbox, up to 8000 characters.", tool_read_file,
	  { PATH, SESSION, PROFILE } },
	{ "list_sandbox_sessions", "List the sandboxes.", tool_list_sessions },
	{ "new_sandbox_session", "Start a further sandbox.", tool_new_session,
	  { { "name", "string", "A label to know it by." }, PROFILE } },
	{ "destroy_sandbox_session", "End a sandbox, with its processes and private files.",
	  tool_destroy_session, { { "sandbox_session_id", "string", "Which sandbox.", true } } },
	{ "install_packages", "Install packages from the registry. Commands cannot do that themselves.",
	  tool_install,
	  { { "packages", "array", "Names, with versions if need be: requests>=2, left-pad@1.3.0.", true },
	    { "ecosystem", "string", "python (the default) or node." }, SESSION, PROFILE } },
};
/* clang-format on */

static bool is_offered(const struct sbx_toolbox *toolbox, const struct tool *tool)
{
	for_each_queued(profile, &toolbox->profiles)
		if (policy_has(&profile->policy, KEY_INSTALL_ECOSYSTEMS))
			return true;
	return tool->handle != tool_install;
}

const struct tool *tool_find(const struct sbx_toolbox *toolbox, const char *name)
{
	for_each_row(tool, tools)
		if (!strcmp(tool->name, name) && is_offered(toolbox, tool))
			return tool;
	return NULL;
}

static bool is_text(const json_t *value, bool may_hold_nul)
{
	return json_is_string(value) &&
	       (may_hold_nul || strlen(json_string_value(value)) == json_string_length(value));
}

static bool fits(const struct parameter *parameter, const json_t *value)
{
	if (!strcmp(parameter->type, "string"))
		return is_text(value, !strcmp(parameter->name, "content"));
	for_each_json(item, value)
		if (!is_text(item, false))
			return false;
	return json_is_array(value);
}

int tool_check_arguments(const struct tool *tool, const json_t *arguments, struct sbx_error *err)
{
	const struct parameter *parameter;
	const char *name;
	json_t *value;

	if (!json_is_object(arguments))
		return fail(err, EINVAL, "the arguments must be a JSON object");
	json_object_foreach((json_t *)arguments, name, value) {
		for (parameter = tool->parameters;
		     parameter->name && strcmp(parameter->name, name) != 0;)
			parameter++;
		if (!parameter->name)
			return fail(err, EINVAL, "%s has no argument '%.100s'", tool->name, name);
		if (!json_is_null(value) && !fits(parameter, value))
			return fail(err, EINVAL, "%s must be %s, with no NUL", name,
				    strcmp(parameter->type, "string") ? "an array of strings"
								      : "a string");
	}
	for (parameter = tool->parameters; parameter->name; parameter++)
		if (parameter->required &&
		    !fits(parameter, json_object_get(arguments, parameter->name)))
			return fail(err, EINVAL, "%s needs the argument %s", tool->name,
				    parameter->name);
	return 0;
}

static json_t *describe_tool(const struct tool *tool)
{
	json_t *properties = json_object(), *required = json_array();

	for (const struct parameter *parameter = tool->parameters; parameter->name; parameter++) {
		json_t *items = strcmp(parameter->type, "array")
					? NULL
					: json_pack("{ss}", "type", "string");

		json_object_set_new(properties, parameter->name,
				    json_pack("{ss ss so*}", "type", parameter->type, "description",
					      parameter->help, "items", items));
		if (parameter->required)
			json_array_append_new(required, json_string(parameter->name));
	}
	return json_pack("{ss ss s{ss so so sb}}", "name", tool->name, "description", tool->help,
			 "inputSchema", "type", "object", "properties", properties, "required",
			 required, "additionalProperties", false);
}

static void add_list(struct buffer *words, const struct sbx_policy *policy, enum key key,
		     const char *lead)
{
	const struct buffer *list = policy_list(policy, key);
	size_t count = 0;

	if (!policy_restricts(policy, key))
		return;
	buffer_printf(words, " %s: %s", lead, list->size ? "" : "none");
	for_each_string(text, list)
		if (count++ < 32)
			buffer_printf(words, "%s%s", count > 1 ? ", " : "", text);
	buffer_printf(words, count > 32 ? " and more." : ".");
}

static void describe_profile(const struct profile *profile, bool first, struct buffer *words)
{
	static const char *const workspaces[] = {
		"the user's directory, writable", "the user's directory, read-only",
		"the user's directory, with changes kept aside for review", "empty and private",
		"none"
	};
	const struct sbx_policy *policy = &profile->policy;
	enum egress egress = policy_egress(policy);

	buffer_printf(words, "\nProfile \"%s\"%s. Workspace: %s.", profile->name,
		      first ? " (the default)" : "",
		      workspaces[policy_number(policy, KEY_WORKSPACE_MODE)]);
	if (egress == EGRESS_ALLOWLIST && policy_has(policy, KEY_ALLOW))
		add_list(words, policy, KEY_ALLOW, "Network, only");
	else
		buffer_printf(words, " Network: %s.",
			      egress == EGRESS_ALLOW ? "any public host" : "none");
	add_list(words, policy, KEY_IMAGE, "Image");
	add_list(words, policy, KEY_LANGUAGES, "Languages, only");
	add_list(words, policy, KEY_PROGRAMS_ALLOW, "Programs, only");
	add_list(words, policy, KEY_PROGRAMS_DENY, "Refused programs");
	add_list(words, policy, KEY_INSTALL_ECOSYSTEMS, "install_packages works for");
	add_list(words, policy, KEY_MEMORY, "Memory");
	add_list(words, policy, KEY_TIMEOUT, "Time for each call");
}

char *sbx_toolbox_describe(const struct sbx_toolbox *toolbox, struct sbx_error *err)
{
	json_t *offered = json_array();
	auto_buffer words = { 0 };

	buffer_printf(
		&words,
		"These tools run code in Linux sandboxes. The kernel enforces each profile, so another "
		"program or language will not get round a denial; only the operator can change a profile.");
	for_each_queued(profile, &toolbox->profiles)
		describe_profile(profile, profile == TAILQ_FIRST(&toolbox->profiles), &words);
	for_each_row(tool, tools)
		if (is_offered(toolbox, tool))
			json_array_append_new(offered, describe_tool(tool));
	return json_to_text(
		json_pack("{so so}", "instructions", json_of_output(&words), "tools", offered),
		JSON_COMPACT, err);
}
