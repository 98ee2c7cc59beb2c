/* The netlink requests that set a sandbox's network up. generate.c makes them at build time. */
#pragma once

#include <stddef.h>

/* Stands for the descriptor of the sandbox's network namespace. */
#define NETLINK_NAMESPACE_MARK 0x5bc0fd5b

enum { NETLINK_MAX_BYTES = 2048 };

#define LINK_INNER_NAME "eth0"
#define LINK_OUTER_NAME "gate"

/* Messages that are sent together. Only the last asks for a reply, so any other is an error. */
struct request {
	const unsigned char *bytes;
	size_t size;
};

/* Named for the namespace that they go to, and in the order of sending. */
extern const struct request request_inner_loopback, request_outer_rules, request_outer_pair,
	request_inner_v4, request_outer_v4, request_inner_v6, request_outer_v6;
