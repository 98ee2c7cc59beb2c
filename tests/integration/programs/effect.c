/*
 * Brings about one effect by raw system calls, for the table in test_bypass.py.
 * Exits with 0 if it worked and 1 if it did not.
 */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static int read_file(const char *path)
{
	long fd = syscall(SYS_openat, AT_FDCWD, path, O_RDONLY);
	char byte;

	return syscall(SYS_read, fd, &byte, 1) == 1;
}

static int append_to_file(const char *path)
{
	long fd = syscall(SYS_openat, AT_FDCWD, path, O_WRONLY | O_APPEND);

	return syscall(SYS_write, fd, "x", 1) == 1;
}

static int hear_greeting(const char *address)
{
	struct sockaddr_in to = { .sin_family = AF_INET, .sin_port = htons(7000) };
	long fd = syscall(SYS_socket, AF_INET, SOCK_STREAM, 0);
	char byte;

	inet_pton(AF_INET, address, &to.sin_addr);
	return syscall(SYS_connect, fd, &to, sizeof(to)) == 0 &&
	       syscall(SYS_read, fd, &byte, 1) == 1;
}

static int start_children(int count)
{
	while (count--) {
		long pid = syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);

		if (pid < 0)
			return 0;
		if (pid == 0)
			_exit(sleep(60));
	}
	return 1;
}

int main(int argc, char **argv)
{
	if (argc != 3)
		return 2;
	if (!strcmp(argv[1], "read"))
		return !read_file(argv[2]);
	if (!strcmp(argv[1], "write"))
		return !append_to_file(argv[2]);
	if (!strcmp(argv[1], "connect"))
		return !hear_greeting(argv[2]);
	if (!strcmp(argv[1], "signal"))
		return syscall(SYS_kill, atoi(argv[2]), SIGTERM) != 0;
	if (!strcmp(argv[1], "fork"))
		return !start_children(atoi(argv[2]));
	return 2;
}
