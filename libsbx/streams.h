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
	struct relay relays[3];
	int input_file, input_pipe; /* to give back what was read ahead from a file */
};

void streams_open(struct streams *streams, int loop, bool lasting);

/* Connects the spec's next stream to a descriptor, which stays the caller's. */
int streams_connect(struct streams *streams, struct spec *spec, int stream, int fd,
		    struct sbx_error *err);

/* Whether it is an anonymous pipe of this user's, which a command may have as it is. */
bool streams_can_pass(int stream, int fd);

/* The command has ended: what it wrote is still to be delivered, and nothing after that. */
void streams_finish(struct streams *streams);
bool streams_are_done(const struct streams *streams);
void streams_close(struct streams *streams);
