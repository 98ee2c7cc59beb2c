/*
 * sink PORT: reads each connection to its end, and answers with the number of bytes.
 *
 * nginx drops a request's body 4 KiB at a time, which would be all that an upload measured.
 */
#include <err.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	static char chunk[1 << 20];
	struct sockaddr_in address = { .sin_family = AF_INET };
	int listener = socket(AF_INET, SOCK_STREAM, 0);

	if (argc != 2)
		errx(2, "usage: sink PORT");
	address.sin_port = htons((uint16_t)strtol(argv[1], NULL, 10));
	if (bind(listener, (struct sockaddr *)&address, sizeof(address)) < 0 ||
	    listen(listener, 8) < 0)
		err(1, "listen");
	for (int fd; (fd = accept(listener, NULL, NULL)) >= 0; close(fd)) {
		long bytes = 0;

		for (long got; (got = read(fd, chunk, sizeof(chunk))) > 0;)
			bytes += got;
		if (bytes > 0)
			dprintf(fd, "%ld\n", bytes);
	}
	err(1, "accept");
}
