/*
 * The gateway: the one process that can reach the host's network for a sandbox. It answers DNS with
 * placeholder addresses, checks each connection against the rules, and relays those that pass. One
 * thread and one event loop; nothing in it waits for a peer.
 */
#pragma once

#include "base/channel.h"
#include "netfilter/gateway/inspect.h"
#include "netfilter/gateway/names.h"
#include "netfilter/gateway/protocol.h"
#include "netfilter/proxy.h"

enum { MAX_PIPES = 16 };

struct gateway {
	struct event_base *base;
	struct event control, addresses_changed, finish_clock;
	struct rules rules;
	struct buffer private_hosts; /* each HOST:PORT that the caller's own settings name */
	bool asks;
	LIST_HEAD(, inquiry) inquiries; /* the DNS queries that wait */
	size_t inquiry_count;
	uint64_t active_us; /* when GATEWAY_ACTIVE was last sent */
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

/* Serves until the supervisor is gone. The process must be confined by then. */
int gateway_run(const struct message *start, size_t max_fds, struct sbx_error *err);

/* Tells the supervisor of a refusal; counts a connection; and reports the counts. */
void gateway_refuse(enum refusal why, const char *target, const char *detail);
struct traffic *gateway_count(struct gateway *gateway, const char *target);
void gateway_report_traffic(struct gateway *gateway);

void gateway_note_activity(struct gateway *gateway); /* on a published port */

/* Keeps track of the host's own addresses. */
int gateway_watch_addresses(struct gateway *gateway, struct sbx_error *err);
bool gateway_owns(const struct gateway *gateway, const struct address *address);
