/*
 * Reaches the other end of a connection. A name's answers are checked here, and only an address
 * that passed is dialled. Attempts overlap, as in RFC 8305: the first to connect wins.
 */
#include "netfilter/gateway/dial.h"

#include <poll.h>

#include "netfilter/gateway/plain.h"
#include "netfilter/gateway/tunnel.h"
#include "netfilter/link.h"

enum {
	NEXT_ATTEMPT_MS = 250,
	DIAL_MS = 30000,
	/* Behind a proxy, the host may have no name server that answers. */
	PROXIED_LOOKUP_MS = 2000,
	INIT_ANSWER_MS = 1000,
};

struct attempt {
	struct dial *dial;
	struct address address;
	struct event event;
	int fd;
};

struct dial {
	struct lookup lookup;
	struct connection *connection;
	dial_handler *done;
	const struct proxy *proxy; /* NULL to go directly */
	struct tunnel tunnel;
	struct name *awaited; /* while it is in that name's list */
	enum { FINDING_TARGET, FINDING_PROXY, CONNECTING, TUNNELLING } stage;
	uint16_t port;
	struct attempt attempts[MAX_ANSWERS];
	size_t count, started, open;
	int error;
	struct event clock;
};

static void close_attempt(struct attempt *attempt)
{
	if (attempt->fd < 0)
		return;
	event_del(&attempt->event);
	fd_close(&attempt->fd);
	attempt->dial->open--;
}

static void stop_waiting(struct dial *dial)
{
	if (dial->awaited)
		LIST_REMOVE(&dial->lookup, siblings);
	dial->awaited = NULL;
}

void dial_cancel(struct connection *connection)
{
	struct dial *dial = connection->dial;

	if (!dial)
		return;
	stop_waiting(dial);
	for (size_t i = 0; i < dial->started; i++)
		close_attempt(&dial->attempts[i]);
	event_del(&dial->clock);
	free(dial);
	connection->dial = NULL;
}

static void set_clock(struct dial *dial, int ms)
{
	struct timeval delay = { ms / 1000, (long)(ms % 1000) * 1000 };

	evtimer_add(&dial->clock, &delay);
}

static void give_up(struct dial *dial, const char *why)
{
	dial->done(dial->connection, -1, dial->proxy ? REFUSED_BY_PROXY : DIAL_NOT_REFUSED, why);
}

static void hand_over(struct attempt *attempt)
{
	struct connection *connection = attempt->dial->connection;

	event_del(&attempt->event);
	connection->reached = attempt->address;
	connection->proxied = attempt->dial->proxy;
	attempt->dial->done(connection, fd_take(&attempt->fd), DIAL_NOT_REFUSED, "");
}

static void reach_proxy(struct dial *dial);

/* Squid, for one, gives tunnels only to port 443. It takes plain requests instead. */
static void do_without_tunnel(struct attempt *attempt)
{
	struct dial *dial = attempt->dial;
	struct connection *connection = dial->connection;
	struct host host = connection_host(connection);
	auto_buffer login = { 0 };

	tunnel_add_login(dial->proxy, &login);
	if (login.failed ||
	    !(connection->plain = plain_new(host_format(&host).text, login.data ? login.data : "")))
		return give_up(dial, strerror(ENOMEM));
	close_attempt(attempt);
	dial->started = 0;
	reach_proxy(dial);
}

static void hear_proxy(UNUSED int fd, UNUSED short what, void *argument)
{
	struct attempt *attempt = argument;
	struct tunnel *tunnel = &attempt->dial->tunnel;
	int status = tunnel_hear(tunnel);

	if (status > 0)
		hand_over(attempt);
	else if (status < 0 && tunnel->connection->port == 80 &&
		 (tunnel->status == 403 || tunnel->status == 405 || tunnel->status == 501))
		do_without_tunnel(attempt);
	else if (status < 0)
		give_up(attempt->dial, text_of("%s", tunnel->problem).text);
}

