/*
 * Moves a connection's bytes. The gateway keeps none of them: a small read is only looked at, and
 * is taken from its socket once it has been sent; a large one is spliced through one of a few
 * pipes, which a flow borrows while it has bytes in it. So a slow peer costs the gateway nothing.
 */
#include "netfilter/gateway/pump.h"

#include <fcntl.h>
#include <linux/sockios.h>
#include <sys/ioctl.h>

#include "netfilter/gateway/plain.h"

enum {
	BULK_BYTES = 16 << 10,
	PIPE_BYTES = 1 << 20,
	MAX_ROUNDS = 16,            /* before other connections get their turn */
	MAX_FIRST_BYTES = 16 << 20, /* held for inspection, over all connections */
	RESET_WAIT_US = 10000,
	MAX_RESET_WAITS = 500,
};

enum step { STEP_MOVED, STEP_BLOCKED, STEP_CLOSED };

static bool borrow_pipe(struct gateway *gateway, struct endpoint *side)
{
	if (gateway->idle_pipes) {
		memcpy(side->pipe, gateway->pipes[--gateway->idle_pipes], sizeof(side->pipe));
		return true;
	}
	if (gateway->made_pipes == MAX_PIPES || pipe2(side->pipe, O_CLOEXEC | O_NONBLOCK) < 0)
		return false;
	fcntl(side->pipe[0], F_SETPIPE_SZ, PIPE_BYTES);
	gateway->made_pipes++;
	return true;
}

void pump_end_cleanly(const struct endpoint *side)
{
	setsockopt(side->fd, SOL_SOCKET, SO_LINGER, &(struct linger){ 0 }, sizeof(struct linger));
}

/* Counts what was written. A side that fails stays open, since it may have data left to read. */
static size_t note_write(struct endpoint *to, ssize_t sent)
{
	struct connection *connection = to->connection;

	if (sent > 0 && to == &connection->sides[OUTSIDE])
		connection->traffic->sent_bytes += (size_t)sent;
	else if (sent > 0)
		connection->traffic->received_bytes += (size_t)sent;
	else if (errno == EAGAIN)
		to->writable = false;
	else
		to->broken = to->readable = true;
	return sent > 0 ? (size_t)sent : 0;
}

/* Acts on a read that gave nothing. */
static enum step note_end(struct endpoint *from, struct endpoint *to, ssize_t got)
{
	if (got < 0 && errno == EAGAIN) {
		from->readable = false;
		return STEP_BLOCKED;
	}
	from->ended = true;
	from->broken |= got < 0;
	if (!from->broken) {
		pump_end_cleanly(to);
		if (!to->ended)
			shutdown(to->fd, SHUT_WR);
	}
	return STEP_BLOCKED;
}

static enum step move_small(struct gateway *gateway, struct endpoint *from, struct endpoint *to)
{
	ssize_t got = recv(from->fd, gateway->scratch, BULK_BYTES, MSG_PEEK);

	if (got <= 0)
		return note_end(from, to, got);

	size_t sent = note_write(to, send(to->fd, gateway->scratch, (size_t)got, MSG_NOSIGNAL));

	if (sent)
		recv(from->fd, NULL, sent, MSG_TRUNC);
	from->bulky = got == BULK_BYTES;
	return STEP_MOVED;
}

static enum step move_bulk(struct endpoint *from, struct endpoint *to)
{
	if (!from->piped) {
		ssize_t got =
			splice(from->fd, NULL, from->pipe[1], NULL, PIPE_BYTES, SPLICE_F_NONBLOCK);

		/* splice also returns 0 at urgent data, so let a plain read decide. */
		if (got <= 0) {
			int error = errno;

			side_release_pipe(from);
			from->bulky = false;
			errno = error;
			return got < 0 && error != EAGAIN ? note_end(from, to, got) : STEP_MOVED;
		}
		from->piped = (size_t)got;
	}
	from->piped -= note_write(
		to, splice(from->pipe[0], NULL, to->fd, NULL, from->piped, SPLICE_F_NONBLOCK));
	if (!from->piped)
		side_release_pipe(from);
	return STEP_MOVED;
}

/* The client's first bytes are consumed and buffered, since judging them may take many reads. */
static enum step read_first(struct connection *connection, struct endpoint *from,
			    struct endpoint *to)
{
	struct gateway *gateway = connection->gateway;
	struct buffer *first = &connection->first;
	ssize_t got = recv(from->fd, gateway->scratch, INSPECT_MAX_BYTES - first->size, 0);

