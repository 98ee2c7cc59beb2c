/* Accepts connections, has them dialled, and passes their events on. */
#include "netfilter/gateway/admit.h"

#include "netfilter/gateway/answer.h"
#include "netfilter/gateway/dial.h"
#include "netfilter/gateway/pump.h"
#include "netfilter/link.h"

enum { DNS_IDLE_S = 10 };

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
	struct endpoint *side = argument;
	struct connection *connection = side->connection;

	if (connection->origin.kind == LISTEN_PUBLISHED)
		gateway_note_activity(connection->gateway);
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

static bool attach(struct connection *connection, struct endpoint *side, int fd)
{
	side->fd = fd;
	side->writable = true;
	event_assign(&side->event, connection->gateway->base, fd,
		     EV_READ | EV_WRITE | EV_ET | EV_PERSIST, side_ready, side);
	return event_add(&side->event, NULL) == 0;
}

static void finish_dial(struct connection *connection, int fd, enum refusal why, const char *detail)
{
	struct endpoint *sides = connection->sides;

	dial_cancel(connection);
	if (fd < 0 && why == DIAL_NOT_REFUSED)
		connection_fail(connection, detail);
	else if (fd < 0)
		connection_refuse(connection, why, detail);
	else if (!attach(connection, &sides[sides[INSIDE].fd < 0 ? INSIDE : OUTSIDE], fd))
		connection_fail(connection, strerror(errno));
	/* The rules may have changed during the dial. */
	else if (!connection_is_allowed(connection))
		connection_close(connection);
	else
		pump(connection);
}

void admit_decide(struct connection *connection, bool allowed)
{
	connection->is_held = false;
	if (!allowed)
		return connection_refuse(connection, REFUSED_UNLISTED, "");
	connection_count(connection);
	dial_start(connection, finish_dial);
}

/* Nobody is asked about a private address, which a rule must name. */
static bool can_ask(const struct connection *connection)
{
	const struct gateway *gateway = connection->gateway;

	return gateway->asks && !gateway->finishing_since_us && connection->port != ANY_PORT &&
	       (connection->name || connection_may_reach(connection, &connection->address));
}

/* The listener is transparent, so a connection's own address is the one that the client dialled. */
static void admit_egress(struct connection *connection)
{
	struct gateway *gateway = connection->gateway;
	union socket_address local = { 0 };

	getsockname(connection->sides[INSIDE].fd, &local.any, &(socklen_t){ sizeof(local) });
	connection->address = address_of_socket(&local.any, &connection->port);
	connection->name = names_at(&gateway->names, &connection->address);
	connection->inspecting = gateway->rules.egress != EGRESS_ALLOW;

	if (gateway->connection_count > gateway->max_connections) {
		connection_refuse(connection, REFUSED_CONNECTIONS,
				  text_of("%zu", gateway->max_connections).text);
	} else if (connection->port == LINK_DNS_PORT && !connection->name) {
		connection->serves_dns = true;
	} else if (connection_is_allowed(connection)) {
		admit_decide(connection, true);
	} else if (can_ask(connection)) {
		struct short_text rule = connection_rule(connection);

		connection->is_held = true;
		channel_post(HELPER_CHANNEL, GATEWAY_QUESTION, .data = buffer_of_text(rule.text));
	} else {
		admit_decide(connection, false);
	}
}

static void admit_forward(struct connection *connection)
{
	struct gateway *gateway = connection->gateway;
	bool published = connection->origin.kind == LISTEN_PUBLISHED;

	address_parse("127.0.0.1", strlen("127.0.0.1"), &connection->address);
	connection->port =
		published ? connection->origin.ports.port : connection->origin.ports.host_port;
	connection->traffic = gateway_count(
		gateway,
		text_of("%s:%u", published ? "sandbox" : "localhost", connection->port).text);
	if (gateway->connection_count > gateway->max_connections)
		connection_fail(connection, "too many connections are open");
	else
		dial_start(connection, finish_dial);
}

bool admit_next(struct listener *listener)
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

	struct endpoint unset = { connection, .fd = -1, .pipe = { -1, -1 } };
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
