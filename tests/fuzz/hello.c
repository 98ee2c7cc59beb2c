/* TLS hellos. The input is tried as it is, and as a handshake message in records of several sizes.
 */
#include "tests/fuzz/findings.h"

enum {
	MAX_BYTES = INSPECT_MAX_BYTES / 8 /* so that a record for each byte still fits */
};

static struct verdict judge_in_records(const uint8_t *data, size_t size, size_t step)
{
	auto_buffer records = { 0 };

	for (size_t at = 0; at < size; at += step) {
		size_t part = size - at < step ? size - at : step;

		buffer_add(&records, (uint8_t[]){ 22, 3, 1, (uint8_t)(part >> 8), (uint8_t)part },
			   5);
		buffer_add(&records, data + at, part);
	}
	return judge(records.data, records.size);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	judge_as_it_grows(data, size);
	if (size <= 5 || size > MAX_BYTES)
		return 0;

	/* Without a record's header, so that the same seeds serve both ways. */
	struct verdict whole = judge_in_records(data + 5, size - 5, size);

	assert(whole.finding != FOUND_UNSURE);
	assert(are_same(whole, judge_in_records(data + 5, size - 5, 1)));
	assert(are_same(whole, judge_in_records(data + 5, size - 5, 2 + data[size - 1])));
	return 0;
}
