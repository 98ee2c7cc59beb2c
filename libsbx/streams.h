/*
 * A command's standard streams, from the caller's side. A command only ever gets /dev/null, an
 * anonymous pipe or a terminal of its own: any other descriptor would let it reopen, truncate or
 * chmod a file that the policy does not grant.
 */
#pragma once

#include "base/relay.h"
#include "runtime/protocol/spec.h"

struct streams {
	int loop;
	bool lasting; /* jobs may outlive the command, and must not hold the caller's pipes open */
	uint8_t kinds[3];
	int ends[3]; /* the command's, until they are sent */
	struct relay relays[3];
	int input_file, input_pipe; /* to give back what was read ahead from a file */
};

void streams_open(struct streams *streams, int loop, bool lasting);

/* Connects stream 0, 1 or 2 to a descriptor, which stays the caller's. Set 1 before 2. */
int streams_connect(struct streams *streams, int stream, int fd, struct sbx_error *err);

/* Gives stream 0 this very pipe. Refuses any other kind of descriptor. */
int streams_pass_input(struct streams *streams, int pipe, struct sbx_error *err);

/* Sends stream 2 where stream 1 goes, through the same pipe, so that their order is kept. */
int streams_merge(struct streams *streams, struct sbx_error *err);

int streams_capture(struct streams *streams, int stream, struct buffer *into, size_t *room,
		    struct sbx_error *err);

/* Gives a stream a new pipe, and returns the other end, non-blocking. */
int streams_make_pipe(struct streams *streams, int stream, struct sbx_error *err);

/* Feeds stream 0 from memory. */
int streams_feed(struct streams *streams, const void *data, size_t size, struct sbx_error *err);

/* Puts the command's ends into a request, which then owns them. */
void streams_attach(struct streams *streams, struct message *request);

/* The command has ended: what it wrote is still to be delivered, and nothing after that. */
void streams_finish(struct streams *streams);
/* The same for one relay. If `lasting` and a job still holds its pipe, that stays open in `from`.
 */
void streams_drain(struct relay *output, bool lasting);
bool streams_are_done(const struct streams *streams);

/* Fails if output was lost on its way to the caller. */
int streams_check(const struct streams *streams, struct sbx_error *err);
void streams_close(struct streams *streams);

/* Whether two descriptors lead to one place. */
bool streams_are_same(int left, int right);

/* A descriptor of our own for a terminal, non-blocking where that can be had. */
int streams_reopen_terminal(int fd);
