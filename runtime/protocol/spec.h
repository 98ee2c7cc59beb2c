/* A request to run a command, as it travels from the caller, through the supervisor, to init. */
#pragma once

#include <sys/ioctl.h>
#include <termios.h>

#include "base/channel.h"

enum {
	COMMAND_MAX_BYTES = 4 << 20, /* of arguments and environment */
	COMMAND_MAX_VARIABLES = 4096,
};

#define COMMAND_NO_TIMEOUT (1ULL << 52) /* this or more overrides the policy's */

enum stream_kind {
	STREAM_NULL,
	STREAM_PIPE, /* the message's next descriptor */
	STREAM_TERMINAL,
};

/* Followed by strings: the directory or "", the arguments, and then the variables. */
struct command_header {
	uint64_t timeout_ms; /* 0 for the policy's */
	uint32_t argument_count;
	uint8_t streams[3];
	uint8_t has_modes;
	uint8_t has_channel;  /* one more descriptor, after the pipes, becomes its 3 */
	struct termios modes; /* of the terminal, if there is one */
	struct winsize size;
};

/* Appends the strings to a header. `env` may be NULL; a bare name in it takes the caller's value.
 */
int command_pack(struct buffer *out, struct command_header header, const char *cwd,
		 const char *const *argv, const char *const *env, struct sbx_error *err);

/* The header of a well-formed request, or NULL. Counts its pipes. */
const struct command_header *command_check(const struct message *request, size_t *pipe_count);

/* The start of a well-formed request's command line, safe to show, for the caller to free. */
char *command_describe(const struct message *request);
