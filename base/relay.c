/*
 * The descriptors may be shared with other processes, so their flags are left alone: pipes are
 * spliced, and sockets used, with a flag on each call. SIGPIPE is the owner's to block.
 */
#include "base/relay.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/fd.h"

enum { PIPE_BYTES = 64 << 10, WIDE_BYTES = 1 << 20, MAX_ROUNDS = 16 };

struct relay relay_none(void)
{
	return (struct relay){ .from.fd = -1, .to.fd = -1, .done = true };
}

void relay_close(struct relay *relay)
{
	watch_close(&relay->from);
	watch_close(&relay->to);
	buffer_free(&relay->held);
	relay->done = true;
}

static void finish(struct relay *relay, bool drained)
{
	watch_set(&relay->from, 0);

	int kept = drained && relay->keeps_source ? fd_take(&relay->from.fd) : -1;

	relay_close(relay);
	relay->from.fd = kept;
}

/* A file cannot be waited for and never needs to be: wait for the other side, which is a pipe. */
static void await(struct relay *relay, bool to_write)
{
	for (int attempt = 0; attempt < 2; attempt++, to_write = !to_write) {
		watch_set(to_write ? &relay->from : &relay->to, 0);
		if (watch_set(to_write ? &relay->to : &relay->from,
			      to_write ? EPOLLOUT : EPOLLIN) == 0)
			return;
	}
	relay->error = errno;
	finish(relay, false);
}

static bool is_ready(int fd, short events)
{
	return poll(&(struct pollfd){ fd, events, 0 }, 1, 0) > 0;
}

/* Each step below returns how much it moved, 0 at the end, or -1 with errno. */
static ssize_t write_held(struct relay *relay)
{
	const char *data = relay->held.data + relay->written;
	size_t size = relay->held.size - relay->written;
	ssize_t sent = relay->to_socket
			       ? send(relay->to.fd, data, size, MSG_DONTWAIT | MSG_NOSIGNAL)
			       : write(relay->to.fd, data, size);

	if (sent > 0)
		relay->written += (size_t)sent;
	if (relay->written == relay->held.size)
		relay->written = relay->held.size = 0;
	return sent;
}

static ssize_t read_some(struct relay *relay, size_t max)
{
	bool keep = relay->capture && *relay->capture_room;
	struct buffer *into = keep ? relay->capture : &relay->held;
	size_t size = relay->widened ? WIDE_BYTES / 4 : PIPE_BYTES;

	size = MIN(max, size);
	size = keep && *relay->capture_room < size ? *relay->capture_room : size;

	char *room = buffer_reserve(into, size);
	ssize_t got = !room                ? -1
		      : relay->from_socket ? recv(relay->from.fd, room, size, MSG_DONTWAIT)
					   : read(relay->from.fd, room, size);

	if (!room)
		relay->error = errno = ENOMEM;
	if (got > 0 && relay->edit)
		relay->edit(relay, room, (size_t)got);
	if (got > 0 && (keep || relay->to.fd >= 0))
		buffer_grow(into, (size_t)got);
	else if (got > 0)
		relay->dropped += (uint64_t)got;
	if (got > 0 && keep)
		*relay->capture_room -= (size_t)got;
	return got;
}

/* Half the buffer of a Unix stream socket; 0 for anything else. */
static size_t socket_share(int fd)
{
	int family = 0, type = 0, bytes = 0;
	socklen_t size = sizeof(int);

	getsockopt(fd, SOL_SOCKET, SO_DOMAIN, &family, &size);
	getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &size);
	getsockopt(fd, SOL_SOCKET, SO_SNDBUF, &bytes, &size);
	return family == AF_UNIX && type == SOCK_STREAM ? (size_t)bytes / 2 : 0;
}

/*
 * Splicing into a socket takes no flag against blocking. But a Unix one is writable only while
 * three quarters of its buffer are free, so half can then be sent at once.
 */
static ssize_t splice_some(const struct relay *relay, size_t max)
{
	if (relay->to_socket && !is_ready(relay->to.fd, POLLOUT)) {
		errno = EAGAIN;
		return -1;
	}
	if (relay->to_socket && relay->socket_share < max)
		max = relay->socket_share;
	return splice(relay->from.fd, NULL, relay->to.fd, NULL, max, SPLICE_F_NONBLOCK);
}

