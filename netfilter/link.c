/*
 * Makes the network namespaces. Runs in init, before any command exists. The outer one is made by a
 * thread that ends afterwards: it then lives on through descriptors alone, and takes the veth pair
 * with it when the last is closed.
 */
#include "netfilter/link.h"

#include <linux/netlink.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <sys/ioctl.h>

#include "base/fd.h"
#include "netfilter/address.h"
#include "netfilter/requests.h"

#define NEEDS_MODULES \
	"egress needs kernel modules: as root, run `modprobe -a veth nft_tproxy nft_reject_inet`"

static int send_request(int netlink, const struct request *request, int namespace)
{
	const int mark = NETLINK_NAMESPACE_MARK;
	unsigned char bytes[NETLINK_MAX_BYTES];
	struct {
		struct nlmsghdr header;
		struct nlmsgerr body;
	} answer;

	memcpy(bytes, request->bytes, request->size);

	void *marked = memmem(bytes, request->size, &mark, sizeof(mark));

	if (marked)
		memcpy(marked, &namespace, sizeof(namespace));
	/* The kernel has done the work, and queued its answer, by the time that send returns. */
	if (send(netlink, bytes, request->size, 0) < 0 ||
	    recv(netlink, &answer, sizeof(answer), MSG_DONTWAIT) < 0)
		return -1;
	errno = answer.header.nlmsg_type == NLMSG_ERROR ? -answer.body.error : EPROTO;
	return errno ? -1 : 0;
}

int link_unshare(struct sbx_error *err)
{
	return unshare(CLONE_NEWNET) < 0 ? fail_errno(err, "make a network namespace") : 0;
}

static int open_routes(struct sbx_error *err)
{
	int routes = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);

	return routes < 0 ? fail_errno(err, "open a netlink socket") : routes;
}

int link_set_up(struct link *link, gid_t ping_group, struct sbx_error *err)
{
	auto_fd routes = open_routes(err);

	if (routes < 0 || send_request(routes, &request_inner_loopback, -1) < 0 ||
	    file_write(link->sysctls, "ipv4/ip_unprivileged_port_start", "0") < 0 ||
	    file_write(link->sysctls, "ipv4/ping_group_range",
		       text_of("%u %u", ping_group, ping_group).text) < 0)
		return fail_errno(err, "set up the sandbox's loopback");
	return 0;
}

static int turn_on(int fd, int level, int option)
{
	return setsockopt(fd, level, option, &(int){ 1 }, sizeof(int));
}

int link_tune_stream(int fd)
{
	struct linger reset = { .l_onoff = 1 };

	if (turn_on(fd, SOL_TCP, TCP_NODELAY) < 0 || turn_on(fd, SOL_SOCKET, SO_KEEPALIVE) < 0 ||
	    setsockopt(fd, SOL_TCP, TCP_KEEPIDLE, &(int){ 60 }, sizeof(int)) < 0)
		return -1;
	return setsockopt(fd, SOL_SOCKET, SO_LINGER, &reset, sizeof(reset));
}

/* One socket for both families, on every address, where the kernel has IPv6. */
static int bind_everywhere(int family, int type, uint16_t port)
{
	union socket_address any = { .v4 = { (sa_family_t)family, htons(port) } };
	auto_fd fd = socket(family, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

	memset(&any.v6.sin6_addr, 0, sizeof(any) - offsetof(struct sockaddr_in6, sin6_addr));
	if (fd < 0 || turn_on(fd, SOL_IP, IP_TRANSPARENT) < 0 ||
	    bind(fd, &any.any, sizeof(any)) < 0)
		return -1;
	return fd_take(&fd);
}

static int open_listeners(struct link *link, bool ipv6)
{
	int family = ipv6 ? AF_INET6 : AF_INET;

	link->streams = bind_everywhere(family, SOCK_STREAM, LINK_PROXY_PORT);
	if (link->streams < 0 || link_tune_stream(link->streams) < 0 ||
	    listen(link->streams, SOMAXCONN) < 0)
		return -1;
	link->dns = bind_everywhere(family, SOCK_DGRAM, LINK_DNS_PORT);
	if (link->dns < 0)
		return -1;
	return ipv6 ? turn_on(link->dns, SOL_IPV6, IPV6_RECVPKTINFO)
		    : turn_on(link->dns, SOL_IP, IP_PKTINFO);
}

static int load_rules(struct link *link, struct sbx_error *err)
{
	auto_fd netlink = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_NETFILTER);

	if (netlink < 0 || send_request(netlink, &request_outer_rules, -1) < 0)
		return fail_errno_advise(err, NEEDS_MODULES, "load the nftables rules");
	/* Every refusal is to come at once, however many there are. */
	if (file_write(link->sysctls, "ipv4/icmp_ratemask", "0") < 0 ||
	    (file_write(link->sysctls, "ipv6/icmp/ratemask", "\n") < 0 && errno != ENOENT))
		return fail_errno(err, "lift the rate limit on refusals");
	return 0;
}

