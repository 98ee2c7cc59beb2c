/*
 * race ROUNDS RUNS AT_ONCE COMMAND... [';' COMMAND...]...
 *
 * Times whole processes, from posix_spawn to wait. In each round, each command has a turn of RUNS
 * runs. A turn is more than one run because the kernel tears namespaces down after the exit, and
 * that work should fall on the command that caused it.
 *
 * Prints a line for each command: the median milliseconds of a run, and the median runs a second
 * of a turn. Commands are full paths, must succeed, and write to our standard error.
 */
#include <err.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "timing.h"

enum { MAX_COMMANDS = 8, MAX_AT_ONCE = 64, MAX_SAMPLES = 20000 };

extern char **environ;

struct samples {
	double values[MAX_SAMPLES];
	size_t count;
};

struct command {
	char **argv;
	struct samples run_ms, runs_per_s;
};

struct child {
	pid_t pid;
	double began_ms;
};

static double median(struct samples *samples)
{
	qsort(samples->values, samples->count, sizeof(double), compare);
	return samples->values[samples->count / 2];
}

static void start(struct command *command, struct child *child)
{
	if (!command->argv[0])
		errx(2, "empty command");
	child->began_ms = now_ms();
	if (posix_spawn(&child->pid, command->argv[0], NULL, NULL, command->argv, environ) != 0)
		errx(1, "cannot start %s", command->argv[0]);
}

/* Waits for any child and returns its slot. */
static struct child *reap(struct command *command, struct child *children)
{
	int status;
	pid_t pid = wait(&status);

	if (pid < 0 || status != 0)
		errx(1, "%s failed", command->argv[0]);
	while (children->pid != pid)
		children++;
	command->run_ms.values[command->run_ms.count++] = now_ms() - children->began_ms;
	return children;
}

static void take_turn(struct command *command, long runs, long at_once)
{
	struct child children[MAX_AT_ONCE] = { 0 };
	struct samples *rates = &command->runs_per_s;
	double began_ms = now_ms();

	for (long i = 0; i < runs; i++)
		start(command, i < at_once ? &children[i] : reap(command, children));
	for (long i = 0; i < at_once; i++)
		reap(command, children);
	rates->values[rates->count++] = (double)runs * 1e3 / (now_ms() - began_ms);
}

int main(int argc, char **argv)
{
	static struct command commands[MAX_COMMANDS];
	long count = 0;

	if (argc < 5)
		errx(2, "usage: race ROUNDS RUNS AT_ONCE COMMAND... [';' COMMAND...]...");

	long rounds = strtol(argv[1], NULL, 10), runs = strtol(argv[2], NULL, 10);
	long at_once = strtol(argv[3], NULL, 10);
	int out = dup(STDOUT_FILENO);

	if (at_once < 1 || at_once > MAX_AT_ONCE || runs < at_once || rounds < 1 ||
	    rounds > MAX_SAMPLES / runs)
		errx(2, "counts out of range");
	commands[count++].argv = &argv[4];
	for (int i = 4; i < argc - 1; i++) {
		if (strcmp(argv[i], ";") != 0)
			continue;
		if (count == MAX_COMMANDS)
			errx(2, "too many commands");
		argv[i] = NULL;
		commands[count++].argv = &argv[i + 1];
	}
	if (out < 0 || fcntl(out, F_SETFD, FD_CLOEXEC) < 0 ||
	    dup2(STDERR_FILENO, STDOUT_FILENO) < 0)
		err(1, "set standard output aside");

	for (long round = 0; round < rounds; round++)
		for (long i = 0; i < count; i++)
			take_turn(&commands[(round + i) % count], runs, at_once);
	for (long i = 0; i < count; i++)
		dprintf(out, "%f %f\n", median(&commands[i].run_ms),
			median(&commands[i].runs_per_s));
	return 0;
}
