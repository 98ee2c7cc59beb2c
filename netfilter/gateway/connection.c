/*
 * A connection's life, and every verdict on it. Each socket is set to linger for no time, so
 * closing it, or the gateway's death, resets it. Only a flow that has truly ended is ended cleanly.
 */
#include "netfilter/gateway/gateway.h"

#include "netfilter/link.h"

enum {
	DNS_IDLE_S = 10,
	HOLD_US = 20000
};

struct destination {
	char text[DESTINATION_ROOM];
};

/* As the rule that would allow it, or with `exact` always with its port. */
static struct destination describe(const struct host *host, uint16_t port, bool exact)
{
	struct destination out;

	if (!exact && (port == 80 || port == 443))
		snprintf(out.text, sizeof(out.text), "%s", host_format(host).text);
	else
		snprintf(out.text, sizeof(out.text), "%s:%u", host_format(host).text, port);
	return out;
}

struct host connection_host(const struct connection *connection)
{
	struct host host = { 0 };

	if (connection->name)
		snprintf(host.name, sizeof(host.name), "%s", connection->name->text);
	else
		host.address = connection->address;
	return host;
}

static bool allows(const struct gateway *gateway, const struct host *host, uint16_t port)
{
	if (*host->name)
		return rules_allow_name(&gateway->rules, host->name, port);
	return rules_allow_address(&gateway->rules, &host->address, port,
				   gateway_owns(gateway, &host->address));
}

bool connection_is_allowed(const struct connection *connection)
{
	const struct gateway *gateway = connection->gateway;
	struct host host = connection_host(connection);
	bool dialled =
		connection->name && connection->sides[OUTSIDE].fd >= 0 && !connection->proxied;

	if (connection->origin.kind != LISTEN_EGRESS || connection->serves_dns)
		return true;
	return connection->port != ANY_PORT && allows(gateway, &host, connection->port) &&
	       (!connection->claimed || allows(gateway, connection->claimed, connection->port)) &&
	       (!dialled || rules_allow_answer(&gateway->rules, &connection->reached,
					       gateway_owns(gateway, &connection->reached)));
}

void connection_close(struct connection *connection)
{
	struct gateway *gateway = connection->gateway;

	dial_cancel(connection);
	for (struct side *side = connection->sides; side < connection->sides + 2; side++) {
		if (side->fd >= 0)
			event_del(&side->event);
		fd_close(&side->fd);
		pump_release(gateway, side);
	}
	event_del(&connection->clock);
	gateway->first_bytes -= connection->first.size;
	buffer_free(&connection->first);
	free(connection->claimed);
	LIST_REMOVE(connection, siblings);
	gateway->connection_count--;
	free(connection);
}

/* Reported first, so that the supervisor knows of it before the command can. */
void connection_refuse(struct connection *connection, enum refusal why, const char *detail)
{
	struct host host = why == REFUSED_UNLISTED && connection->claimed
				   ? *connection->claimed
				   : connection_host(connection);

	gateway_refuse(why, describe(&host, connection->port, false).text, detail);
	connection_close(connection);
}

void connection_fail(struct connection *connection, const char *why)
{
	connection->traffic->failures++;
	snprintf(connection->traffic->failure, sizeof(connection->traffic->failure), "%s", why);
	connection_close(connection);
}

/* Keeps a host other than the connection's own, so that it is checked now and after each update. */
static bool note_claim(struct connection *connection, const struct host *claimed)
{
	struct host own = connection_host(connection);

	if (!strcmp(host_format(claimed).text, host_format(&own).text))
		return true;
	connection->claimed = malloc(sizeof(*claimed));
	if (connection->claimed)
		*connection->claimed = *claimed;
	return connection->claimed && connection_is_allowed(connection);
}

bool connection_judge(struct connection *connection)
{
	struct host claimed;
	enum finding finding =
		inspect((unsigned char *)connection->first.data, connection->first.size, &claimed);

	if (finding == FOUND_MALFORMED ||
	    (finding == FOUND_HOST && !note_claim(connection, &claimed))) {
		connection_refuse(connection,
				  finding == FOUND_HOST ? REFUSED_UNLISTED : REFUSED_MALFORMED, "");
		return false;
	}
	if (finding == FOUND_NOTHING || finding == FOUND_HOST) {
		connection->inspecting = false;
		connection->first_cleared = connection->first.size;
	}
	/*
	 * A client that says "ping" and waits must be heard. No server acts on part of a request
	 * line, so after a moment it may have that much; the inspection goes on.
	 */
	connection->first_harmless = finding == FOUND_UNSURE ? connection->first.size : 0;
	if (finding == FOUND_UNSURE && !evtimer_pending(&connection->clock, NULL))
		evtimer_add(&connection->clock, &(struct timeval){ .tv_usec = HOLD_US });
	return true;
}

