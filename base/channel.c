/* Sends and receives messages. The receiver trusts nothing about a packet. */
#include "base/channel.h"

#include <sys/socket.h>

#include "base/fd.h"

struct header {
	uint32_t type, body_size;
	uint32_t size; /* of body and data; if too large, they are in the last descriptor */
};

union control {
	struct cmsghdr header;
	char room[CMSG_SPACE((MESSAGE_MAX_FDS + 1) * sizeof(int))];
};

int channel_pair(int ends[2])
{
	return socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends);
}

int channel_send(int channel, const struct message *message)
{
	size_t size = message->body_size + message->data.size;
	struct header header = { message->type, (uint32_t)message->body_size, (uint32_t)size };
	struct iovec parts[] = { { &header, sizeof(header) },
				 { (void *)message->body, message->body_size },
				 { message->data.data, message->data.size } };
	struct msghdr packet = { .msg_iov = parts, .msg_iovlen = COUNT(parts) };
	union control control = { 0 };
	int fds[MESSAGE_MAX_FDS + 1];
	size_t count = message->fd_count;
	auto_fd spill = -1;

	if (size > MESSAGE_MAX_BYTES || message->data.failed) {
		errno = message->data.failed ? ENOMEM : E2BIG;
		return -1;
	}
	memcpy(fds, message->fds, count * sizeof(int));
	if (size > MESSAGE_INLINE_BYTES) {
		if ((spill = fd_of_memory("", 0)) < 0 ||
		    fd_write_all(spill, message->body, message->body_size) < 0 ||
		    fd_write_all(spill, message->data.data, message->data.size) < 0)
			return -1;
		fds[count++] = spill;
		packet.msg_iovlen = 1;
	}
	if (count) {
		packet.msg_control = &control;
		packet.msg_controllen = CMSG_SPACE(count * sizeof(int));
		control.header.cmsg_level = SOL_SOCKET;
		control.header.cmsg_type = SCM_RIGHTS;
		control.header.cmsg_len = CMSG_LEN(count * sizeof(int));
		memcpy(CMSG_DATA(&control.header), fds, count * sizeof(int));
	}
	return TEMP_FAILURE_RETRY(sendmsg(channel, &packet, MSG_NOSIGNAL)) < 0 ? -1 : 0;
}

/* Only a memfd has seals, and reading one cannot block. */
static bool read_spill(int spill, char *data, size_t size)
{
	return fcntl(spill, F_GET_SEALS) >= 0 && pread(spill, data, size, 0) == (ssize_t)size;
}

/* Takes the packet's descriptors. One past the message's room goes to `last`. */
static bool take_fds(struct msghdr *packet, struct message *message, int *last)
{
	struct cmsghdr *control = CMSG_FIRSTHDR(packet);
	bool fits = true;

	if (!control || control->cmsg_level != SOL_SOCKET || control->cmsg_type != SCM_RIGHTS)
		return true;
	for (size_t i = 0; i < (control->cmsg_len - CMSG_LEN(0)) / sizeof(int); i++) {
		int fd;

		memcpy(&fd, CMSG_DATA(control) + i * sizeof(int), sizeof(int));
		if (i < MESSAGE_MAX_FDS) {
			message->fds[message->fd_count++] = fd;
		} else {
			fits = *last < 0;
			fd_close(last);
			*last = fd;
		}
	}
	return fits;
}

static int refuse(struct message *message, int code)
{
	message_release(message);
	errno = code;
	return -1;
}

int channel_receive(int channel, struct message *message)
{
	struct header header;
	char bytes[MESSAGE_INLINE_BYTES];
	struct iovec parts[] = { { &header, sizeof(header) }, { bytes, sizeof(bytes) } };
	union control control;
	struct msghdr packet = { .msg_iov = parts,
				 .msg_iovlen = COUNT(parts),
				 .msg_control = &control,
				 .msg_controllen = sizeof(control) };
	ssize_t got = TEMP_FAILURE_RETRY(recvmsg(channel, &packet, MSG_CMSG_CLOEXEC));
	auto_fd spill = -1;

	/* If the peer closed with our data unread, this error comes once, ahead of its messages. */
	if (got < 0 && errno == ECONNRESET)
		got = TEMP_FAILURE_RETRY(recvmsg(channel, &packet, MSG_CMSG_CLOEXEC));
	*message = (struct message){ 0 };
	if (got < 0)
		return -1;

	bool fits = take_fds(&packet, message, &spill);

	if (got == 0) {
		message_release(message);
		return 0;
	}
	if (packet.msg_flags & MSG_CTRUNC)
		return refuse(message, EMFILE);
	if (!fits || (size_t)got < sizeof(header) || (packet.msg_flags & MSG_TRUNC) ||
	    header.size > MESSAGE_MAX_BYTES || header.body_size > header.size)
		return refuse(message, EBADMSG);

	bool spilled = header.size > MESSAGE_INLINE_BYTES;
	char *data = malloc(header.size + 1);

	message->body = data;
	if (!data)
		return refuse(message, ENOMEM);
	if (spilled && spill < 0 && message->fd_count)
		spill = message->fds[--message->fd_count];
	if (spilled ? !read_spill(spill, data, header.size)
		    : (size_t)got != sizeof(header) + header.size)
		return refuse(message, EBADMSG);
	if (!spilled) {
		memcpy(data, bytes, header.size);
		explicit_bzero(bytes, header.size);
	}
	data[header.size] = '\0';
	message->type = header.type;
	message->body_size = header.body_size;
	message->data = buffer_of(data + message->body_size, header.size - message->body_size);
	return 1;
}

void message_close_fds(struct message *message)
{
	while (message->fd_count)
		fd_close(&message->fds[--message->fd_count]);
}

void message_release(struct message *message)
{
	message_close_fds(message);
	free((void *)message->body);
	*message = (struct message){ 0 };
}

int message_failure(const struct message *message, struct sbx_error *err)
{
	struct sbx_error foreign;

	if (message->data.size != sizeof(foreign))
		return fail(err, EBADMSG, "received a malformed error report");
	error_adopt(err, memcpy(&foreign, message->data.data, sizeof(foreign)));
	return -1;
}
