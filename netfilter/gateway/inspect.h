/* Which host a client's first bytes name. A pure function of hostile input. */
#pragma once

#include "netfilter/rules.h"

enum { INSPECT_MAX_BYTES = 64 << 10 };

enum finding {
	FOUND_NOTHING,    /* another protocol, or a hello or request that names no host */
	FOUND_HOST,       /* a TLS hello or an HTTP request for this host */
	FOUND_MALFORMED,  /* one that a server might read differently from us */
	FOUND_INCOMPLETE, /* the start of one */
	FOUND_UNSURE,     /* perhaps the start of one, or all that some other client has to say */
};

enum finding inspect(const unsigned char *bytes, size_t size, struct host *host);
