/* sbx-docker: the docker command, on libsbx's containers. It fails in Docker's way too. */
#include "tools/sbx-docker/verbs.h"

#include <signal.h>

#include "base/fd.h"

/* clang-format off */
static const struct verb verbs[] = {
	{ "run", "[OPTIONS] IMAGE [COMMAND] [ARG...]", "Run a command in a new container", 1, -1, docker_run, true },
	{ "exec", "[OPTIONS] CONTAINER COMMAND [ARG...]", "Run a command in a container", 2, -1, docker_exec, true },
	{ "stop", "[OPTIONS] CONTAINER...", "Stop containers", 1, -1, docker_stop },
	{ "kill", "[OPTIONS] CONTAINER...", "Signal containers", 1, -1, docker_kill },
	{ "rm", "[OPTIONS] CONTAINER...", "Remove containers", 1, -1, docker_remove },
	{ "pause", "CONTAINER...", "Pause containers", 1, -1, docker_pause },
	{ "unpause", "CONTAINER...", "Let them go on", 1, -1, docker_pause },
	{ "wait", "CONTAINER...", "Wait for containers to stop, and print their exit codes", 1, -1, docker_wait },
	{ "logs", "[OPTIONS] CONTAINER", "Print a detached container's output", 1, 1, docker_logs },
	{ "cp", "SOURCE DESTINATION", "Copy files; one side is CONTAINER:PATH", 2, 2, docker_copy },
	{ "ps", "[OPTIONS]", "List containers", 0, 0, docker_list },
	{ "inspect", "[OPTIONS] NAME...", "Describe containers or images", 1, -1, docker_inspect },
	{ "port", "CONTAINER [PORT]", "List published ports", 1, 2, docker_port },
	{ "images", "[OPTIONS] [IMAGE]", "List images", 0, 1, docker_images },
	{ "pull", "[OPTIONS] IMAGE", "Fetch an image", 1, 1, docker_pull },
	{ "rmi", "[OPTIONS] IMAGE...", "Remove images", 1, -1, docker_remove_image },
	{ "version", "[OPTIONS]", "Print the version", 0, 0, docker_version },
	{ 0 },
};

/* `docker container ls`, and the like. */
static const char *const long_forms[][3] = {
	{ "container", "ls", "ps" }, { "image", "ls", "images" }, { "image", "rm", "rmi" },
};
/* clang-format on */

static int shorten(char **argv)
{
	if (!argv[0] || !argv[1] || !text_lists("container image", argv[0], " "))
		return 0;
	for_each_row(form, long_forms)
		if (!strcmp(argv[0], (*form)[0]) && !strcmp(argv[1], (*form)[1]))
			argv[1] = (char *)(*form)[2];
	return 1;
}

int main(int argc, char **argv)
{
	int skipped = 1 + shorten(argv + 1);
	struct call call = { .verb = verbs,
			     .program = "docker",
			     .argc = argc - skipped,
			     .argv = argv + skipped,
			     .of_containers = true,
			     .usage.switches_take_values = true };

	if (argc == 2 && text_lists("--version -v", argv[1], " "))
		return printf("Docker version %s, build sbx\n", sbx_version()) < 0;
	if (argc < 2 || text_lists("--help -h help", argv[1], " "))
		return verbs_main(
			"sbx-docker",
			"Stands in for the docker command, with sandboxes for containers.\n", verbs,
			2, (char *[]){ argv[0], "--help", NULL });

	int status = verbs_run(verbs, &call);

	if (status >= 0)
		return status;
	if (!call.verb->name)
		error_set(&call.err, ENOTSUP, "sbx-docker does not support '%.100s'; see --help",
			  call.argv[0]);

	/* 125 is for `run`, and for options that make no sense. */
	bool early = call.verb->name && (call.verb->handle == docker_run || !call.operands);

	fprintf(stderr, "%s%s\n",
		early || !call.verb->name ? "docker: " : "Error response from daemon: ",
		call.err.message);
	return early ? 125 : 1;
}
