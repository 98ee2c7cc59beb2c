/*
 * host exec ID                  /bin/true in that sandbox, beside posix_spawn and wait
 * host cycle HEAP_MIB PEER...   create, exec and kill, beside the command PEER
 * host fill COUNT               starts that many sandboxes, and keeps them until its input ends
 *
 * Times libsbx. The first two print the median milliseconds of ours and of the peer, which take
 * turns of several runs each, as in race.c.
 */
#include <err.h>
#include <sbx.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "timing.h"

enum { ROUNDS = 25, RUNS = 8, SAMPLES = ROUNDS * RUNS };

extern char **environ;

static char *true_argv[] = { "/bin/true", NULL }, **peer = true_argv;
static struct sbx_error error;
static struct sbx_policy *policy;
static struct sbx_request *request;
static struct sbx_sandbox *sandbox;

static void need(bool success)
{
	if (!success)
		errx(1, "%s", error.message);
}

static void run_peer(void)
{
	int status;
	pid_t pid;

	if (posix_spawn(&pid, peer[0], NULL, NULL, peer, environ) != 0 ||
	    waitpid(pid, &status, 0) < 0 || status != 0)
		errx(1, "%s failed", peer[0]);
}

static void exec(void)
{
	struct sbx_result *result = sbx_sandbox_exec(sandbox, request, &error);

	need(result);
	if (sbx_result_status(result) != 0)
		errx(1, "the command failed");
	sbx_result_free(result);
}

static void cycle(void)
{
	sandbox = sbx_sandbox_create(policy, NULL, NULL, 0, &error);
	need(sandbox);
	exec();
	need(sbx_sandbox_kill(sandbox, &error) == 0);
	sbx_sandbox_free(sandbox);
}

static void race(void (*ours)(void))
{
	double ms[2][SAMPLES];

	for (int round = 0; round < ROUNDS; round++)
		for (int side = 0; side < 2; side++)
			for (int run = 0; run < RUNS; run++) {
				double began_ms = now_ms();

				(side ? run_peer : ours)();
				ms[side][round * RUNS + run] = now_ms() - began_ms;
			}
	for (int side = 0; side < 2; side++) {
		qsort(ms[side], SAMPLES, sizeof(double), compare);
		printf("%f\n", ms[side][SAMPLES / 2]);
	}
}

static void grow_heap(size_t mib)
{
	if (mib && mmap(NULL, mib << 20, PROT_READ | PROT_WRITE,
			MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0) == MAP_FAILED)
		err(1, "grow the heap");
}

static void fill(long count)
{
	for (long i = 0; i < count; i++)
		need(sbx_sandbox_create(policy, NULL, NULL, 0, &error));
	dprintf(STDOUT_FILENO, "ready\n");
	while (getchar() != EOF)
		continue;
}

int main(int argc, char **argv)
{
	policy = sbx_policy_new(&error);
	need(policy);
	request = sbx_request_new((const char *const *)true_argv, &error);
	need(request);
	if (argc == 3 && !strcmp(argv[1], "exec")) {
		sandbox = sbx_sandbox_attach(argv[2], &error);
		need(sandbox);
		race(exec);
	} else if (argc > 3 && !strcmp(argv[1], "cycle")) {
		grow_heap(strtoul(argv[2], NULL, 10));
		peer = &argv[3];
		race(cycle);
	} else if (argc == 3 && !strcmp(argv[1], "fill")) {
		fill(strtol(argv[2], NULL, 10));
	} else {
		errx(2, "usage: host exec ID | cycle HEAP_MIB PEER... | fill COUNT");
	}
	return 0;
}
