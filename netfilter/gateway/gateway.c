/* What all connections share: the reports to the supervisor, and the host's own addresses. */
#include "netfilter/gateway/gateway.h"

#include <ifaddrs.h>
#include <linux/rtnetlink.h>
#include <search.h>

#include "base/loop.h"

enum { RELIST_US = 100000, ACTIVE_US = 100000 };

void gateway_refuse(enum refusal why, const char *target, const char *detail)
{
	struct gateway_refusal refusal = { .why = why };

	print_into(refusal.target, "%s", target);
	print_into(refusal.detail, "%s", detail);
	channel_post(HELPER_CHANNEL, GATEWAY_REFUSAL, BODY_OF(refusal));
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
		print_into(traffic->target, "%s", target);
		tsearch(traffic, &gateway->traffic_by_target, compare_targets);
		gateway->traffic_count++;
	}
	traffic->connections++;
	if (gateway->tells_connections)
		channel_post(HELPER_CHANNEL, GATEWAY_CONNECTION, .data = buffer_of_text(target));
	return traffic;
}

void gateway_report_traffic(struct gateway *gateway)
{
	auto_buffer changed = { 0 };

	for (struct traffic *at = gateway->traffic; at <= gateway->traffic + gateway->traffic_count;
	     at++) {
		if (at->connections || at->sent_bytes || at->received_bytes || at->failures)
			buffer_push(&changed, *at);
		at->connections = at->sent_bytes = at->received_bytes = at->failures = 0;
	}
	channel_post(HELPER_CHANNEL, GATEWAY_TRAFFIC, .data = changed);
}

void gateway_note_activity(struct gateway *gateway)
{
	uint64_t now_us = clock_now_us();

	if (now_us < gateway->active_us + ACTIVE_US)
		return;
	gateway->active_us = now_us;
	channel_post(HELPER_CHANNEL, GATEWAY_ACTIVE);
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

		buffer_push(own, address);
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

int gateway_watch_addresses(struct gateway *gateway, struct sbx_error *err)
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