	/* No more will come. Part of a line names no host; part of a hello or a head might. */
	if (got == 0 && first->size && !from->broken) {
		if (!connection->first_harmless) {
			connection_refuse(connection, REFUSED_MALFORMED, "");
			return STEP_CLOSED;
		}
		connection->inspecting = false;
		connection->first_cleared = first->size;
		return STEP_MOVED;
	}
	if (got <= 0)
		return note_end(from, to, got);
	gateway->first_bytes -= first->size;
	buffer_add(first, gateway->scratch, (size_t)got);
	gateway->first_bytes += first->size;
	if (first->failed) {
		connection_fail(connection, strerror(ENOMEM));
		return STEP_CLOSED;
	}
	if (!connection_judge(connection))
		return STEP_CLOSED;
	if (connection->inspecting && gateway->first_bytes > MAX_FIRST_BYTES) {
		connection_fail(connection, "too many unfinished requests are held");
		return STEP_CLOSED;
	}
	return STEP_MOVED;
}

static enum step move_first(struct connection *connection, struct endpoint *from,
			    struct endpoint *to)
{
	struct buffer *first = &connection->first;
	size_t ready = connection->first_cleared - connection->first_sent;

	if (ready) {
		connection->first_sent +=
			note_write(to, send(to->fd, first->data + connection->first_sent, ready,
					    MSG_NOSIGNAL));
		return STEP_MOVED;
	}
	if (connection->inspecting)
		return from->readable ? read_first(connection, from, to) : STEP_BLOCKED;
	connection->gateway->first_bytes -= first->size;
	buffer_free(first);
	return STEP_MOVED;
}

static enum step move_plain(struct connection *connection, struct endpoint *from,
			    struct endpoint *to)
{
	struct plain *plain = connection->plain;
	char *bytes = (char *)connection->gateway->scratch;

	if (plain->sent < plain->out.size) {
		plain->sent += note_write(to, send(to->fd, plain->out.data + plain->sent,
						   plain->out.size - plain->sent, MSG_NOSIGNAL));
		return STEP_MOVED;
	}
	buffer_free(&plain->out);
	plain->sent = 0;
	if (!from->readable)
		return STEP_BLOCKED;

	ssize_t got = recv(from->fd, bytes, BULK_BYTES, 0);

	if (got <= 0)
		return note_end(from, to, got);
	if (plain_feed(plain, bytes, (size_t)got))
		return STEP_MOVED;
	connection_refuse(connection, REFUSED_BY_PROXY,
			  "it takes only well-formed HTTP on port 80");
	return STEP_CLOSED;
}

static enum step move(struct connection *connection, struct endpoint *from, struct endpoint *to)
{
	struct gateway *gateway = connection->gateway;

	if (from->ended || to->broken || !to->writable)
		return STEP_BLOCKED;
	if (from == &connection->sides[INSIDE] && connection->plain)
		return move_plain(connection, from, to);
	if (from == &connection->sides[INSIDE] &&
	    (connection->inspecting || connection->first.data))
		return move_first(connection, from, to);
	if (!from->piped && !from->readable)
		return STEP_BLOCKED;
	if (from->piped || (from->bulky && borrow_pipe(gateway, from)))
		return move_bulk(from, to);
	return move_small(gateway, from, to);
}

static bool has_queued(int fd, unsigned long which)
{
	int bytes = 0;

	return ioctl(fd, which, &bytes) == 0 && bytes > 0;
}

/* A reset discards unsent data, so that gets a little time to leave first. */
static void pass_reset(struct connection *connection, const struct endpoint *to)
{
	if (!to->broken && has_queued(to->fd, SIOCOUTQNSD) &&
	    connection->reset_waits++ < MAX_RESET_WAITS)
		evtimer_add(&connection->clock, &(struct timeval){ .tv_usec = RESET_WAIT_US });
	else
		connection_close(connection);
}

void pump(struct connection *connection)
{
	struct endpoint *inside = &connection->sides[INSIDE],
			*outside = &connection->sides[OUTSIDE];
	enum step out = STEP_MOVED, in = STEP_MOVED;

	if (inside->fd < 0 || outside->fd < 0)
		return;
	for (int round = 0; out == STEP_MOVED || in == STEP_MOVED; round++) {
		if (round == MAX_ROUNDS) {
			evtimer_add(&connection->clock, &(struct timeval){ 0 });
			return;
		}
		if ((out = move(connection, inside, outside)) == STEP_CLOSED)
			return;
		in = move(connection, outside, inside);
	}
	if (inside->broken && (inside->ended || outside->broken))
		pass_reset(connection, outside);
	else if (outside->broken && outside->ended)
		pass_reset(connection, inside);
	else if (inside->ended && outside->ended)
		connection_close(connection);
}

bool pump_is_uploading(const struct connection *connection)
{
	const struct endpoint *inside = &connection->sides[INSIDE],
			      *outside = &connection->sides[OUTSIDE];

	if (connection->serves_dns || inside->fd < 0)
		return false;
	if (outside->fd < 0)
		return has_queued(inside->fd, SIOCINQ);
	return !outside->broken && (!inside->ended || has_queued(outside->fd, SIOCOUTQNSD));
}
