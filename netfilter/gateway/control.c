/* The gateway's dealings with the supervisor, which it trusts, and what all connections share. */
#include "netfilter/gateway/gateway.h"

#include <ifaddrs.h>
#include <linux/rtnetlink.h>
#include <search.h>

#include "base/loop.h"

enum {
	FINISH_MS = 8000,
	RELIST_US = 100000,
	RESERVED_FDS = 128
};

void gateway_refuse(enum refusal why, const char *target, const char *detail)
{
	struct gateway_refusal refusal = { .why = why };

	snprintf(refusal.target, sizeof(refusal.target), "%s", target);
	snprintf(refusal.detail, sizeof(refusal.detail), "%s", detail);
	channel_post(GATEWAY_CHANNEL, GATEWAY_REFUSAL, WITH_BODY(refusal));
}

/* A struct traffic starts with its target. */
static int compare_targets(const void *left, const void *right)
{
	return strcmp(left, right);
}

struct traffic *gateway_count(struct gateway *gateway, const char *target)
{
	struct traffic **known = tfind(target, &gateway->traffic_by_target, compare_targets);
	struct traffic *traffic = known ? *known : &gateway->traffic[gateway->traffic_count];

	if (!known && gateway->traffic_count == GATEWAY_MAX_DESTINATIONS) {
		traffic->target[0] = '*';
	} else if (!known) {
		snprintf(traffic->target, sizeof(traffic->target), "%s", target);
		tsearch(traffic, &gateway->traffic_by_target, compare_targets);
		gateway->traffic_count++;
	}
	traffic->connections++;
	if (gateway->tells_connections)
		channel_post(GATEWAY_CHANNEL, GATEWAY_CONNECTION, .data = target, strlen(target));
	return traffic;
}

static void report_traffic(struct gateway *gateway)
{
	auto_buffer changed = { 0 };

	for (struct traffic *at = gateway->traffic; at <= gateway->traffic + gateway->traffic_count;
	     at++) {
		if (at->connections || at->sent_bytes || at->received_bytes || at->failures)
			buffer_add(&changed, at, sizeof(*at));
		at->connections = at->sent_bytes = at->received_bytes = at->failures = 0;
	}
	channel_post(GATEWAY_CHANNEL, GATEWAY_TRAFFIC, .data = changed.data, changed.size);
}

/* A command's last writes are still on their way when it exits. Outside, the kernel sees to those.
 */
static void try_to_finish(UNUSED int fd, UNUSED short what, void *argument)
{
	struct gateway *gateway = argument;
	uint64_t waited_ms = (clock_now_us() - gateway->finishing_since_us) / 1000;
	bool waiting = false;

	for (struct connection *at = LIST_FIRST(&gateway->connections), *next; at; at = next) {
		next = LIST_NEXT(at, siblings);
		if (!pump_is_uploading(at))
			continue;
		/* A command that failed has most likely given up on this very connection. */
		if (at->dial && gateway->command_failed)
			connection_fail(at, "no answer had come when the command ended");
		else if (waited_ms >= FINISH_MS)
			connection_refuse(at, REFUSED_UNSENT, "");
		else
			waiting = true;
	}
	if (waiting)
		evtimer_add(&gateway->finish_clock, &(struct timeval){ .tv_usec = 200 });
	else
		report_traffic(gateway);
}

static void begin_finish(struct gateway *gateway, bool command_failed)
{
	struct listener *listener;

	LIST_FOREACH(listener, &gateway->listeners, siblings)
		while (listener->what.kind != LISTEN_DNS &&
		       listener->what.kind != LISTEN_PUBLISHED && connection_accept(listener))
			;
	gateway->finishing_since_us = clock_now_us();
	gateway->command_failed = command_failed;
	evtimer_add(&gateway->finish_clock, &(struct timeval){ 0 });
}

