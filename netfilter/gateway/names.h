/* The names that a sandbox has looked up, with their placeholder and real addresses. */
#pragma once

#include <event2/event.h>
#include <event2/event_struct.h>
#include <sys/queue.h>

#include "netfilter/rules.h"

enum { MAX_ANSWERS = 8 };

/* Someone who waits for a name to be resolved. `done` takes it out of the list. */
struct lookup {
	LIST_ENTRY(lookup) siblings;
	void (*done)(struct lookup *lookup);
};

/* A name that has been asked for. It keeps its placeholder for as long as the sandbox lives. */
struct name {
	const char *text;
	struct names *names;
	struct address *answers; /* unchecked: the rules may change while they are cached */
	size_t answer_count;
	const char *failure; /* why there are none */
	uint64_t expires_us;
	uint32_t index;
	bool resolving;
	LIST_HEAD(, lookup) waiting;
};

struct names {
	struct event_base *base;
	void *by_text;
	struct buffer by_index;
	struct address first_v4, first_v6;
	struct ares_channeldata *resolver;
	struct timespec configured; /* when resolv.conf had last changed */
	struct buffer suffixes;     /* the search list */
	size_t resolving;
	LIST_HEAD(, resolver_socket) sockets;
	struct event clock;
};

int names_open(struct names *names, struct event_base *base, struct sbx_error *err);
struct name *names_intern(struct names *names, const char *text); /* NULL past the limit */
struct name *names_at(const struct names *names, const struct address *placeholder);
struct address name_placeholder(const struct name *name, bool v4);
bool name_is_fresh(const struct name *name);
void name_prefer(struct name *name, const struct address *answer);
void name_resolve(struct name *name); /* then tells all that wait */

/* Asks the host's name servers for records of another type. With no answer, `done` gets NULL. */
struct forwarding {
	struct names *names;
	void (*done)(struct forwarding *forwarding, const unsigned char *answer, size_t size);
};

void names_forward(struct forwarding *forwarding, const char *name, int type);

/* Whether the search list makes this whole name of that short one. */
bool names_completes(const struct names *names, const char *part, const char *whole);
