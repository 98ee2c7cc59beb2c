/*
 * The gateway: the one process that can reach the host's network for a sandbox. It answers DNS with
 * placeholder addresses, checks each connection against the rules, and relays those that pass. One
 * thread and one event loop; nothing in it waits for a peer.
 */
#pragma once

#include <event2/event.h>
#include <event2/event_struct.h>
#include <sys/queue.h>

#include "base/channel.h"
#include "netfilter/gateway/inspect.h"
#include "netfilter/gateway/protocol.h"
#include "netfilter/proxy.h"

enum {
	MAX_ANSWERS = 8,
	MAX_PIPES = 16
};

/* A name that has been asked for. It keeps its placeholder for as long as the sandbox lives. */
struct name {
	const char *text;
	struct gateway *gateway;
	struct address *answers; /* unchecked: the rules may change while they are cached */
	size_t answer_count;
	const char *failure; /* why there are none */
	uint64_t expires_us;
	uint32_t index;
	bool resolving;
	LIST_HEAD(, dial) waiting;
};

struct names {
	void *by_text;
	struct buffer by_index;
	struct address first_v4, first_v6;
	struct ares_channeldata *resolver;
	struct timespec configured; /* when resolv.conf had last changed */
	size_t resolving;
	LIST_HEAD(, resolver_socket) sockets;
	struct event clock;
};

struct listener {
	LIST_ENTRY(listener) siblings;
	struct gateway *gateway;
	struct gateway_listener what;
	struct event event;
};

/* One socket of a connection, and the flow of bytes that comes from it. */
struct side {
	struct connection *connection;
	struct event event;
	int fd;
	bool readable, writable; /* as far as we know: events come only on a change */
	bool ended, broken;      /* its flow is all passed on; its peer reset it */
	bool bulky;              /* its last read was large, so the next is spliced */
	int pipe[2];             /* borrowed only while it holds bytes */
	size_t piped;
};

enum {
	INSIDE,
	OUTSIDE
};

struct connection {
	LIST_ENTRY(connection) siblings;
	struct gateway *gateway;
	struct gateway_listener origin;
	struct side sides[2];
	struct name *name;      /* if it came to a placeholder */
	struct address address; /* that it came to */
	uint16_t port;
	struct address reached; /* that was checked and dialled, unless a proxy did that */
	bool proxied, serves_dns, inspecting;
	struct host *claimed; /* in its first bytes, if that is not its own name */
	struct buffer first;  /* its first bytes, until they are judged and sent */
	size_t first_harmless, first_cleared, first_sent; /* how many of those */
	int reset_waits;
	struct event clock;
	struct dial *dial;
	struct traffic *traffic;
};

struct gateway {
	struct event_base *base;
	struct event control, addresses_changed, finish_clock;
	struct rules rules;
	struct proxy secure_proxy, plain_proxy;
	const char *bypassed;
	int sockets;      /* the channel to init */
	bool socket_owed; /* init has not answered the last request */
	int spare;        /* given up to refuse a connection when descriptors run out */
	struct names names;
	struct buffer own_addresses;
	bool own_known;
	LIST_HEAD(, listener) listeners;
	LIST_HEAD(, connection) connections;
	size_t connection_count, max_connections, first_bytes;
	int pipes[MAX_PIPES][2];
	size_t idle_pipes, made_pipes;
	void *traffic_by_target;
	struct traffic traffic[GATEWAY_MAX_DESTINATIONS + 1];
	size_t traffic_count;
	uint64_t finishing_since_us; /* once the sandbox is ending */
	bool command_failed, tells_connections;
	unsigned char scratch[INSPECT_MAX_BYTES];
};

/* control.c. Serves until the supervisor is gone. The process must be confined by then. */
int gateway_run(const struct message *start, size_t max_fds, struct sbx_error *err);
void gateway_refuse(enum refusal why, const char *target, const char *detail);
struct traffic *gateway_count(struct gateway *gateway, const char *target);
bool gateway_owns(const struct gateway *gateway, const struct address *address);

/* names.c */
int names_open(struct gateway *gateway, struct sbx_error *err);
struct name *names_intern(struct gateway *gateway, const char *text); /* NULL past the limit */
struct name *names_at(const struct gateway *gateway, const struct address *placeholder);
struct address name_placeholder(const struct name *name, bool v4);
bool name_is_fresh(const struct name *name);
void name_prefer(struct name *name, const struct address *answer);
void name_resolve(struct name *name); /* then calls dial_resume for all that wait */

/* answer.c */
void answer_datagram(struct gateway *gateway, int socket);
bool answer_stream(struct connection *connection); /* false when it is to be closed */

/* connection.c */
bool connection_accept(struct listener *listener); /* false when none was waiting */
void connection_established(struct connection *connection, int fd);
void connection_fail(struct connection *connection, const char *why);
void connection_refuse(struct connection *connection, enum refusal why, const char *detail);
void connection_close(struct connection *connection);
bool connection_is_allowed(const struct connection *connection);
struct host connection_host(const struct connection *connection);
bool connection_judge(struct connection *connection); /* its first bytes; false if it closed */

/* dial.c: each ends in connection_established, connection_fail or connection_refuse. */
void dial_start(struct connection *connection);
void dial_resume(struct dial *dial);
void dial_cancel(struct connection *connection);

/* tunnel.c */
bool tunnel_ask(const struct proxy *proxy, const struct connection *connection, int fd);
int tunnel_hear(int fd, char *problem, size_t room); /* 1 once it is open, 0 for not yet, or -1 */

/* pump.c */
void pump(struct connection *connection);
void pump_release(struct gateway *gateway, struct side *side);
void pump_end_cleanly(const struct side *side); /* closing it will no longer reset it */
bool pump_is_uploading(const struct connection *connection);
