/* Collects a result within fixed bounds, and carries it between processes. */
#include "runtime/protocol/result.h"

#include <ctype.h>

#define PARTS(result)                                                                   \
	&(result)->denials, &(result)->traffic, &(result)->published, &(result)->error, \
		&(result)->principal, &(result)->extra, &(result)->output[0], &(result)->output[1]

enum { PART_COUNT = 8, CHECKED_PARTS = 4, MAX_OUTPUT_BYTES = 48 << 20 };

struct sbx_result result_take(struct sbx_result *result)
{
	struct sbx_result taken = *result;

	*result = (struct sbx_result){ 0 };
	return taken;
}

void result_free(struct sbx_result *result)
{
	struct buffer *parts[] = { PARTS(result) };

	for_each_row(part, parts)
		buffer_free(*part);
	result->summary = (struct summary){ 0 };
}

size_t result_output_room(uint64_t limit)
{
	return limit ? MIN(limit, MAX_OUTPUT_BYTES) : MAX_OUTPUT_BYTES;
}

void result_fail(struct sbx_result *result, const struct sbx_error *err)
{
	result->summary.ended = SBX_ENDED_ERROR;
	result->summary.exit_code = SBX_STATUS_REFUSED;
	result->summary.signal = 0;
	buffer_free(&result->error);
	buffer_printf(&result->error, "%s", err->message);
}

#define COPY_SAFELY(field, text) \
	text_escape(field, sizeof(field), text, strnlen(text, sizeof(field) - 1))

struct denial result_deny(struct sbx_result *result, unsigned reason, const char *target,
			  const char *detail, uint64_t count)
{
	struct denial denial = { .count = count, .reason = reason };

	COPY_SAFELY(denial.target, target);
	COPY_SAFELY(denial.detail, detail);
	for_each_item(struct denial, known, &result->denials)
		if (known->reason == reason && !strcmp(known->target, denial.target)) {
			known->count += count;
			return denial;
		}
	/* A flood of refused names must not crowd out what ended the command. */
	if (result->denials.size <
	    (MAX_DENIALS - (reason_can_flood(reason) ? 16U : 0)) * sizeof(denial))
		buffer_push(&result->denials, denial);
	else if (result->summary.dropped_denials < UINT32_MAX)
		result->summary.dropped_denials++;
	return denial;
}

static struct traffic *find_traffic(struct sbx_result *result, const char *target)
{
	for_each_item(struct traffic, known, &result->traffic)
		if (!strcmp(known->target, target))
			return known;
	return NULL;
}

void result_add_traffic(struct sbx_result *result, const struct traffic *traffic)
{
	struct traffic added = *traffic, *known;

	COPY_SAFELY(added.target, traffic->target);
	COPY_SAFELY(added.failure, traffic->failure);
	known = find_traffic(result, added.target);
	if (!known && result->traffic.size >= GATEWAY_MAX_DESTINATIONS * sizeof(added)) {
		print_into(added.target, "*");
		known = find_traffic(result, added.target);
	}
	if (!known) {
		buffer_push(&result->traffic, added);
		return;
	}
	known->connections += added.connections;
	known->failures += added.failures;
	if (added.failures)
		memcpy(known->failure, added.failure, sizeof(added.failure));
	known->sent_bytes += added.sent_bytes;
	known->received_bytes += added.received_bytes;
}

void result_note_dropped(struct sbx_result *result, uint64_t bytes, uint64_t limit)
{
	if (bytes)
		result_deny(result, DENIED_OUTPUT, "output", text_of_bytes(limit).text, bytes);
}

int sbx_result_status(const struct sbx_result *result)
{
	if (result->summary.ended == SBX_ENDED_TIMEOUT)
		return SBX_STATUS_TIMEOUT;
	return result->summary.signal ? 128 + result->summary.signal : result->summary.exit_code;
}

/* The body of REPLY_RESULT. The data is each of the parts. */
struct result_header {
	struct summary summary;
	uint32_t sizes[PART_COUNT];
};

int result_send(int channel, const struct sbx_result *result)
{
	const struct buffer *parts[] = { PARTS(result) };
	struct result_header header = { .summary = result->summary };
	auto_buffer data = { 0 };

	for (size_t i = 0; i < COUNT(parts); i++) {
		header.sizes[i] = (uint32_t)parts[i]->size;
		buffer_append(&data, *parts[i]);
	}
	return channel_post(channel, REPLY_RESULT, BODY_OF(header), .data = data);
}

static bool adopt(struct sbx_result *result, const struct sbx_result *foreign)
{
	struct sbx_error error;

	for_each_item(struct denial, denial, &foreign->denials) {
		if (denial->reason >= REASONS)
			return false;
		result_deny(result, denial->reason, denial->target, denial->detail, denial->count);
	}
	for_each_item(struct traffic, traffic, &foreign->traffic)
		result_add_traffic(result, traffic);
	buffer_append(&result->published, foreign->published);
	if (foreign->error.size) {
		error_set(&error, 0, "%s", foreign->error.data);
		buffer_printf(&result->error, "%s", error.message);
	}
	for (size_t i = 0; *result->summary.kept && i < sizeof(result->summary.kept); i++)
		if (!isxdigit((unsigned char)result->summary.kept[i]))
			return false;
	return result->summary.ended <= SBX_ENDED_ERROR && (unsigned)result->summary.signal < 128;
}

int result_unpack(struct sbx_result *result, const struct message *reply, struct sbx_error *err)
{
	const struct result_header *header = message_body(reply, result_header);
	auto_result foreign = { 0 };
	struct buffer *checked[] = { PARTS(&foreign) }, *parts[] = { PARTS(result) };
	size_t at = 0, i = 0;

	memcpy(parts, checked, CHECKED_PARTS * sizeof(struct buffer *));
	for (; header && i < PART_COUNT && header->sizes[i] <= reply->data.size - at;
	     at += header->sizes[i++]) {
		buffer_add(parts[i], reply->data.data + at, header->sizes[i]);
		if (parts[i]->failed)
			return fail_memory(err);
	}
	if (i == PART_COUNT)
		result->summary = header->summary;
	return i == PART_COUNT && adopt(result, &foreign)
		       ? 0
		       : fail(err, EBADMSG, "received a malformed result");
}
