/* The library's command. sbx-run, which is its own supervisor, drives one directly. */
#pragma once

#include "libsbx/request.h"
#include "libsbx/streams.h"
#include "runtime/protocol/result.h"

struct sbx_command {
	struct sbx_sandbox *sandbox;
	int (*signal)(struct sbx_command *command, int number); /* 0 cancels it. Sets errno */
	void *supervisor;                                       /* for sbx-run's `signal` */
	int loop, master, pipes[3];
	struct watch connection, deadline;
	struct streams streams;

	size_t output_room;
	uint64_t output_bytes;    /* limits.output */
	bool writes;              /* to a pipe whose reader may go */
	bool answered;            /* the connection is good for another request */
	bool over;                /* nothing more will come from the supervisor */
	bool has_result;          /* and that is whole, and has not been taken */
	struct sbx_result result; /* holds captured output from the start */
	struct sbx_error failure;
};

/* Takes the event loop. `lasting` is as in struct streams. */
struct sbx_command *client_command_new(int loop, bool lasting, struct sbx_error *err);

typedef int spec_sender(struct sbx_command *command, uint32_t type, struct spec *spec,
			struct sbx_error *err);

/* Connects its streams, has `send` pass its spec to the supervisor, and waits for its terminal. */
int client_command_launch(struct sbx_command *command, const struct sbx_request *request,
			  spec_sender *send, struct sbx_error *err);

/* Takes what the supervisor's result holds. With NULL, `failure` says why there is none. */
void client_command_finish(struct sbx_command *command, struct sbx_result *result);

/* Waits for a command, which may be NULL after an error, and frees it. */
struct sbx_result *client_command_await(struct sbx_command *command, struct sbx_error *err);
