/* One connection, and every verdict on it. */
#pragma once

#include "netfilter/gateway/gateway.h"

/* One socket of a connection, and the flow of bytes that comes from it. */
struct endpoint {
	struct connection *connection;
	struct event event;
	int fd;
	bool readable, writable; /* as far as we know: events come only on a change */
	bool ended, broken;      /* its flow is all passed on; its peer reset it */
	bool bulky;              /* its last read was large, so the next is spliced */
	int pipe[2];             /* borrowed only while it holds bytes */
	size_t piped;
};

enum { INSIDE, OUTSIDE };

struct connection {
	LIST_ENTRY(connection) siblings;
	struct gateway *gateway;
	struct gateway_listener origin;
	struct endpoint sides[2];
	struct name *name;      /* if it came to a placeholder */
	struct address address; /* that it came to */
	uint16_t port;
	struct address reached; /* that was checked and dialled, unless a proxy did that */
	bool proxied, serves_dns, inspecting;
	bool is_held, is_granted; /* it waits for the user's answer; and that was yes */
	struct plain *plain;      /* if its requests go to a proxy that gives no tunnel */
	struct host *claimed;     /* in its first bytes, if that is not its own name */
	struct buffer first;      /* its first bytes, until they are judged and sent */
	size_t first_harmless, first_cleared, first_sent; /* how many of those */
	int reset_waits;
	struct event clock;
	struct dial *dial;
	struct traffic *traffic;
};

void connection_fail(struct connection *connection, const char *why);
void connection_refuse(struct connection *connection, enum refusal why, const char *detail);
void connection_close(struct connection *connection);
void connection_count(struct connection *connection);
bool connection_is_allowed(const struct connection *connection);
struct short_text connection_rule(const struct connection *connection); /* that would allow it */
bool connection_judge(struct connection *connection); /* its first bytes; false if it closed */
void side_release_pipe(struct endpoint *side);

/* Its name, or without one the address that it came to. */
static inline struct host connection_host(const struct connection *connection)
{
	struct host host = { 0 };

	if (connection->name)
		print_into(host.name, "%s", connection->name->text);
	else
		host.address = connection->address;
	return host;
}

/* A company's registry is often on its own network. No registry is where cloud metadata is. */
static inline bool connection_may_reach(const struct connection *connection,
					const struct address *answer)
{
	const struct gateway *gateway = connection->gateway;

	if (rules_allow_answer(&gateway->rules, answer, gateway_owns(gateway, answer)))
		return true;

	struct host host = connection_host(connection);

	return !address_is_link_local(answer) &&
	       strings_hold(&gateway->private_hosts,
			    text_of("%s:%u", host_format(&host).text, connection->port).text);
}