static void win(struct attempt *attempt)
{
	struct dial *dial = attempt->dial;
	struct connection *connection = dial->connection;

	if (!dial->proxy) {
		if (connection->name && attempt != dial->attempts)
			name_prefer(connection->name, &attempt->address);
		hand_over(attempt);
		return;
	}
	if (connection->plain)
		return hand_over(attempt);
	for (size_t i = 0; i < dial->started; i++)
		if (&dial->attempts[i] != attempt)
			close_attempt(&dial->attempts[i]);
	dial->stage = TUNNELLING;
	set_clock(dial, DIAL_MS);
	event_del(&attempt->event);
	event_assign(&attempt->event, connection->gateway->base, attempt->fd,
		     EV_READ | EV_ET | EV_PERSIST, hear_proxy, attempt);
	dial->tunnel = (struct tunnel){ dial->proxy, connection, attempt->fd };
	if (!tunnel_ask(&dial->tunnel) || event_add(&attempt->event, NULL) < 0)
		give_up(dial, strerror(errno));
}

static bool hear_init(struct gateway *gateway, struct message *answer)
{
	gateway->socket_owed =
		poll(&(struct pollfd){ gateway->sockets, POLLIN, 0 }, 1, INIT_ANSWER_MS) <= 0;
	return !gateway->socket_owed && channel_receive(gateway->sockets, answer) > 0;
}

/*
 * A socket for a published port must be the sandbox's. Init is not trusted to answer. An answer
 * that comes late is dropped, or each later request would get the one before's, of another family.
 */
static int ask_init_for_socket(struct gateway *gateway, int family)
{
	auto_message late = { 0 }, answer = { 0 };

	if ((gateway->socket_owed && !hear_init(gateway, &late)) ||
	    channel_post(gateway->sockets, GATEWAY_OPEN_SOCKET, BODY(gateway_socket, family)) < 0 ||
	    !hear_init(gateway, &answer) || !answer.fd_count) {
		errno = EIO;
		return -1;
	}
	return fd_take(&answer.fds[0]);
}

static int open_socket(const struct connection *connection, int family)
{
	auto_fd fd = connection->origin.kind == LISTEN_PUBLISHED
			     ? ask_init_for_socket(connection->gateway, family)
			     : socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	return fd < 0 || link_tune_stream(fd) < 0 ? -1 : fd_take(&fd);
}

/* 0, EINPROGRESS, or why it failed. */
static int try_connect(const struct attempt *attempt)
{
	union socket_address peer;
	socklen_t size = address_to_socket(&attempt->address, attempt->dial->port, &peer);

	if (connect(attempt->fd, &peer.any, size) == 0)
		return 0;
	if (errno != EINPROGRESS)
		return errno;
	/* A peer on this machine has answered already: that saves a turn of the loop. */
	return getpeername(attempt->fd, &peer.any, &size) == 0 ? 0 : EINPROGRESS;
}

static void try_next(struct dial *dial);

/* A peer that accepts, sends and resets at once still counts as connected. */
static void attempt_ready(int fd, UNUSED short what, void *argument)
{
	struct attempt *attempt = argument;
	int error = recv(fd, &(char){ 0 }, 1, MSG_PEEK) >= 0 || errno == EAGAIN ? 0 : errno;

	if (!error) {
		win(attempt);
		return;
	}
	attempt->dial->error = error;
	close_attempt(attempt);
	try_next(attempt->dial);
}

static void try_next(struct dial *dial)
{
	while (dial->started < dial->count) {
		struct attempt *attempt = &dial->attempts[dial->started++];

		attempt->fd = open_socket(dial->connection,
					  address_is_v4(&attempt->address) ? AF_INET : AF_INET6);
		if (attempt->fd < 0) {
			dial->error = dial->error ? dial->error : errno;
			continue;
		}
		dial->open++;
		event_assign(&attempt->event, dial->connection->gateway->base, attempt->fd,
			     EV_WRITE, attempt_ready, attempt);

		int error = try_connect(attempt);

		if (!error)
			return win(attempt);
		if (error == EINPROGRESS && event_add(&attempt->event, NULL) == 0)
			return set_clock(dial,
					 dial->started < dial->count ? NEXT_ATTEMPT_MS : DIAL_MS);
		dial->error = dial->error ? dial->error : error;
		close_attempt(attempt);
	}
	if (dial->open)
		set_clock(dial, DIAL_MS);
	else
		give_up(dial, strerror(dial->error));
}

static void add_address(struct dial *dial, const struct address *address)
{
	dial->attempts[dial->count++] = (struct attempt){ dial, *address, .fd = -1 };
}

