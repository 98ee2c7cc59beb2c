/*
 * A connection's life, and every verdict on it. Each socket is set to linger for no time, so
 * closing it, or the gateway's death, resets it. Only a flow that has truly ended is ended cleanly.
 */
#include "netfilter/gateway/connection.h"

#include "netfilter/gateway/answer.h"
#include "netfilter/gateway/dial.h"
#include "netfilter/gateway/plain.h"

enum { HOLD_US = 20000 };

void side_release_pipe(struct endpoint *side)
{
	struct gateway *gateway = side->connection->gateway;

	if (side->pipe[0] < 0)
		return;
	if (side->piped) {
		close(side->pipe[0]);
		close(side->pipe[1]);
		gateway->made_pipes--;
	} else {
		memcpy(gateway->pipes[gateway->idle_pipes++], side->pipe, sizeof(side->pipe));
	}
	side->pipe[0] = side->pipe[1] = -1;
	side->piped = 0;
}

/* As the rule that would allow it, or with `exact` always with its port. */
static struct short_text describe(const struct host *host, uint16_t port, bool exact)
{
	return !exact && (port == 80 || port == 443)
		       ? host_format(host)
		       : text_of("%s:%u", host_format(host).text, port);
}

static bool allows(const struct gateway *gateway, const struct host *host, uint16_t port)
{
	if (*host->name)
		return rules_allow_name(&gateway->rules, host->name, port);
	return rules_allow_address(&gateway->rules, &host->address, port,
				   gateway_owns(gateway, &host->address));
}

struct short_text connection_rule(const struct connection *connection)
{
	struct host host = connection_host(connection);

	return describe(&host, connection->port, false);
}

bool connection_is_allowed(const struct connection *connection)
{
	const struct gateway *gateway = connection->gateway;
	struct host host = connection_host(connection);
	bool dialled =
		connection->name && connection->sides[OUTSIDE].fd >= 0 && !connection->proxied;

	if (connection->origin.kind != LISTEN_EGRESS || connection->serves_dns ||
	    connection->is_held)
		return true;
	return connection->port != ANY_PORT &&
	       ((connection->is_granted && gateway->rules.egress != EGRESS_DENY) ||
		allows(gateway, &host, connection->port)) &&
	       (!connection->claimed || allows(gateway, connection->claimed, connection->port)) &&
	       (!dialled || connection_may_reach(connection, &connection->reached));
}

void connection_close(struct connection *connection)
{
	struct gateway *gateway = connection->gateway;

	dial_cancel(connection);
	if (connection->serves_dns)
		answer_forget(connection);
	plain_free(connection->plain);
	for_each_row(side, connection->sides) {
		if (side->fd >= 0)
			event_del(&side->event);
		fd_close(&side->fd);
		side_release_pipe(side);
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
	print_into(connection->traffic->failure, "%s", why);
	connection_close(connection);
}

/* Keeps a host other than the connection's own, so that it is checked now and after each update. */
static bool note_claim(struct connection *connection, const struct host *claimed)
{
	struct host own = connection_host(connection);

	if (!strcmp(host_format(claimed).text, host_format(&own).text) ||
	    names_completes(&connection->gateway->names, claimed->name, own.name))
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

void connection_count(struct connection *connection)
{
	struct host host = connection_host(connection);

	connection->traffic =
		gateway_count(connection->gateway, describe(&host, connection->port, true).text);
}
