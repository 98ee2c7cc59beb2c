/*
 * sbx-mcp: the library's agent tools, over the Model Context Protocol on standard input and output.
 * Profiles are read once, at the start, so nothing that happens later can widen them.
 */
#include "base/fd.h"
#include "tools/common/options.h"

static int add_profile(const char *name, struct sbx_policy *policy, void *toolbox,
		       struct sbx_error *err)
{
	return sbx_policy_default_to_scratch(policy, err) < 0
		       ? -1
		       : sbx_toolbox_add_profile(toolbox, name, policy, err);
}

/* With --profile, that alone is on offer; otherwise each of the file's. The flags apply to all. */
static int serve(struct sbx_toolbox *toolbox, int argc, char **argv, struct sbx_error *err)
{
	const char *after = "60s";
	const struct tool_option options[] = {
		{ "task-after", 0, "TIME", "when a call becomes a task (60s)", &after },
		{ 0 },
	};
	const struct usage usage = {
		"sbx-mcp [OPTIONS]",
		"Serves sandboxes to a model over MCP. Unless a workspace is named, each gets an empty one.",
		options, .take_profile = add_profile, .context = toolbox
	};
	int first = options_parse(&usage, argc, argv, err);
	uint64_t after_ms;

	if (first < argc)
		return first < 0 ? -1 : fail(err, EINVAL, "it takes only options; see --help");
	if (text_to_ms(after, &after_ms, err) < 0)
		return fail_in(err, "--task-after");
	sbx_toolbox_set_patience(toolbox, after_ms);
	return sbx_toolbox_serve_mcp(toolbox, STDIN_FILENO, STDOUT_FILENO, err);
}

int main(int argc, char **argv)
{
	struct sbx_error err;
	struct sbx_toolbox *toolbox = tool_begin(&err) < 0 ? NULL : sbx_toolbox_new(&err);
	int status = toolbox ? serve(toolbox, argc, argv, &err) : -1;

	if (status < 0)
		fprintf(stderr, "sbx-mcp: %s\n", err.message);
	sbx_toolbox_free(toolbox);
	return status < 0 ? SBX_STATUS_REFUSED : 0;
}
