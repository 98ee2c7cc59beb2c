/*
 * The sandbox's network namespace and, when it has egress, the veth pair to a second one where the
 * gateway's listeners are. Neither touches the host's network.
 */
#pragma once

#include "base/process.h"

/* From the range set aside for benchmarks, and a random unique-local prefix. */
#define LINK_GATEWAY_V4 "198.18.0.1"
#define LINK_SANDBOX_V4 "198.18.0.2"
#define LINK_SANDBOX_V6 "fd5b:c07e:91a3::2"

/* Clients refuse to fetch from a private address. These count as public, but are not in use. */
#define LINK_PLACEHOLDERS_V4 "28.19.0.0"
#define LINK_PLACEHOLDERS_V6 "3000:5bc0:7e91::"

enum { LINK_PROXY_PORT = 1, LINK_DNS_PORT = 53 };

struct link {
	bool egress;
	int sysctls;      /* /proc/sys/net, which shows each thread its own namespace */
	int namespace;    /* the sandbox's */
	int inner, outer; /* a netlink socket in each namespace */
	int streams, dns; /* with egress: every TCP connection, and DNS over UDP */
	struct worker outer_work;
};

/* Moves this thread into a new network namespace. */
int link_unshare(struct sbx_error *err);

/* From the sandbox's, with the host's /proc in view. With egress, starts on the outer namespace. */
int link_begin(struct link *link, bool egress, struct sbx_error *err);

/* Sets up a new sandbox's loopback. */
int link_set_up(struct link *link, gid_t ping_group, struct sbx_error *err);

/* Waits until the two are connected, and closes all but the listeners. */
int link_finish(struct link *link, struct sbx_error *err);

/*
 * Sets up a socket for the gateway, and those accepted from it: no delay, keepalives, and a reset
 * on close, so that a dying gateway is never taken for a clean end of data.
 */
int link_tune_stream(int fd);

/* Listens on a port of this namespace's loopback, of one family. Port 0 picks one. Sets errno. */
int link_listen_on_loopback(int family, uint16_t *port);

/* How often a program in this namespace has tried to reach an address with no route to it. */
uint64_t link_count_unrouted(const char *counters /* a net/snmp in /proc */);
