/*
 * Carries a copy between two processes. An item is one message, and a regular file goes as a
 * descriptor, so the kernel moves its bytes. The sender's last message says how reading went, and
 * the receiver's only message how writing did. No directory's descriptor ever crosses.
 */
#include "base/copy.h"

#include "base/channel.h"

/* A failure is type 0, as on every channel. */
enum { COPY_FAILED, COPY_DONE, COPY_ITEM };

struct sender {
	struct copy_sink sink;
	int channel;
};

static int await_verdict(int channel, struct sbx_error *err)
{
	auto_message verdict = { 0 };

	if (channel_receive(channel, &verdict) <= 0)
		return fail(err, EPIPE, "the copy was cut short");
	return verdict.type == COPY_DONE ? 0 : message_failure(&verdict, err);
}

/* If the receiver has given up, its verdict says why. */
static int pass_on(int channel, const struct message *message, struct sbx_error *err)
{
	if (channel_send(channel, message) == 0)
		return 0;
	if ((errno == EPIPE || errno == ECONNRESET) && await_verdict(channel, err) < 0)
		return -1;
	return fail_errno(err, "pass a file on");
}

static int send_item(struct copy_sink *sink, const struct copy_item *item, struct sbx_error *err)
{
	auto_buffer data = { 0 };

	strings_add_all(&data,
			WORDS(item->name ? item->name : "", item->target ? item->target : ""));
	buffer_append(&data, item->attributes);
	return pass_on(
		CONTAINER_OF(sink, struct sender, sink)->channel,
		MESSAGE(COPY_ITEM, BODY_OF(item->status), data, { item->file }, item->file >= 0),
		err);
}

static int conclude(int channel, int status, const struct sbx_error *err)
{
	if (status < 0)
		channel_post(channel, COPY_FAILED, WITH_ERROR(err));
	else
		channel_post(channel, COPY_DONE);
	return status;
}

int copy_send(int tree, int channel, struct sbx_error *err)
{
	struct sender sender = { { send_item }, channel };

	return conclude(channel, copy_read(tree, NULL, &sender.sink, err), err) < 0
		       ? -1
		       : await_verdict(channel, err);
}

static int take_item(const struct message *message, struct copy_sink *sink, struct sbx_error *err)
{
	const struct stat *status = message_body(message, stat);
	const char *name = strings_next(&message->data, NULL);
	const char *target = name ? strings_next(&message->data, name) : NULL;

	if (!status || !target)
		return fail(err, EBADMSG, "received a malformed tree");

	const char *rest = strings_next(&message->data, target);
	const char *end = message->data.data + message->data.size;

	return sink->take(sink,
			  &(struct copy_item){ *name ? name : NULL, *status, target,
					       message->fd_count ? message->fds[0] : -1,
					       buffer_of(rest, rest ? (size_t)(end - rest) : 0) },
			  err);
}

static int take_items(int channel, struct copy_sink *sink, struct sbx_error *err)
{
	for (;;) {
		auto_message message = { 0 };

		if (channel_receive(channel, &message) <= 0)
			return fail(err, EPIPE, "the copy was cut short");
		if (message.type != COPY_ITEM)
			return message.type == COPY_DONE ? 0 : message_failure(&message, err);
		if (take_item(&message, sink, err) < 0)
			return -1;
	}
}

int copy_receive(int channel, struct copy_sink *sink, struct sbx_error *err)
{
	return conclude(channel, take_items(channel, sink, err), err);
}

int copy_forward(int from, int to, struct sbx_error *err)
{
	struct sender sender = { { send_item }, to };

	return conclude(to, copy_receive(from, &sender.sink, err), err) < 0
		       ? -1
		       : await_verdict(to, err);
}
