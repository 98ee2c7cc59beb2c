/*
 * What the targets that send messages share. An input is packets with "||" between them.
 * Each starts with three bytes, and the rest is its body:
 *
 *   a type    from '0', counted from the first of its protocol; 'F' for REPLY_FAILED; 'R' for a
 * raw packet, whose body is all that is sent an id     a digit, or any other byte extras    the low
 * three bits are a count of descriptors; the next pads the body, so that it travels in a memory
 * file; the next two are for the target to use
 */
#pragma once

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "base/channel.h"
#include "runtime/protocol/control.h"
#include "tests/fuzz/fuzz.h"

struct packets {
	const uint8_t *at, *end;
};

struct packet {
	uint8_t type, id, extras;
	const uint8_t *body;
	size_t size;
};

static inline bool packets_next(struct packets *packets, struct packet *packet)
{
	const uint8_t *at = packets->at;

	if (packets->end - at < 3)
		return false;

	const uint8_t *gap = memmem(at + 3, (size_t)(packets->end - at - 3), "||", 2);

	*packet = (struct packet){ at[0], at[1], at[2], at + 3,
				   (size_t)((gap ? gap : packets->end) - at - 3) };
	packets->at = gap ? gap + 2 : packets->end;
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
	CLEANUP(message_close_fds) struct message message = { .id = (uint8_t)(packet->id - '0') };
	size_t padding = packet->extras & 8 ? MESSAGE_INLINE_BYTES : 0;
	auto_free char *body = calloc(packet->size + padding + 1, 1);

	if (packet->type == 'R') {
		send(channel, packet->body, packet->size, MSG_NOSIGNAL);
		return;
	}
	assert(body);
	message.type = packet->type == 'F' ? REPLY_FAILED : first_type + packet->type - '0';
	message.data = memcpy(body, packet->body, packet->size);
	message.size = packet->size + padding;
	while (message.fd_count < (packet->extras & 7U))
		message.fds[message.fd_count++] = some_descriptor(files);
	channel_send(channel, &message);
}
