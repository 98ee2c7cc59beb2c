/*
 * Uses up a bounded amount of one resource and says how far it got.
 *
 *   consume memory MIB     touches that much, then prints "done"
 *   consume forks N        prints how many of N children could live at once
 *   consume threads N      the same for threads
 *   consume cpu MS         spins for that much processor time, then prints "done"
 *
 * With "hold" as a last argument, it keeps what it has until its input ends.
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

/* Children and threads wait to read from this, so none outlives the main thread. */
static int lifeline[2];

static void wait_for_end(int fd)
{
	char byte;

	while (read(fd, &byte, 1) > 0)
		continue;
}

static void *idle(void *unused)
{
	wait_for_end(lifeline[0]);
	return unused;
}

static void use_memory(long mib)
{
	size_t size = (size_t)mib << 20;
	char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (memory == MAP_FAILED)
		exit(1);
	for (size_t at = 0; at < size; at += 4096)
		memory[at] = 1;
	puts("done");
}

static void use_forks(long count)
{
	long made = 0;

	for (pid_t pid; made < count && (pid = fork()) >= 0; made++) {
		if (pid == 0) {
			close(lifeline[1]);
			idle(NULL);
			_exit(0);
		}
	}
	printf("%ld\n", made);
}

static void use_threads(long count)
{
	pthread_t thread;
	long made = 0;

	while (made < count && pthread_create(&thread, NULL, idle, NULL) == 0)
		made++;
	printf("%ld\n", made);
}

static void use_cpu(long ms)
{
	while (clock() < ms * (CLOCKS_PER_SEC / 1000))
		continue;
	puts("done");
}

int main(int argc, char **argv)
{
	if (argc < 3 || pipe(lifeline) < 0)
		return 2;

	long amount = strtol(argv[2], NULL, 10);

	if (strcmp(argv[1], "memory") == 0)
		use_memory(amount);
	else if (strcmp(argv[1], "forks") == 0)
		use_forks(amount);
	else if (strcmp(argv[1], "threads") == 0)
		use_threads(amount);
	else if (strcmp(argv[1], "cpu") == 0)
		use_cpu(amount);
	else
		return 2;
	fflush(stdout);
	if (argc > 3)
		wait_for_end(STDIN_FILENO);
	close(lifeline[1]);
	while (wait(NULL) > 0)
		continue;
	return 0;
}
