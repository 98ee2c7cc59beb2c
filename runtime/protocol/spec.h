/* What to run, and how, as it travels from the caller, through the supervisor, to init. */
#pragma once

#include <sys/ioctl.h>
#include <termios.h>

#include "base/channel.h"

enum {
	SPEC_MAX_BYTES = 4 << 20, /* of arguments and environment */
	SPEC_MAX_VARIABLES = 4096,
};

enum stream_kind {
	STREAM_NULL,
	STREAM_PIPE, /* the next descriptor */
	STREAM_TERMINAL,
	STREAM_MERGE,   /* standard error goes where standard output does */
	STREAM_CAPTURE, /* the supervisor makes a pipe, and keeps what comes out of it */
};

/* What the command's end means, as in a container. */
enum command_role {
	ROLE_ANY,
	ROLE_MAIN, /* every process is killed, and no other can start; files and output stay */
	ROLE_LAST, /* the sandbox ends */
};

struct spec_header {
	uint64_t timeout_ms; /* 0 for the policy's */
	uint32_t command;    /* its id, which the supervisor gives it */
	uint32_t argv_bytes;
	uint8_t streams[3], role, has_modes;
	uint8_t has_channel;  /* one more descriptor, after the pipes, becomes its 3 */
	struct termios modes; /* of the terminal, if there is one */
	struct winsize size;
};

/* It borrows everything that it names. */
struct spec {
	struct spec_header header;
	const char *cwd; /* or "" */
	struct buffer argv, env;
	int fds[MESSAGE_MAX_FDS];
	size_t fd_count;
};

/* Fills in a message, whose data is then the caller's to free. */
int spec_pack(struct spec *spec, struct message *message, struct sbx_error *err);
int spec_unpack(struct spec *spec, const struct message *message, struct sbx_error *err);

/* The number of descriptors that the command itself gets. */
size_t spec_count_fds(const struct spec *spec);

/* Makes a stream's pipe. Returns our end, non-blocking, and puts the other in the spec. */
int spec_add_pipe(struct spec *spec, int stream, struct sbx_error *err);
