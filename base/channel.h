/*
 * Messages between processes, over a SOCK_SEQPACKET socket. Each is one packet, so it arrives whole
 * or not at all and no reader waits for the rest of one. What does not fit travels in a memfd.
 */
#pragma once

#include "base/buffer.h"

enum {
	MESSAGE_MAX_FDS = 8,
	MESSAGE_INLINE_BYTES = 32 << 10,
	MESSAGE_MAX_BYTES = 64 << 20,
	HELPER_CHANNEL = 3, /* the descriptor at which a helper program finds its channel */
};

struct message {
	uint32_t type;
	const void *body; /* the struct of named fields that goes with this type, if it has one */
	size_t body_size;
	struct buffer data; /* the rest. When received, a NUL ends it, and a body unaligns it */
	int fds[MESSAGE_MAX_FDS];
	size_t fd_count;
};

#define MESSAGE(...) (&(struct message){ __VA_ARGS__ })
#define BODY(name, ...) .body = &(struct name){ __VA_ARGS__ }, .body_size = sizeof(struct name)
#define BODY_OF(object) .body = &(object), .body_size = sizeof(object)

/* The body, or NULL if it is not such a struct. */
#define message_body(message, name) \
	((message)->body_size == sizeof(struct name) ? (const struct name *)(message)->body : NULL)

int channel_pair(int ends[2]);

/* Sets errno. Never raises SIGPIPE. */
int channel_send(int channel, const struct message *message);
#define channel_post(channel, ...) channel_send(channel, MESSAGE(__VA_ARGS__))

/* 1 with a message, 0 at the end, -1 with errno: EBADMSG for a packet that is not a message. */
int channel_receive(int channel, struct message *message);

/* Closes the descriptors of a message that has been sent. */
void message_close_fds(struct message *message);

/* Frees a received message, and closes the descriptors that were not taken from it. */
void message_release(struct message *message);

#define auto_message CLEANUP(message_release) struct message

/* An error travels as a message's data. message_failure reads it back, and is always -1. */
#define WITH_ERROR(err) .data = buffer_of(err, sizeof(struct sbx_error))
int message_failure(const struct message *message, struct sbx_error *err);
