/* One command in a sandbox, from its spec to its result. */
#pragma once

#include "base/relay.h"
#include "runtime/protocol/spec.h"
#include "runtime/supervisor/sandbox.h"

struct command {
	TAILQ_ENTRY(command) siblings;
	struct sandbox *sandbox;
	struct work work;
	uint32_t id;
	bool running;
	char *words; /* the start of its command line, safe to show */
	char program[DESTINATION_ROOM];
	struct cgroup cgroup;
	struct watch clock;
	uint64_t started_us, timeout_ms, refused_forks_before;
	enum sbx_ending killed_for; /* SBX_ENDED_EXIT until it is killed */
	struct relay relays[2];     /* for STREAM_CAPTURE, into its result */
	size_t output_room;
	struct sbx_result result;
	/* For whoever starts it to set. */
	void (*ended)(struct command *command); /* called before its waiter hears */
	void *owner;
	enum command_role role;
	bool detached, kept; /* unless it is kept, it is freed when it ends */
};

#define for_each_running(command, sandbox)             \
	for_each_queued(command, &(sandbox)->commands) \
		if ((command)->running)

/* The spec's descriptors stay the caller's to close. */
struct command *command_start(struct sandbox *sandbox, const struct spec *spec,
			      struct sbx_error *err);
void command_signal(struct command *command, int number);
void command_kill(struct command *command, enum sbx_ending why);
void command_free(struct command *command);

/* Takes in the output that is waiting, and notes in the result whether any was dropped. */
void command_collect_output(struct command *command);

/* Acts on a message from init. */
void command_hear(struct sandbox *sandbox, struct message *message);

/* Ends it with this error, once its processes are gone. */
void command_abandon(struct command *command, const struct sbx_error *why);

/* Takes a pipe that background jobs still hold, and reads it so that they neither block nor die. */
void commands_discard_output(struct sandbox *sandbox, int pipe);
int commands_watch_memory(struct sandbox *sandbox, struct sbx_error *err);

/* Frees them all. None may be running. */
void commands_close(struct sandbox *sandbox);
