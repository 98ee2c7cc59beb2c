/* The gateway process. */
#pragma once

#include <sys/queue.h>

#include "base/loop.h"
#include "netfilter/gateway/protocol.h"

struct sandbox;

struct egress_state {
	int program; /* the gateway's file */
	int outer;   /* the listeners' network namespace, once they are handed over */
	pid_t pid;   /* 0 until something needs it; -1 once it has ended */
	struct watch channel;
	struct buffer proxies; /* for its first message */
	LIST_HEAD(, port) ports;
	struct sbx_error failure;
};

int egress_prepare(struct sandbox *sandbox, struct sbx_error *err);
void egress_wake(struct sandbox *sandbox);
void egress_send_rules(struct sandbox *sandbox);

/* Brings denials and traffic up to date. */
void egress_collect(struct sandbox *sandbox, enum report_time when);
void egress_stop(struct sandbox *sandbox);