static ssize_t take(struct relay *relay)
{
	size_t max = MIN(relay->left, WIDE_BYTES);
	ssize_t moved = 0;

	if (max && relay->splices) {
		moved = splice_some(relay, max);
		/* Some files cannot be spliced. A read and a write also show which side failed. */
		relay->splices = moved >= 0 || errno == EAGAIN || errno == EPIPE;
	}
	if (max && !relay->splices)
		moved = read_some(relay, max);
	if (moved > 0 && relay->left != SIZE_MAX)
		relay->left -= (size_t)moved;
	return moved;
}

/* Large pipes count against the user's quota, so only one that fills is enlarged. */
static void widen(struct relay *relay)
{
	relay->widened = true;
	if (fcntl(relay->from.fd, F_SETPIPE_SZ, WIDE_BYTES) < 0)
		fcntl(relay->to.fd, F_SETPIPE_SZ, WIDE_BYTES);
}

void relay_pump(struct relay *relay)
{
	for (int round = 0; !relay->done; round++) {
		bool writing = relay->held.size > 0, draining = relay->left != SIZE_MAX;

		if (round == MAX_ROUNDS && !draining)
			return await(relay, writing);

		ssize_t moved = writing ? write_held(relay) : take(relay);

		if (moved >= PIPE_BYTES && !relay->widened)
			widen(relay);
		if (moved > 0 || (moved < 0 && errno == EINTR))
			continue;
		if (moved < 0 && errno == EAGAIN) {
			writing = writing || (relay->splices && is_ready(relay->from.fd, POLLIN) &&
					      !(draining && !fd_unread_bytes(relay->from.fd)));
			return writing || !draining ? await(relay, writing) : finish(relay, true);
		}
		if (moved < 0 && writing && errno != EPIPE && errno != ECONNRESET)
			relay->error = errno;
		finish(relay, moved == 0 && relay->left == 0);
	}
}

static void source_ready(struct watch *watch)
{
	relay_pump(CONTAINER_OF(watch, struct relay, from));
}

static void sink_ready(struct watch *watch)
{
	relay_pump(CONTAINER_OF(watch, struct relay, to));
}

static mode_t type_of(int fd)
{
	struct stat status;

	return fd >= 0 && fstat(fd, &status) == 0 ? status.st_mode & S_IFMT : 0;
}

int relay_start(struct relay *relay, int loop, int from, int to)
{
	mode_t source = to < 0 ? 0 : type_of(from), sink = type_of(to);

	*relay = (struct relay){
		.from = watch_of(loop, from, source_ready),
		.to = watch_of(loop, to, sink_ready),
		.left = SIZE_MAX,
		.from_socket = S_ISSOCK(source),
		.to_socket = S_ISSOCK(sink),
		.socket_share = S_ISSOCK(source) || S_ISSOCK(sink)
					? socket_share(S_ISSOCK(sink) ? to : from)
					: 0,
	};
	/* Into a file, splice holds the pipe's lock while it copies, which stalls the writer. */
	relay->splices = (S_ISFIFO(sink) && (S_ISFIFO(source) || S_ISREG(source))) ||
			 (relay->socket_share && (S_ISFIFO(source) || S_ISFIFO(sink)));
	await(relay, false);
	errno = relay->error;
	return relay->error ? -1 : 0;
}

int relay_start_capture(struct relay *relay, int loop, int from, struct buffer *capture,
			size_t *room)
{
	int status = relay_start(relay, loop, from, -1);

	relay->capture = capture;
	relay->capture_room = room;
	return status;
}

void relay_drain(struct relay *relay, size_t max)
{
	relay->left = max;
	relay_pump(relay);
}

void relay_drain_pipe(struct relay *relay, bool keep_source)
{
	relay->keeps_source = keep_source;
	/* One more byte than it holds, to learn whether anyone still has it open. */
	if (!relay->done)
		relay_drain(relay, fd_unread_bytes(relay->from.fd) + 1);
}