/* The end that came up first drops what it is given until a kernel worker sees its carrier. */
static int await_carrier(int any_socket)
{
	struct ifreq request = { .ifr_name = LINK_OUTER_NAME };

	for (int waited_us = 0; waited_us < 10000000; waited_us += 50) {
		if (ioctl(any_socket, SIOCGIFFLAGS, &request) < 0)
			return -1;
		if (request.ifr_flags & IFF_RUNNING)
			return 0;
		usleep(50);
	}
	errno = ETIMEDOUT;
	return -1;
}

/* The pair loses nothing and has no queue, so a host's choice of BBR would only pace it. */
static void skip_pacing(const struct link *link)
{
	file_write(link->sysctls, "ipv4/tcp_congestion_control", "reno");
}

static int connect_sides(struct link *link, bool ipv6, struct sbx_error *err)
{
	int inner = link->inner, outer = link->outer;

	if (send_request(outer, &request_outer_pair, link->namespace) < 0)
		return fail_errno_advise(err, NEEDS_MODULES, "make the veth pair");
	if (send_request(inner, &request_inner_v4, -1) < 0 ||
	    send_request(outer, &request_outer_v4, -1) < 0)
		return fail_errno(err, "set up IPv4 on the veth pair");
	/* EACCES: the host turns IPv6 off in every new namespace. */
	if (ipv6 &&
	    (send_request(inner, &request_inner_v6, -1) < 0 ||
	     send_request(outer, &request_outer_v6, -1) < 0) &&
	    errno != EACCES)
		return fail_errno(err, "set up IPv6 on the veth pair");
	return await_carrier(link->dns) < 0 ? fail_errno(err, "bring the veth pair up") : 0;
}

static int make_outer(struct worker *work)
{
	struct link *link = CONTAINER_OF(work, struct link, outer_work);

	if (link_unshare(&work->err) < 0 || (link->outer = open_routes(&work->err)) < 0 ||
	    load_rules(link, &work->err) < 0)
		return -1;

	bool ipv6 = faccessat(link->sysctls, "ipv6", F_OK, 0) == 0;

	skip_pacing(link);
	if (open_listeners(link, ipv6) < 0)
		return fail_errno(&work->err, "open the gateway's listeners");
	return connect_sides(link, ipv6, &work->err);
}

int link_begin(struct link *link, bool egress, struct sbx_error *err)
{
	*link = (struct link){
		egress, open("/proc/sys/net", O_PATH | O_CLOEXEC), -1, -1, -1, -1, -1
	};
	if (link->sysctls < 0)
		return fail_errno(err, "open /proc/sys/net");
	if (!egress)
		return 0;
	if ((link->inner = open_routes(err)) < 0 ||
	    (link->namespace = ioctl(link->inner, SIOCGSKNS)) < 0)
		return fail_errno(err, "open the sandbox's network namespace");
	skip_pacing(link);
	return worker_start(&link->outer_work, make_outer, err);
}

int link_finish(struct link *link, struct sbx_error *err)
{
	int status = link->egress ? worker_finish(&link->outer_work, err) : 0;

	fd_close(&link->sysctls);
	fd_close(&link->namespace);
	fd_close(&link->inner);
	fd_close(&link->outer);
	return status;
}

int link_listen_on_loopback(int family, uint16_t *port)
{
	union socket_address local = { .v6 = { AF_INET6, htons(*port), 0, IN6ADDR_LOOPBACK_INIT } };
	socklen_t size = sizeof(local);

	auto_fd fd = socket(family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

	if (family == AF_INET)
		local.v4 = (struct sockaddr_in){
			AF_INET, htons(*port), { htonl(INADDR_LOOPBACK) }, ""
		};
	if (fd < 0 || turn_on(fd, SOL_SOCKET, SO_REUSEADDR) < 0 || link_tune_stream(fd) < 0 ||
	    bind(fd, &local.any, size) < 0 || listen(fd, SOMAXCONN) < 0 ||
	    getsockname(fd, &local.any, &size) < 0)
		return -1;
	address_of_socket(&local.any, port);
	return fd_take(&fd);
}

/* The file's first line names the counters, and its second gives them. */
uint64_t link_count_unrouted(const char *counters)
{
	auto_free char *text = file_read(AT_FDCWD, counters, 1 << 16);
	char *values = text, *names = strsep(&values, "\n");

	for (char *name; values && (name = strsep(&names, " ")); strsep(&values, " "))
		if (!strcmp(name, "OutNoRoutes"))
			return strtoull(values, NULL, 10);
	return 0;
}
