sbx-mcp(1)

# NAME

sbx-mcp - serve sandboxes to a model over the Model Context Protocol

# SYNOPSIS

*sbx-mcp* [_POLICY OPTIONS_] [*--task-after* _TIME_]

# DESCRIPTION

*sbx-mcp* speaks MCP on standard input and output. Calls run concurrently and can be
cancelled. Its sandboxes end with it, even if it is killed.

The policy options are those of *sbx-run*(1). The policy file is read once, at the
start. The model can pick any profile in it, but cannot change one. Unless a
workspace is named, each sandbox gets an empty one.

# OPTIONS

*--profile* _NAME_
	Offer this profile alone. Other policy options apply to every profile.

*--task-after* _TIME_
	A tool call that takes longer returns a task id, and keeps running. The default
	is 60s.

# TOOLS

*run_code*, *run_command*
	Run Python, JavaScript or bash. Figures come back as images.

*check_sandbox_task*
	Give a long call's status, and its output once it is done.

*write_sandbox_file*, *read_sandbox_file*
	Write or read a text file.

*list_sandbox_sessions*, *new_sandbox_session*, *destroy_sandbox_session*
	Manage sandboxes. Each profile also has a default one, made on first use.

*install_packages*
	Offered only if a profile has *package_install.ecosystems*.

Each tool returns JSON. *error* is a failure, *denied* says what the policy
stopped, and *notice* says that an expired sandbox was recreated without its
state. Text is cut to 8,000 characters. A message may be up to 16 MiB.

# EXIT STATUS

0 at the end of the input; 125 if the options or the policy are refused.

# EXAMPLES

```
{"mcpServers": {"sbx": {"command": "sbx-mcp", "args": ["--timeout", "10m"]}}}
```

# SEE ALSO

*sbx-run*(1), *sbx-ctl*(1), *sbx-docker*(1)
