/*
 * Runs several scripts at once in one sandbox, from one thread, and reports each as it ends.
 *
 *   cc poll_loop.c $(pkg-config --cflags --libs sbx) -o poll_loop
 *   ./poll_loop 'sleep 1; echo slow' 'echo quick'
 */
#include <err.h>
#include <errno.h>
#include <poll.h>
#include <sbx.h>
#include <stdio.h>

enum { MOST_SCRIPTS = 64 };

static struct sbx_command *start(struct sbx_sandbox *sandbox, const char *script)
{
	struct sbx_error error;
	const char *words[] = { "sh", "-c", script, NULL };
	struct sbx_request *request = sbx_request_new(words, &error);

	if (!request)
		errx(1, "%s", error.message);
	sbx_request_set_timeout(request, 30000);
	sbx_request_set_stream(request, 2, SBX_STREAM_MERGE);

	struct sbx_command *command = sbx_command_start(sandbox, request, &error);

	if (!command)
		errx(1, "%s", error.message);
	sbx_request_free(request);
	return command;
}

/* Returns whether it has ended, and is freed. */
static bool step(struct sbx_command *command, int number)
{
	struct sbx_error error;
	int ended = sbx_command_step(command, &error);

	if (ended == 0)
		return false;

	/* It has ended, so this does not block. */
	struct sbx_result *result = ended > 0 ? sbx_command_wait(command, &error) : NULL;

	if (!result)
		errx(1, "%s", error.message);
	printf("script %d: status %d\n%s", number, sbx_result_status(result),
	       sbx_result_output(result, 1, NULL));
	fflush(stdout);
	sbx_result_free(result);
	sbx_command_free(command);
	return true;
}

int main(int argc, char **argv)
{
	struct sbx_command *commands[MOST_SCRIPTS];
	struct pollfd watched[MOST_SCRIPTS];
	struct sbx_error error;
	int count = argc - 1;

	if (count < 1 || count > MOST_SCRIPTS)
		errx(2, "usage: poll_loop SCRIPT...");

	struct sbx_sandbox *sandbox = sbx_sandbox_create(NULL, NULL, NULL, 0, &error);

	if (!sandbox)
		errx(1, "%s", error.message);
	for (int i = 0; i < count; i++) {
		commands[i] = start(sandbox, argv[i + 1]);
		watched[i] = (struct pollfd){ .fd = sbx_command_fd(commands[i]), .events = POLLIN };
	}
	for (int running = count; running > 0;) {
		if (poll(watched, (nfds_t)count, -1) < 0 && errno != EINTR)
			err(1, "poll");
		for (int i = 0; i < count; i++)
			if (watched[i].revents && step(commands[i], i + 1)) {
				watched[i] = (struct pollfd){ .fd = -1 };
				running--;
			}
	}
	sbx_sandbox_free(sandbox);
	return 0;
}
