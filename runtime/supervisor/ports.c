/*
 * The gateway's listeners. The supervisor holds them, and starts the gateway only at the first
 * packet: most commands never use their network, and an idle sandbox should cost nothing.
 */
#include "runtime/supervisor/ports.h"

#include <linux/sockios.h>
#include <poll.h>
#include <sys/ioctl.h>

#include "netfilter/link.h"
#include "runtime/protocol/init.h"

struct port {
	LIST_ENTRY(port) siblings;
	struct sandbox *sandbox;
	struct gateway_listener listener;
	struct watch watch; /* holds the socket until the gateway has it */
};

static void notice_traffic(struct watch *watch)
{
	egress_wake(CONTAINER_OF(watch, struct port, watch)->sandbox);
}

/* Without a gateway the socket is just closed, which refuses whoever comes. */
static void hand_over(struct port *port)
{
	/* While a namespace is torn down it drops packets. One that is kept refuses them. */
	if (port->watch.fd >= 0 && port->listener.kind == LISTEN_DNS)
		port->sandbox->egress.outer = ioctl(port->watch.fd, SIOCGSKNS);
	if (port->watch.fd >= 0)
		channel_post(port->sandbox->egress.channel.fd, GATEWAY_LISTEN,
			     BODY_OF(port->listener), .fds = { port->watch.fd }, 1);
	watch_close(&port->watch);
}

static int add_port(struct sandbox *sandbox, struct gateway_listener listener, int *socket,
		    struct sbx_error *err)
{
	struct port *port = malloc(sizeof(*port));

	if (!port)
		return fail_memory(err);
	*port = (struct port){ .sandbox = sandbox,
			       .listener = listener,
			       .watch = watch_of(sandbox->loop, fd_take(socket), notice_traffic) };
	LIST_INSERT_HEAD(&sandbox->egress.ports, port, siblings);
	if (sandbox->egress.pid)
		hand_over(port);
	else if (watch_set(&port->watch, EPOLLIN) < 0)
		return fail_errno(err, "watch a listener");
	return 0;
}

int ports_take(struct sandbox *sandbox, struct message *message, struct sbx_error *err)
{
	const struct init_port *host = message_body(message, init_port);

	for (size_t i = 0; i < message->fd_count; i++) {
		struct gateway_listener listener = { i ? LISTEN_DNS : LISTEN_EGRESS };

		if (host)
			listener = (struct gateway_listener){ LISTEN_HOST_PORT,
							      { host->port, host->port } };
		if (add_port(sandbox, listener, &message->fds[i], err) < 0)
			return -1;
	}
	return 0;
}

static void remove_port(struct port *port)
{
	watch_close(&port->watch);
	LIST_REMOVE(port, siblings);
	free(port);
}

static bool is_asked_by(const struct forward *have, const struct forward *asked)
{
	return have->port == asked->port &&
	       (!asked->host_port || have->host_port == asked->host_port);
}

static bool is_named(const struct sbx_policy *policy, const struct forward *have, bool by_host_port)
{
	struct forward asked;

	for_each_string(text, policy_list(policy, KEY_PUBLISH))
		if (forward_parse(text, &asked) &&
		    (by_host_port ? asked.host_port == have->host_port : is_asked_by(have, &asked)))
			return true;
	return false;
}

static bool is_published(const struct sandbox *sandbox, const struct forward *asked)
{
	for_each_item(struct forward, have, &sandbox->total.published)
		if (is_asked_by(have, asked))
			return true;
	return false;
}

static int publish(struct sandbox *sandbox, struct forward ports, struct sbx_error *err)
{
	auto_fd v4 = link_listen_on_loopback(AF_INET, &ports.host_port);
	/* Clients try ::1 first for "localhost", so nobody else may hold the port there. */
	auto_fd v6 = v4 < 0 ? -1 : link_listen_on_loopback(AF_INET6, &ports.host_port);
	struct gateway_listener listener = { LISTEN_PUBLISHED, ports };

	if (sandbox->egress.pid < 0)
		return fail(err, EPIPE, "cannot publish a port, as the gateway has ended: %s",
			    sandbox->egress.failure.message);
	if (v4 < 0 || (v6 < 0 && errno == EADDRINUSE)) {
		error_set_errno(err, "publish on the host's port %u", ports.host_port);
		return fail_advise(err, "choose another, or let sbx pick one with --publish 0:%u",
				   ports.port);
	}
	if (add_port(sandbox, listener, &v4, err) < 0 ||
	    (v6 >= 0 && add_port(sandbox, listener, &v6, err) < 0))
		return -1;
	buffer_push(&sandbox->total.published, ports);
	return 0;
}

/* Closes ports that the policy no longer has: all of them, or those whose number it wants. */
static void withdraw(struct sandbox *sandbox, bool all)
{
	const struct sbx_policy *policy = sandbox->plan.policy;

	buffer_free(&sandbox->total.published);
	for_each_listed(port, &sandbox->egress.ports) {
		const struct forward *have = &port->listener.ports;

		if (port->listener.kind != LISTEN_PUBLISHED || is_published(sandbox, have))
			continue;
		if (is_named(policy, have, false) || !(all || is_named(policy, have, true))) {
			buffer_push(&sandbox->total.published, *have);
			continue;
		}
		channel_post(sandbox->egress.channel.fd, GATEWAY_UNLISTEN, BODY_OF(port->listener));
		remove_port(port);
	}
	/* Once the gateway has answered, it has let go of those ports. */
	egress_collect(sandbox, REPORT_NOW);
}

/* Makes what is published agree with the policy. If that fails, the old ports still stand. */
int ports_publish(struct sandbox *sandbox, struct sbx_error *err)
{
	struct forward asked;

	withdraw(sandbox, false);
	for_each_string(text, policy_list(sandbox->plan.policy, KEY_PUBLISH))
		if (forward_parse(text, &asked) && !is_published(sandbox, &asked) &&
		    publish(sandbox, asked, err) < 0)
			return -1;
	withdraw(sandbox, true);
	return 0;
}

bool ports_lead_to_host(const struct sandbox *sandbox, uint16_t number)
{
	for_each_listed(port, &sandbox->egress.ports)
		if (port->listener.kind == LISTEN_HOST_PORT && port->listener.ports.port == number)
			return true;
	return false;
}

void ports_drop_unlisted(struct sandbox *sandbox)
{
	for_each_listed(port, &sandbox->egress.ports) {
		bool is_kept = port->listener.kind != LISTEN_HOST_PORT;

		for_each_string(text, policy_list(sandbox->plan.policy, KEY_HOST_PORTS))
			is_kept |= strtoul(text, NULL, 10) == port->listener.ports.port;
		if (is_kept)
			continue;
		channel_post(sandbox->egress.channel.fd, GATEWAY_UNLISTEN, BODY_OF(port->listener));
		remove_port(port);
	}
}

bool ports_have_traffic(const struct sandbox *sandbox)
{
	for_each_listed(port, &sandbox->egress.ports)
		if (poll(&(struct pollfd){ port->watch.fd, POLLIN, 0 }, 1, 0) > 0)
			return true;
	return false;
}

void ports_hand_over(struct sandbox *sandbox)
{
	for_each_listed(port, &sandbox->egress.ports)
		hand_over(port);
}

void ports_close(struct sandbox *sandbox)
{
	for_each_listed(port, &sandbox->egress.ports)
		remove_port(port);
}