static void tick(UNUSED int fd, UNUSED short what, void *argument)
{
	struct connection *connection = argument;

	if (connection->serves_dns) {
		connection_close(connection);
		return;
	}
	if (connection->first_harmless > connection->first_cleared)
		connection->first_cleared = connection->first_harmless;
	pump(connection);
}

static bool has_failed(int fd)
{
	int error = 0;

	getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){ sizeof(error) });
	return error != 0;
}

static void side_ready(UNUSED int fd, short what, void *argument)
{
	struct side *side = argument;
	struct connection *connection = side->connection;

	side->readable |= (what & EV_READ) != 0;
	side->writable |= (what & EV_WRITE) != 0;
	/* Nothing reads a side whose flow has ended, so a later reset would go unnoticed. */
	if (side->ended && !connection->sides[side == connection->sides].ended)
		side->broken |= has_failed(side->fd);
	if (!connection->serves_dns) {
		pump(connection);
	} else if (answer_stream(connection)) {
		evtimer_add(&connection->clock, &(struct timeval){ .tv_sec = DNS_IDLE_S });
	} else {
		pump_end_cleanly(side);
		connection_close(connection);
	}
}

static bool attach(struct connection *connection, struct side *side, int fd)
{
	side->fd = fd;
	side->writable = true;
	event_assign(&side->event, connection->gateway->base, fd,
		     EV_READ | EV_WRITE | EV_ET | EV_PERSIST, side_ready, side);
	return event_add(&side->event, NULL) == 0;
}

void connection_established(struct connection *connection, int fd)
{
	struct side *sides = connection->sides;

	dial_cancel(connection);
	if (!attach(connection, &sides[sides[INSIDE].fd < 0 ? INSIDE : OUTSIDE], fd))
		connection_fail(connection, strerror(errno));
	/* The rules may have changed during the dial. */
	else if (!connection_is_allowed(connection))
		connection_close(connection);
	else
		pump(connection);
}

/* The listener is transparent, so a connection's own address is the one that the client dialled. */
static void admit_egress(struct connection *connection)
{
	struct gateway *gateway = connection->gateway;
	union socket_address local = { 0 };

	getsockname(connection->sides[INSIDE].fd, &local.any, &(socklen_t){ sizeof(local) });
	connection->address = address_of_socket(&local.any, &connection->port);
	connection->name = names_at(gateway, &connection->address);
	connection->inspecting = gateway->rules.egress != EGRESS_ALLOW;

	struct host host = connection_host(connection);
	char max[24];

	if (gateway->connection_count > gateway->max_connections) {
		snprintf(max, sizeof(max), "%zu", gateway->max_connections);
		connection_refuse(connection, REFUSED_CONNECTIONS, max);
	} else if (connection->port == LINK_DNS_PORT && !connection->name) {
		connection->serves_dns = true;
	} else if (!connection_is_allowed(connection)) {
		connection_refuse(connection, REFUSED_UNLISTED, "");
	} else {
		connection->traffic =
			gateway_count(gateway, describe(&host, connection->port, true).text);
		dial_start(connection);
	}
}

static void admit_forward(struct connection *connection)
{
	struct gateway *gateway = connection->gateway;
	bool published = connection->origin.kind == LISTEN_PUBLISHED;
	char target[32];

	address_parse("127.0.0.1", strlen("127.0.0.1"), &connection->address);
	connection->port =
		published ? connection->origin.ports.port : connection->origin.ports.host_port;
	snprintf(target, sizeof(target), "%s:%u", published ? "sandbox" : "localhost",
		 connection->port);
	connection->traffic = gateway_count(gateway, target);
	if (gateway->connection_count > gateway->max_connections)
		connection_fail(connection, "too many connections are open");
	else
		dial_start(connection);
}

bool connection_accept(struct listener *listener)
{
	struct gateway *gateway = listener->gateway;
	int listening = event_get_fd(&listener->event);
	auto_fd fd = accept4(listening, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

	if (fd < 0 && errno == EMFILE) {
		fd_close(&gateway->spare);
		fd = accept(listening, NULL, NULL);
		fd_close(&fd);
		gateway->spare = dup(STDIN_FILENO);
	}
	struct connection *connection = fd < 0 ? NULL : malloc(sizeof(*connection));

	if (!connection)
		return false;

	struct side unset = { connection, .fd = -1, .pipe = { -1, -1 } };
	bool published = listener->what.kind == LISTEN_PUBLISHED;

	*connection = (struct connection){ .gateway = gateway,
					   .origin = listener->what,
					   .sides = { unset, unset } };
	evtimer_assign(&connection->clock, gateway->base, tick, connection);
	LIST_INSERT_HEAD(&gateway->connections, connection, siblings);
	gateway->connection_count++;
	connection->sides[published ? OUTSIDE : INSIDE].readable = true;
	if (!attach(connection, &connection->sides[published ? OUTSIDE : INSIDE], fd_take(&fd)))
		connection_close(connection);
	else if (listener->what.kind == LISTEN_EGRESS)
		admit_egress(connection);
	else
		admit_forward(connection);
	return true;
}
