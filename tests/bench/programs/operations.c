/*
 * operations code ID PEER...   a warm call of `1+1` in that sandbox, beside the command PEER
 * operations exec ID OTHER     /bin/true in one sandbox, beside the same in another
 *
 * Times libsbx. Prints the median milliseconds of each side. They take turns, as in race.c.
 */
#include <err.h>
#include <sbx.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#include "timing.h"

enum { ROUNDS = 50, RUNS = 8, SAMPLES = ROUNDS * RUNS };

extern char **environ;

static struct sbx_error error;

/* With no sandbox, runs the peer. */
static double time_ms(struct sbx_sandbox *sandbox, const struct sbx_request *request, char **peer)
{
	double began_ms = now_ms();
	int status = -1;
	pid_t pid;

	if (sandbox) {
		struct sbx_result *result = sbx_sandbox_exec(sandbox, request, &error);

		status = result ? sbx_result_status(result) : -1;
		sbx_result_free(result);
	} else if (posix_spawn(&pid, peer[0], NULL, NULL, peer, environ) == 0) {
		waitpid(pid, &status, 0);
	}
	if (status != 0)
		errx(1, "a run failed with %d %s", status, error.message);
	return now_ms() - began_ms;
}

int main(int argc, char **argv)
{
	static double ms[2][SAMPLES];

	if (argc < 4)
		errx(2, "usage: operations code ID PEER... | exec ID OTHER");

	bool code = !strcmp(argv[1], "code");
	struct sbx_sandbox *sides[] = { sbx_sandbox_attach(argv[2], &error),
					code ? NULL : sbx_sandbox_attach(argv[3], &error) };
	struct sbx_request *request =
		code ? sbx_request_new_code("python", NULL, "1+1", &error)
		     : sbx_request_new((const char *[]){ "/bin/true", NULL }, &error);

	if (!request || !sides[0] || (!code && !sides[1]))
		errx(1, "%s", error.message);
	for (int round = 0; round < ROUNDS; round++)
		for (int side = 0; side < 2; side++)
			for (int run = 0; run < RUNS; run++)
				ms[side][round * RUNS + run] =
					time_ms(sides[side], request, argv + 3);
	for (int side = 0; side < 2; side++) {
		qsort(ms[side], SAMPLES, sizeof(double), compare);
		printf("%f\n", ms[side][SAMPLES / 2]);
	}
	return 0;
}
