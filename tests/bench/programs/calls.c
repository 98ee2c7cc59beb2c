/* calls null|files COUNT: system calls and little else. */
#include <err.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static void use_a_file(void)
{
	int fd = open("calls.data", O_RDWR | O_CREAT, 0600);
	static char block[4096];
	struct stat status;

	if (fd < 0 || fstat(fd, &status) < 0 || write(fd, block, sizeof(block)) < 0 ||
	    pread(fd, block, sizeof(block), 0) < 0 || close(fd) < 0)
		err(1, "calls.data");
}

int main(int argc, char **argv)
{
	if (argc != 3)
		errx(2, "usage: calls null|files COUNT");

	int files = !strcmp(argv[1], "files");

	for (long left = strtol(argv[2], NULL, 10); left > 0; left--)
		if (files)
			use_a_file();
		else
			getppid();
	return 0;
}
