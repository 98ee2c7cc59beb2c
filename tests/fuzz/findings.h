/* What holds for inspect(), whatever the protocol. */
#pragma once

#include "netfilter/gateway/inspect.h"
#include "tests/fuzz/fuzz.h"

struct verdict {
	enum finding finding;
	struct short_text host;
};

static inline bool is_final(struct verdict verdict)
{
	return verdict.finding != FOUND_INCOMPLETE && verdict.finding != FOUND_UNSURE;
}

static inline bool are_same(struct verdict one, struct verdict other)
{
	return one.finding == other.finding && !strcmp(one.host.text, other.host.text);
}

/* A host that is found is in its one spelling: reading it again changes nothing. */
static inline struct verdict judge(const void *data, size_t size)
{
	auto_free unsigned char *copy = fuzz_copy(data, size);
	struct host host, again;
	struct verdict verdict = { inspect(copy, size, &host) };

	if (verdict.finding == FOUND_HOST) {
		verdict.host = host_format(&host);

		bool read = host_parse(verdict.host.text, strlen(verdict.host.text), &again,
				       &(uint16_t){ 0 });

		assert(read && !strcmp(host_format(&again).text, verdict.host.text));
	}
	return verdict;
}

/* A verdict never changes when more bytes follow, and bytes that are held are never let go unsure.
 */
static inline struct verdict judge_as_it_grows(const void *data, size_t size)
{
	struct verdict before = judge(data, 0);

	for (size_t cut = size % (size / 64 + 1); cut <= size; cut += size / 64 + 1) {
		struct verdict now = judge(data, cut);

		assert(!is_final(before) || are_same(before, now));
		assert(before.finding != FOUND_INCOMPLETE || now.finding != FOUND_UNSURE);
		before = now;
	}
	return before;
}