static void connect_to(struct dial *dial, uint16_t port)
{
	dial->stage = CONNECTING;
	dial->port = port;
	try_next(dial);
}

static void resume(struct lookup *lookup);

/* Goes on in resume, at once if the answers are at hand. */
static void await_name(struct dial *dial, struct name *name, int wait_ms)
{
	dial->awaited = name;
	LIST_INSERT_HEAD(&name->waiting, &dial->lookup, siblings);
	if (name_is_fresh(name)) {
		resume(&dial->lookup);
		return;
	}
	set_clock(dial, wait_ms);
	name_resolve(name);
}

/* The proxy is the operator's choice, so its own address is not checked. */
static void reach_proxy(struct dial *dial)
{
	const struct host *host = &dial->proxy->host;
	struct name *name =
		*host->name ? names_intern(&dial->connection->gateway->names, host->name) : NULL;

	dial->stage = FINDING_PROXY;
	dial->count = 0;
	if (name) {
		await_name(dial, name, DIAL_MS);
	} else if (*host->name) {
		dial->done(dial->connection, -1, REFUSED_NAMES, "");
	} else {
		add_address(dial, &host->address);
		connect_to(dial, dial->proxy->port);
	}
}

static void resume(struct lookup *lookup)
{
	struct dial *dial = CONTAINER_OF(lookup, struct dial, lookup);
	struct connection *connection = dial->connection;
	const struct name *name = dial->awaited;
	const struct address *barred = NULL;
	bool checking = dial->stage == FINDING_TARGET;

	stop_waiting(dial);
	for (const struct address *at = name->answers;
	     at && at < name->answers + name->answer_count; at++)
		if (!checking || connection_may_reach(connection, at))
			add_address(dial, at);
		else if (!barred || (address_is_v4(at) && !address_is_v4(barred)))
			barred = at;
	/* A proxy picks its own address, so there one bad answer is enough. */
	if (barred && (!dial->count || dial->proxy))
		dial->done(connection, -1, REFUSED_PRIVATE, address_format(barred).text);
	else if (checking && dial->proxy)
		reach_proxy(dial);
	else if (!dial->count)
		give_up(dial, name->failure);
	else
		connect_to(dial, checking ? connection->port : dial->proxy->port);
}

static void time_out(UNUSED int fd, UNUSED short what, void *argument)
{
	struct dial *dial = argument;

	stop_waiting(dial);
	if (dial->stage == FINDING_TARGET && dial->proxy)
		reach_proxy(dial);
	else if (dial->stage == CONNECTING && dial->started < dial->count)
		try_next(dial);
	else
		give_up(dial, strerror(ETIMEDOUT));
}

static const struct proxy *choose_proxy(const struct connection *connection)
{
	const struct gateway *gateway = connection->gateway;
	const struct proxy *proxy =
		connection->port == 80 ? &gateway->plain_proxy : &gateway->secure_proxy;

	if (!proxy->port)
		return NULL;

	struct host host = connection_host(connection);

	return proxy_is_bypassed(gateway->bypassed, &host, connection->port) ? NULL : proxy;
}

void dial_start(struct connection *connection, dial_handler *done)
{
	static const struct address loopbacks[] = { { { [10] = 0xff, 0xff, 127, 0, 0, 1 } },
						    { { [15] = 1 } } };
	struct dial *dial = connection->dial = malloc(sizeof(*dial));

	if (!dial)
		return done(connection, -1, DIAL_NOT_REFUSED, strerror(ENOMEM));
	*dial = (struct dial){ { .done = resume }, connection, done };
	evtimer_assign(&dial->clock, connection->gateway->base, time_out, dial);
	if (connection->origin.kind != LISTEN_EGRESS) {
		add_address(dial, &loopbacks[0]);
		add_address(dial, &loopbacks[1]);
		return connect_to(dial, connection->port);
	}
	dial->proxy = choose_proxy(connection);
	if (connection->name)
		return await_name(dial, connection->name,
				  dial->proxy ? PROXIED_LOOKUP_MS : DIAL_MS);
	if (dial->proxy)
		return reach_proxy(dial);
	add_address(dial, &connection->address);
	connect_to(dial, connection->port);
}