static bool read_own_addresses(struct buffer *own)
{
	struct ifaddrs *all;

	buffer_free(own);
	if (getifaddrs(&all) < 0)
		return false;
	for (const struct ifaddrs *at = all; at; at = at->ifa_next) {
		if (!at->ifa_addr ||
		    (at->ifa_addr->sa_family != AF_INET && at->ifa_addr->sa_family != AF_INET6))
			continue;

		struct address address = address_of_socket(at->ifa_addr, NULL);

		buffer_add(own, &address, sizeof(address));
	}
	freeifaddrs(all);
	return !own->failed;
}

/* Listing takes a descriptor and memory, which may be short for a moment. */
static void list_own_addresses(int changes, UNUSED short what, void *argument)
{
	struct gateway *gateway = argument;

	while (recv(changes, NULL, 0, MSG_DONTWAIT | MSG_TRUNC) > 0)
		;
	gateway->own_known = read_own_addresses(&gateway->own_addresses);
	if (gateway->own_known)
		event_remove_timer(&gateway->addresses_changed);
	else
		event_add(&gateway->addresses_changed, &(struct timeval){ .tv_usec = RELIST_US });
}

/* When in doubt, every address is the host's own. */
bool gateway_owns(const struct gateway *gateway, const struct address *address)
{
	struct address inner = address_unwrap(address);

	for_each_item(struct address, own, &gateway->own_addresses)
		if (!memcmp(own, address, sizeof(*own)) || !memcmp(own, &inner, sizeof(*own)))
			return true;
	return !gateway->own_known;
}

static int watch_own_addresses(struct gateway *gateway, struct sbx_error *err)
{
	struct sockaddr_nl groups = { AF_NETLINK,
				      .nl_groups = RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR };
	int changes = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);

	event_assign(&gateway->addresses_changed, gateway->base, changes, EV_READ | EV_PERSIST,
		     list_own_addresses, gateway);
	if (changes < 0 || bind(changes, (struct sockaddr *)&groups, sizeof(groups)) < 0 ||
	    event_add(&gateway->addresses_changed, NULL) < 0)
		return fail_errno(err, "watch the host's addresses");
	list_own_addresses(changes, 0, gateway);
	return 0;
}

static void accept_ready(int fd, UNUSED short what, void *argument)
{
	struct listener *listener = argument;

	if (listener->what.kind == LISTEN_DNS)
		answer_datagram(listener->gateway, fd);
	else
		connection_accept(listener);
}

static int add_listener(struct gateway *gateway, const struct gateway_listener *what, int fd,
			struct sbx_error *err)
{
	struct listener *listener = calloc(1, sizeof(*listener));

	if (!listener)
		return fail_memory(err);
	listener->gateway = gateway;
	listener->what = *what;
	LIST_INSERT_HEAD(&gateway->listeners, listener, siblings);
	event_assign(&listener->event, gateway->base, fd, EV_READ | EV_PERSIST, accept_ready,
		     listener);
	return event_add(&listener->event, NULL) < 0 ? fail_errno(err, "watch a listener") : 0;
}

/* Closes what the rules no longer allow, and what came through a listener that is gone. */
static void review_connections(struct gateway *gateway, const struct gateway_listener *gone)
{
	for (struct connection *at = LIST_FIRST(&gateway->connections), *next; at; at = next) {
		next = LIST_NEXT(at, siblings);
		if (gone ? !memcmp(&at->origin, gone, sizeof(*gone)) : !connection_is_allowed(at))
			connection_close(at);
	}
}

static void remove_listeners(struct gateway *gateway, const struct gateway_listener *what)
{
	for (struct listener *at = LIST_FIRST(&gateway->listeners), *next; at; at = next) {
		next = LIST_NEXT(at, siblings);
		if (memcmp(&at->what, what, sizeof(*what)) != 0)
			continue;
		event_del(&at->event);
		close(event_get_fd(&at->event));
		LIST_REMOVE(at, siblings);
		free(at);
	}
	review_connections(gateway, what);
}

static int replace_rules(struct gateway *gateway, const struct message *message,
			 struct sbx_error *err)
{
	struct buffer allow = message_strings(message, 0), private = { 0 };

