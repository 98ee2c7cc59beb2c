/* sbx-ctl: persistent sandboxes from the command line. A thin layer over the library. */
#include "base/path.h"
#include "tools/sbx-ctl/verbs.h"

static int hand_to_store(struct call *call)
{
	char path[PATH_MAX];

	if (path_of_helper("sbx-store", path, &call->err) < 0)
		return -1;
	execv(path, call->argv - 1);
	return fail_errno(&call->err, "run %s", path);
}

/* clang-format off */
static const struct verb verbs[] = {
	{ "create", "[OPTIONS]", "Start a sandbox, and print its id", 0, 0, ctl_create },
	{ "exec", "[OPTIONS] ID [--] COMMAND [ARG...]", "Run a command in it", 2, -1, ctl_exec, true },
	{ "wait", "[OPTIONS] ID TASK", "Wait for a detached command, and exit as it did", 2, 2, ctl_wait },
	{ "logs", "[OPTIONS] ID TASK", "Print a detached command's output", 2, 2, ctl_logs },
	{ "signal", "[OPTIONS] ID TASK [SIGNAL]", "Signal a detached command", 2, 3, ctl_signal },
	{ "cp", "SOURCE DESTINATION", "Copy a file or a directory; one side is ID:PATH, the other may be -", 2, 2, ctl_copy },
	{ "code", "[OPTIONS] ID CODE", "Run code in a context that keeps its variables; - reads it", 2, 3, ctl_code, true },
	{ "install", "[OPTIONS] ID SPEC...", "Install packages", 2, -1, ctl_install, true },
	{ "ls", "[OPTIONS]", "List sandboxes", 0, 0, ctl_list },
	{ "inspect", "[OPTIONS] ID", "Describe one", 1, 1, ctl_inspect },
	{ "pause", "ID", "Stop all its processes", 1, 1, ctl_pause },
	{ "resume", "ID", "Let them go on", 1, 1, ctl_pause },
	{ "update", "[OPTIONS] ID", "Give it more hosts, ports or paths, or change its clocks", 1, 1, ctl_update },
	{ "watch", "[OPTIONS] [ID]", "Show denials as they happen, and answer for --ask", 0, 1, ctl_watch },
	{ "kill", "ID...", "End it, if it is not gone already", 1, -1, ctl_kill },
	{ "diff", "", "Show the changes that are kept aside", .handle = hand_to_store },
	{ "apply", "", "Make them in the real directory", .handle = hand_to_store },
	{ "discard", "", "Throw them away", .handle = hand_to_store },
	{ "fork", "[OPTIONS] ID", "Start a sandbox with a copy of its files, and print the new id", 1, 1, ctl_fork },
	{ "image", "", "Import, pull, list or remove images", .handle = hand_to_store },
	{ "home", "", "List or remove the homes that last", .handle = hand_to_store },
	{ "cache", "", "List or remove the caches of workspaces", .handle = hand_to_store },
	{ "presets", "", "List the presets that --with can name", .handle = hand_to_store },
	{ "explain", "[OPTIONS]", "Say what a policy would do here, without running anything", 0, 0, ctl_explain },
	{ "suggest", "RESULT...", "Print the policy that would allow what was denied", 1, -1, ctl_suggest },
	{ "doctor", "[OPTIONS]", "Try each control on this host, and say how to get the rest", 0, 0, ctl_doctor },
	{ 0 },
};
/* clang-format on */

int main(int argc, char **argv)
{
	return verbs_main(
		"sbx-ctl",
		"Manages sandboxes that outlast a command. ID is an id, a unique prefix of one, or a name.\n",
		verbs, argc, argv);
}
