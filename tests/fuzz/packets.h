/*
 * What the targets that send messages share. An input is packets with "||" between them. Each has
 * four bytes, then its body, and then "::" and its data if it has any. The four bytes are:
 *
 * 1. The type: from '0', counted from the first of its protocol; 'F' for REPLY_FAILED and
 *    INIT_FAILED; 'R' for a raw packet, of which all that follows the four is sent as it is.
 * 2. The size of the body, in units of 4 bytes. It is cut or padded with zeroes to fit.
 * 3. The least size of the data, in units of 8 bytes. It is padded with zeroes too.
 * 4. Extras. The low three bits are a count of descriptors; the next pads the data further, so that
 *    it travels in a memfd; the next two are for the target to use.
 */
#pragma once

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "base/channel.h"
#include "runtime/protocol/control.h"
#include "tests/fuzz/fuzz.h"

enum { PACKET_HEADER_BYTES = 4 };

struct packets {
	const uint8_t *at, *end;
};

struct packet {
	uint8_t type, body_units, data_units, extras;
	struct buffer bytes; /* all that follows those four */
};

/* Takes the bytes up to the next separator, which has two characters, off the front of `rest`. */
static inline struct buffer take_until(struct buffer *rest, const char *separator)
{
	const char *gap = memmem(rest->data, rest->size, separator, 2);
	struct buffer part = buffer_of(rest->data, gap ? (size_t)(gap - rest->data) : rest->size);
	size_t taken = part.size + (gap ? 2 : 0);

	*rest = buffer_of(rest->data + taken, rest->size - taken);
	return part;
}

static inline bool packets_next(struct packets *packets, struct packet *packet)
{
	const uint8_t *at = packets->at;

	if (packets->end - at < PACKET_HEADER_BYTES)
		return false;

	struct buffer rest = buffer_of(at + PACKET_HEADER_BYTES,
				       (size_t)(packets->end - at) - PACKET_HEADER_BYTES);

	*packet = (struct packet){ at[0], at[1], at[2], at[3], take_until(&rest, "||") };
	packets->at = (const uint8_t *)rest.data;
	return true;
}

/* A pipe that has ended, or a small file. */
static inline int some_descriptor(bool file)
{
	int ends[2];

	if (file) {
		ends[0] = memfd_create("fuzz", MFD_CLOEXEC);
		assert(pwrite(ends[0], "text", 4, 0) == 4);
	} else {
		assert(pipe2(ends, O_NONBLOCK | O_CLOEXEC) == 0 && write(ends[1], "text", 4) == 4);
		close(ends[1]);
	}
	return ends[0];
}

/* The peer may have hung up, which is its right. */
static inline void packet_send(int channel, uint32_t first_type, const struct packet *packet,
			       bool files)
{
	if (packet->type == 'R') {
		send(channel, packet->bytes.data, packet->bytes.size, MSG_NOSIGNAL);
		return;
	}

	struct buffer data = packet->bytes, body = take_until(&data, "::");
	size_t size = MAX(data.size, packet->data_units * 8UL) +
		      (packet->extras & 8 ? MESSAGE_INLINE_BYTES : 0);
	auto_free char *padded = calloc(size + 1, 1);
	size_t body_size = packet->body_units * 4UL;
	char fields[UINT8_MAX * 4] = "";

	assert(padded);

	CLEANUP(message_close_fds)
	struct message message = {
		.type = packet->type == 'F' ? REPLY_FAILED : first_type + packet->type - '0',
		.body = memcpy(fields, body.data, MIN(body.size, body_size)),
		.body_size = body_size,
		.data = buffer_of(memcpy(padded, data.data, data.size), size),
	};

	while (message.fd_count < (packet->extras & 7U))
		message.fds[message.fd_count++] = some_descriptor(files);
	channel_send(channel, &message);
}
