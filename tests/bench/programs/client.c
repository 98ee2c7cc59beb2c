/*
 * client HOST PORT MODE AMOUNT: a minimal HTTP/1.1 client that prints one figure.
 *
 *   download N    fetches /large N times on one connection          MB/s
 *   upload MIB    sends that much to the program "sink"             MB/s
 *   connect N     N connections in turn, each fetching /small       median microseconds
 *   round-trip N  fetches /small N times on one connection          median microseconds
 *   hold N        opens N connections and uses each twice           how many failed
 *
 * "hold" keeps its connections until its input ends. HOST is resolved before the clock starts.
 */
#define _GNU_SOURCE
#include <err.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

enum { MAX_AMOUNT = 100000, CHUNK_BYTES = 1 << 20, PATIENCE_S = 30 };

static const char *host;
static struct addrinfo *server;
static char chunk[CHUNK_BYTES];
static double samples_us[MAX_AMOUNT];

static double now_us(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

static int compare(const void *a, const void *b)
{
	double x = *(const double *)a, y = *(const double *)b;

	return (x > y) - (x < y);
}

static double median_us(long count)
{
	qsort(samples_us, (size_t)count, sizeof(double), compare);
	return samples_us[count / 2];
}

static long must(long result)
{
	if (result < 0)
		err(1, "%s", host);
	return result;
}

static int dial(void)
{
	int fd = (int)must(socket(server->ai_family, SOCK_STREAM, 0));

	if (connect(fd, server->ai_addr, server->ai_addrlen) == 0)
		return fd;
	close(fd);
	return -1;
}

/* Returns the length of the body, or -1. */
static long get(int fd, const char *path)
{
	static const char length_name[] = "\r\nContent-Length:";
	int size =
		snprintf(chunk, sizeof(chunk), "GET %s HTTP/1.1\r\nHost: %s\r\n\r\n", path, host);
	char *end = NULL;
	long have = 0, got;

	if (send(fd, chunk, (size_t)size, MSG_NOSIGNAL) != size)
		return -1;
	while (!end) {
		got = read(fd, chunk + have, 4096 - (size_t)have);
		if (got <= 0)
			return -1;
		have += got;
		chunk[have] = '\0';
		end = strstr(chunk, "\r\n\r\n");
	}

	const char *field = strstr(chunk, length_name);

	if (strncmp(chunk, "HTTP/1.1 200", 12) != 0 || !field)
		errx(1, "unexpected answer: %.200s", chunk);

	long length = strtol(field + strlen(length_name), NULL, 10);

	for (have -= end + 4 - chunk; have < length; have += got) {
		got = read(fd, chunk, sizeof(chunk));
		if (got <= 0)
			return -1;
	}
	return length;
}

static double download(long times)
{
	int fd = (int)must(dial());
	double began_us = now_us();
	long bytes = 0;

	for (long i = 0; i < times; i++)
		bytes += must(get(fd, "/large"));
	return (double)bytes / (now_us() - began_us);
}

static double upload(long mib)
{
	int fd = (int)must(dial());
	double began_us = now_us();
	long bytes = 0;

	while (bytes < mib << 20)
		bytes += must(write(fd, chunk, sizeof(chunk)));
	must(shutdown(fd, SHUT_WR));
	must(read(fd, chunk, 32));
	if (strtol(chunk, NULL, 10) != bytes)
		errx(1, "sent %ld bytes, but the sink counted '%s'", bytes, chunk);
	return (double)bytes / (now_us() - began_us);
}

static double new_connections(long count)
{
	for (long i = 0; i < count; i++) {
		double began_us = now_us();
		int fd = (int)must(dial());

		must(get(fd, "/small"));
		close(fd);
		samples_us[i] = now_us() - began_us;
	}
	return median_us(count);
}

static double round_trips(long count)
{
	int fd = (int)must(dial());

	for (long i = 0; i < count; i++) {
		double began_us = now_us();

		must(get(fd, "/small"));
		samples_us[i] = now_us() - began_us;
	}
	return median_us(count);
}

static double hold(long count)
{
	static int fds[MAX_AMOUNT];
	struct rlimit files;
	long failed = 0;

	must(getrlimit(RLIMIT_NOFILE, &files));
	files.rlim_cur = files.rlim_max;
	must(setrlimit(RLIMIT_NOFILE, &files));
	for (long i = 0; i < count; i++) {
		fds[i] = dial();
		if (get(fds[i], "/small") < 0)
			fds[i] = -1;
	}
	for (long i = 0; i < count; i++)
		failed += get(fds[i], "/small") < 0;
	return (double)failed;
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		double (*measure)(long amount);
	} modes[] = {
		{ "download", download },      { "upload", upload }, { "connect", new_connections },
		{ "round-trip", round_trips }, { "hold", hold },
	};
	const struct addrinfo hints = { .ai_family = AF_INET, .ai_socktype = SOCK_STREAM };
	long amount = argc == 5 ? strtol(argv[4], NULL, 10) : 0;

	if (amount < 1 || amount > MAX_AMOUNT)
		errx(2, "usage: client HOST PORT MODE AMOUNT");
	alarm(PATIENCE_S);
	host = argv[1];
	if (getaddrinfo(host, argv[2], &hints, &server) != 0)
		errx(1, "cannot resolve %s", host);
	for (size_t i = 0; i < sizeof(modes) / sizeof(*modes); i++) {
		if (strcmp(argv[3], modes[i].name) != 0)
			continue;
		dprintf(STDOUT_FILENO, "%f\n", modes[i].measure(amount));
		if (modes[i].measure == hold)
			getchar();
		return 0;
	}
	errx(2, "no mode %s", argv[3]);
}
