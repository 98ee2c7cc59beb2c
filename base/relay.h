/* Moves bytes from one descriptor to another, or into memory, without ever blocking its loop. */
#pragma once

#include "base/buffer.h"
#include "base/loop.h"

struct relay {
	struct watch from,
		to; /* it owns both; `to` is -1 to capture, or with no capture to discard */
	struct buffer *capture;
	size_t *capture_room; /* which relays may share; past it, bytes are counted and dropped */
	uint64_t dropped;
	struct buffer held;  /* read, and not yet written */
	size_t written;      /* of those */
	size_t left;         /* how much more to read; SIZE_MAX until relay_drain */
	size_t socket_share; /* what a socket that can be spliced surely has room for */
	bool from_socket, to_socket, splices, widened;
	bool keeps_source; /* leave `from` open when drained, for the owner to take */
	/* May change what has just been read. For its owner to set, unless an end is a pipe. */
	void (*edit)(struct relay *relay, char *bytes, size_t size);
	bool done;
	int error; /* why writing failed */
};

/* Takes both descriptors. A terminal among them should be non-blocking; others need not be. */
int relay_start(struct relay *relay, int loop, int from, int to);
int relay_start_capture(struct relay *relay, int loop, int from, struct buffer *capture,
			size_t *room);

/* Moves what it can now. The loop does this whenever there is something to do. */
void relay_pump(struct relay *relay);

/* Reads at most this much more, and ends as soon as the source has nothing. */
void relay_drain(struct relay *relay, size_t max);

/* As relay_drain, of what a pipe holds now. If a writer is left, it may be kept open in `from`. */
void relay_drain_pipe(struct relay *relay, bool keep_source);

void relay_close(struct relay *relay);

/* A relay that is done. */
struct relay relay_none(void);
