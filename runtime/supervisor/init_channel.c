/*
 * The supervisor's end of the channel to init, which it does not trust. Init waits when it cannot
 * send, so the supervisor must never wait to send without also taking in what init has to say.
 */
#include "runtime/supervisor/init_channel.h"

#include <poll.h>

#include "runtime/protocol/files.h"
#include "runtime/supervisor/command.h"
#include "runtime/supervisor/refusals.h"
#include "runtime/supervisor/storage.h"

enum { WAIT_MS = 10000, MAX_BACKLOG = 8 * MAX_COMMANDS };

int init_channel_receive(struct sandbox *sandbox, struct message *message, struct sbx_error *err)
{
	struct buffer *backlog = &sandbox->backlog;
	int status = backlog->size ? 1 : channel_receive(sandbox->channel.fd, message);

	if (backlog->size) {
		memcpy(message, backlog->data, sizeof(*message));
		memmove(backlog->data, backlog->data + sizeof(*message),
			backlog->size -= sizeof(*message));
	}
	if (status == 0 && sandbox->loss.code)
		return fail_as(err, &sandbox->loss);
	if (status < 0)
		return fail_errno(err, "hear from the sandbox's init");
	if (status == 0)
		return fail(err, EPIPE, "the sandbox's init has ended");
	if (message->type == INIT_FILTER && message->fd_count && sandbox->refusals.fd < 0) {
		sandbox->refusals.fd = message->fds[--message->fd_count];
		if (watch_set(&sandbox->refusals, EPOLLIN) < 0)
			return fail_errno(err, "watch the filter");
	}
	return message->type == INIT_FAILED ? message_failure(message, err) : 0;
}

static void hear_channel(struct watch *watch)
{
	struct sandbox *sandbox = CONTAINER_OF(watch, struct sandbox, channel);

	do {
		auto_message message = { 0 };
		struct sbx_error err;

		if (init_channel_receive(sandbox, &message, &err) == 0)
			command_hear(sandbox, &message);
		else if (err.code != EAGAIN)
			sandbox_lose(sandbox, &err);
	} while (sandbox->backlog.size && !sandbox->lost);
}

static void hear_backlog(struct watch *timer)
{
	struct sandbox *sandbox = CONTAINER_OF(timer, struct sandbox, backlog_clock);

	timer_set(timer, 0);
	if (!sandbox->lost)
		hear_channel(&sandbox->channel);
}

void init_channel_open(struct sandbox *sandbox)
{
	sandbox->channel = watch_of(sandbox->loop, -1, hear_channel);
	sandbox->backlog_clock = watch_of(sandbox->loop, -1, hear_backlog);
	sandbox->refusals = watch_of(sandbox->loop, -1, refusals_hear);
}

int init_channel_listen(struct sandbox *sandbox, struct sbx_error *err)
{
	if (fcntl(sandbox->channel.fd, F_SETFL, O_NONBLOCK) < 0 ||
	    watch_set(&sandbox->channel, EPOLLIN) < 0)
		return fail_errno(err, "listen to init");
	return 0;
}

/* Init is under the filter too, and may be waiting on that. Returns the channel's events. */
static int await(struct sandbox *sandbox, short events, int wait_ms)
{
	struct pollfd both[] = { { sandbox->channel.fd, events, 0 },
				 { sandbox->refusals.fd, POLLIN, 0 } };

	if (poll(both, COUNT(both), wait_ms) > 0 && both[1].revents)
		refusals_hear(&sandbox->refusals);
	return both[0].revents;
}

/* Messages that arrive meanwhile are queued, since the caller may be in the middle of a change. */
int init_channel_send(struct sandbox *sandbox, const struct message *message)
{
	uint64_t deadline_us = 0;
	struct message heard;

	while (channel_send(sandbox->channel.fd, message) < 0) {
		if (errno != EAGAIN)
			return -1;
		deadline_us = deadline_us ? deadline_us : clock_now_us() + WAIT_MS * 1000ULL;
		if (clock_now_us() > deadline_us ||
		    sandbox->backlog.size > MAX_BACKLOG * sizeof(heard) ||
		    !buffer_reserve(&sandbox->backlog, sizeof(heard)) ||
		    timer_set(&sandbox->backlog_clock, 1) < 0) {
			sandbox_lose_later(sandbox,
					   &(struct sbx_error){
						   EPIPE, "the sandbox's init stopped answering" });
			errno = EPIPE;
			return -1;
		}
		if ((await(sandbox, POLLIN | POLLOUT, 100) & POLLIN) &&
		    channel_receive(sandbox->channel.fd, &heard) > 0)
			buffer_push(&sandbox->backlog, heard);
	}
	if (message->type == INIT_SPAWN ||
	    (message->type == INIT_FILE &&
	     file_request_writes(message->data.data, message->data.size))) {
		sandbox->writes++;
		storage_note_activity(sandbox);
	}
	return 0;
}

bool init_channel_ask(struct sandbox *sandbox, const struct message *request, int wait_ms)
{
	uint64_t deadline_us = clock_now_us() + (uint64_t)wait_ms * 1000;

	if (init_channel_send(sandbox, request) < 0)
		return false;
	while (clock_now_us() < deadline_us) {
		auto_message message = { 0 };

		if (!sandbox->backlog.size && !await(sandbox, POLLIN, wait_ms))
			continue;
		if (init_channel_receive(sandbox, &message, NO_ERROR) < 0)
			return false;
		if (message.type == INIT_DONE)
			return true;
		command_hear(sandbox, &message);
	}
	return false;
}

void init_channel_close(struct sandbox *sandbox)
{
	for_each_item(struct message, message, &sandbox->backlog)
		message_release(message);
	buffer_free(&sandbox->backlog);
	watch_close(&sandbox->channel);
	watch_close(&sandbox->backlog_clock);
	watch_close(&sandbox->refusals);
}