	for_each_string(text, &allow)
		if (!*text) {
			private = message_strings(message, (size_t)(text - allow.data) + 1);
			allow.size = (size_t)(text - allow.data);
		}
	rules_free(&gateway->rules);
	if (rules_build(&gateway->rules, (enum egress)message->id, &allow, &private, err) < 0)
		return -1;
	review_connections(gateway, NULL);
	return 0;
}

static int obey(struct gateway *gateway, struct message *message, struct sbx_error *err)
{
	const struct gateway_listener *what = message_body(message, struct gateway_listener);

	if (message->type == GATEWAY_RULES)
		return replace_rules(gateway, message, err);
	if (message->type == GATEWAY_LISTEN && what && message->fd_count)
		return add_listener(gateway, what, fd_take(&message->fds[0]), err);
	if (message->type == GATEWAY_UNLISTEN && what)
		remove_listeners(gateway, what);
	else if (message->type == GATEWAY_SOCKETS && message->fd_count)
		gateway->sockets = fd_take(&message->fds[0]);
	else if (message->type == GATEWAY_REPORT && message->id != REPORT_NOW)
		begin_finish(gateway, message->id == REPORT_AFTER_FAILURE);
	else if (message->type == GATEWAY_REPORT)
		report_traffic(gateway);
	return 0;
}

static void hear_supervisor(int fd, UNUSED short what, void *argument)
{
	auto_message message = { 0 };
	struct sbx_error err;

	if (channel_receive(fd, &message) <= 0)
		_exit(0);
	if (obey(argument, &message, &err) < 0) {
		channel_post(fd, GATEWAY_FAILED, WITH_BODY(err));
		_exit(1);
	}
}

static int read_proxies(struct gateway *gateway, const struct message *start, struct sbx_error *err)
{
	struct buffer list = message_strings(start, sizeof(struct gateway_start));
	const char *secure = strings_next(&list, NULL);

	if (strings_count(&list) != 3)
		return fail(err, EBADMSG, "the gateway received a malformed start");
	gateway->tells_connections = ((const struct gateway_start *)start->data)->tells_connections;
	gateway->bypassed = strings_next(&list, strings_next(&list, secure));
	if (proxy_parse(secure, &gateway->secure_proxy, err) < 0)
		return -1;
	return proxy_parse(strings_next(&list, secure), &gateway->plain_proxy, err);
}

static struct event_base *open_base(void)
{
	struct event_config *config = event_config_new();
	struct event_base *base = NULL;

	if (config && event_config_require_features(config, EV_FEATURE_ET) == 0)
		base = event_base_new_with_config(config);
	if (config)
		event_config_free(config);
	return base;
}

int gateway_run(const struct message *start, size_t max_fds, struct sbx_error *err)
{
	static struct gateway only; /* too large for the stack; all code reaches it by pointer */
	struct gateway *gateway = &only;

	gateway->base = open_base();
	gateway->sockets = -1;
	gateway->spare = dup(STDIN_FILENO);
	if (!gateway->base)
		return fail_errno(err, "set up the gateway's event loop");
	gateway->max_connections =
		max_fds > 2ULL * RESERVED_FDS ? (max_fds - RESERVED_FDS) / 2 : max_fds / 4;
	if (gateway->max_connections > GATEWAY_MAX_CONNECTIONS)
		gateway->max_connections = GATEWAY_MAX_CONNECTIONS;
	if (read_proxies(gateway, start, err) < 0 || names_open(gateway, err) < 0 ||
	    watch_own_addresses(gateway, err) < 0)
		return -1;
	evtimer_assign(&gateway->finish_clock, gateway->base, try_to_finish, gateway);
	event_assign(&gateway->control, gateway->base, GATEWAY_CHANNEL, EV_READ | EV_PERSIST,
		     hear_supervisor, gateway);
	if (event_add(&gateway->control, NULL) == 0)
		event_base_dispatch(gateway->base);
	return fail_errno(err, "run the gateway's event loop");
}
