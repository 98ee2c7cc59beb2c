/* Rewrites a client's HTTP/1 requests for a proxy. A pure function of hostile input. */
#pragma once

#include "base/buffer.h"

enum { PLAIN_MAX_LINE = 8 << 10 };

struct plain {
	enum {
		PLAIN_REQUEST,
		PLAIN_FIELDS,
		PLAIN_BODY,
		PLAIN_CHUNK_SIZE,
		PLAIN_CHUNK_END,
		PLAIN_TRAILER
	} state;
	bool is_framed, is_chunked, allows_chunks;
	uint64_t left; /* of the body, or of a chunk */
	struct buffer host, login, line;
	struct buffer out; /* for the proxy */
	size_t sent;       /* of that */
};

/* `login` is whole fields, to add to each request. */
struct plain *plain_new(const char *host, const char *login);
void plain_free(struct plain *plain);

/* False for anything that a proxy might read differently from us. */
bool plain_feed(struct plain *plain, const char *bytes, size_t size);
