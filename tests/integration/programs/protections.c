/*
 * Prints one line, which changes if a protection is missing. With an argument it then waits to be
 * killed. test_faults.py runs it under strace, whose one fault for each process may land here too:
 * so it is linked statically, starts no process, and repeats a system call that fails with EIO.
 */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#define RETRY(call)                                           \
	({                                                    \
		long result;                                  \
		while ((result = (call)) < 0 && errno == EIO) \
			;                                     \
		result;                                       \
	})
#define EACH(name, ...) \
	for (const char *const *name = (const char *const[]){ __VA_ARGS__, NULL }; *name; name++)
#define SAY(...) snprintf(line + strlen(line), sizeof(line) - strlen(line), __VA_ARGS__)

static char line[4096];

/* Empty if the file cannot be read. */
static const char *contents(const char *path)
{
	static char text[8192];
	int fd = (int)RETRY(open(path, O_RDONLY));
	long size = fd < 0 ? 0 : RETRY(read(fd, text, sizeof(text) - 1));

	text[size < 0 ? 0 : size] = '\0';
	return text;
}

static void say_status(const char *status)
{
	EACH(name, "Groups:", "CapPrm:", "CapBnd:", "NoNewPrivs:", "Seccomp:")
	{
		const char *field = strstr(status, *name);
		const char *value = field ? field + strlen(*name) + 1 : "unknown";

		SAY("%s %.*s ", *name, (int)strcspn(value, "\n"), value);
	}
}

int main(int argc, __attribute__((unused)) char **argv)
{
	struct rlimit processes = { 0 };

	for (int fd = 0; fd < 256; fd++)
		if (RETRY(fcntl(fd, F_GETFD)) >= 0)
			SAY("fd:%d ", fd);
	say_status(contents("/proc/self/status"));
	RETRY(getrlimit(RLIMIT_NPROC, &processes));
	SAY("processes:%llu ", (unsigned long long)processes.rlim_cur);
	EACH(path, "key", "../canary", ".git/unmirrored.lock")
	SAY("%.6s ", contents(*path));
	EACH(path, "sealed", ".vscode/unmirrored", "../data", "/usr")
	if (RETRY(access(*path, W_OK)) == 0)
		SAY("%s ", *path);
	SAY("%s\n", RETRY(open("/proc/1/fd", O_RDONLY)) < 0 ? "" : "/proc/1/fd");
	if (RETRY(write(1, line, strlen(line))) < 0)
		return 1;
	return argc > 1 ? pause() : 0;
}
