/* What the supervisor and the gateway say to each other. */
#pragma once

#include "netfilter/rules.h"

enum {
	GATEWAY_MAX_CONNECTIONS = 8192,
	GATEWAY_MAX_NAMES = 65534,
	GATEWAY_MAX_DESTINATIONS = 256, /* that are counted one by one */
};

/* The comments give each message's body, and then its data. */
enum gateway_message {
	/* To the gateway. */
	GATEWAY_START = 1, /* gateway_start; the proxies for TLS and HTTP, and NO_PROXY */
	GATEWAY_RULES,     /* gateway_rules; the rules, the private ranges, and the private names */
	GATEWAY_LISTEN,    /* gateway_listener, and its socket */
	GATEWAY_UNLISTEN,  /* gateway_listener: closes it, and its connections */
	GATEWAY_SOCKETS,   /* a channel to init, for GATEWAY_OPEN_SOCKET */
	GATEWAY_REPORT,    /* gateway_report: asks for GATEWAY_TRAFFIC */
	GATEWAY_ANSWER,    /* gateway_answer; the target of a question */
	/* From the gateway, which parses hostile bytes and so is not trusted. */
	GATEWAY_TRAFFIC,     /* an array of struct traffic: what has passed since the last one */
	GATEWAY_REFUSAL,     /* gateway_refusal */
	GATEWAY_CONNECTION,  /* if asked for: a destination, as each is admitted */
	GATEWAY_QUESTION,    /* a destination, whose connections wait for GATEWAY_ANSWER */
	GATEWAY_ACTIVE,      /* a published port has had traffic */
	GATEWAY_FAILED,      /* an error; the gateway then ends */
	GATEWAY_OPEN_SOCKET, /* to init: gateway_socket. The reply has a socket in the sandbox */
};

struct gateway_rules {
	uint32_t egress, rule_bytes, range_bytes, asks;
};

struct gateway_answer {
	uint32_t allowed;
};

struct gateway_report {
	uint32_t when; /* an enum report_time */
};

struct gateway_socket {
	int32_t family;
};

/* At the end of a run, the answer waits until what the command sent has left. */
enum report_time { REPORT_NOW, REPORT_AFTER_SUCCESS, REPORT_AFTER_FAILURE };

struct gateway_start {
	uint32_t uid, gid; /* to take on, if it was started as root */
	uint32_t tells_connections;
};

enum listener_kind { LISTEN_EGRESS, LISTEN_DNS, LISTEN_HOST_PORT, LISTEN_PUBLISHED };

struct gateway_listener {
	uint32_t kind;
	struct forward ports;
};

enum refusal {
	REFUSED_UNLISTED,
	REFUSED_PRIVATE, /* the detail is the address that the name led to */
	REFUSED_MALFORMED,
	REFUSED_BY_PROXY, /* the detail says how */
	REFUSED_CONNECTIONS,
	REFUSED_NAMES,
	REFUSED_UNSENT, /* the run ended, and its peer would not take the last of the data */
	REFUSAL_KINDS,
};

enum { DESTINATION_ROOM = HOSTNAME_ROOM + 10 };

struct gateway_refusal {
	uint32_t why;
	char target[DESTINATION_ROOM]; /* the rule that would allow it */
	char detail[64];
};

struct traffic {
	char target[DESTINATION_ROOM];
	uint64_t connections, sent_bytes, received_bytes;
	uint64_t failures; /* allowed, but not reached */
	char failure[64];  /* the last reason */
};
