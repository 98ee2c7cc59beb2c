/*
 * Messages between processes, over a SOCK_SEQPACKET socket: a type, an id, bytes and descriptors.
 * Each is one packet, so it arrives whole or not at all and no reader waits for the rest of one.
 * Bytes that do not fit travel in a memory file.
 */
#pragma once

#include <stdint.h>

#include "base/buffer.h"
#include "base/error.h"

enum {
	MESSAGE_MAX_FDS = 8,
	MESSAGE_INLINE_BYTES = 8192,
	MESSAGE_MAX_BYTES = 64 << 20,
};

struct message {
	uint32_t type, id;
	const void *data; /* when received: aligned for any struct, and a NUL follows it */
	size_t size;
	int fds[MESSAGE_MAX_FDS];
	size_t fd_count;
};

int channel_pair(int ends[2]);

/* Sets errno. Never raises SIGPIPE. */
int channel_send(int channel, const struct message *message);

#define channel_post(channel, ...) channel_send(channel, &(struct message){ __VA_ARGS__ })
#define WITH_BODY(object) .data = &(object), .size = sizeof(object)

/* 1 with a message, 0 at the end, -1 with errno: EBADMSG for a packet that is not a message. */
int channel_receive(int channel, struct message *message);

/* Closes the descriptors of a message that has been sent. */
void message_close_fds(struct message *message);

/* Frees a received message, and closes the descriptors that were not taken from it. */
void message_release(struct message *message);

#define auto_message CLEANUP(message_release) struct message

/* The struct that the bytes start with, or NULL if there are too few. */
#define message_body(message, type) \
	((message)->size >= sizeof(type) ? (const type *)(message)->data : NULL)

/* The list of strings that starts at this offset. It borrows the message's bytes. */
struct buffer message_strings(const struct message *message, size_t offset);

/* Fills in an error from a message whose body is one. Always -1. */
int message_failure(const struct message *message, struct sbx_error *err);
