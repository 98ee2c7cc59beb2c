/* Which host a TLS hello or an HTTP request names. */
#include <criterion/criterion.h>

#include "netfilter/gateway/inspect.h"

#define BYTES(text) text, sizeof(text) - 1
#define SERVER_NAME "\0\0\0\x0b\0\x09\0\0\6A.test"
#define OTHER_EXTENSION "\0\x2b\0\3\2\3\4"

/* The host, or a word for any other finding. The input is copied so that an overrun is noticed. */
static struct short_text verdict(const void *bytes, size_t size)
{
	static const struct short_text words[] = { [FOUND_NOTHING] = { "nothing" },
						   [FOUND_MALFORMED] = { "malformed" },
						   [FOUND_INCOMPLETE] = { "incomplete" },
						   [FOUND_UNSURE] = { "unsure" } };
	auto_free unsigned char *copy = malloc(size ? size : 1);
	struct host host;

	cr_assert(copy);
	enum finding finding = inspect(memcpy(copy, bytes, size), size, &host);

	return finding == FOUND_HOST ? host_format(&host) : words[finding];
}

/* Each shorter input must give the same verdict, or none yet. */
static void expect_verdict(const char *bytes, size_t size, const char *expected)
{
	cr_expect_str_eq(verdict(bytes, size).text, expected, "%s, not %s, for %.*s",
			 verdict(bytes, size).text, expected, (int)size, bytes);
	for (size_t cut = 0; cut < size; cut++) {
		struct short_text early = verdict(bytes, cut);

		if (strcmp(early.text, "incomplete") != 0 && strcmp(early.text, "unsure") != 0)
			cr_assert_str_eq(early.text, verdict(bytes, size).text, "cut at %zu", cut);
	}
}

static void add_length(struct buffer *out, size_t size)
{
	buffer_add(out, (unsigned char[]){ size >> 8, size }, 2);
}

/* A hello with these extensions, in records of at most `step` bytes. */
static struct buffer hello(const char *extensions, size_t size, size_t step)
{
	auto_buffer body = { 0 };
	struct buffer records = { 0 };

	buffer_add(&body, BYTES("\1\0"));
	add_length(&body, 43 + size);
	buffer_add(&body, BYTES("\3\3"
				"0123456789abcdef0123456789abcdef"
				"\0"
				"\0\2\x13\1"
				"\1\0"));
	add_length(&body, size);
	buffer_add(&body, extensions, size);
	for (size_t at = 0; at < body.size; at += step) {
		size_t part = body.size - at < step ? body.size - at : step;

		buffer_add(&records, BYTES("\x16\3\1"));
		add_length(&records, part);
		buffer_add(&records, body.data + at, part);
	}
	return records;
}

Test(inspect, a_hello_gives_one_verdict_in_records_of_any_size)
{
	static const struct {
		const char *extensions;
		size_t size;
		const char *verdict;
	} rows[] = {
		{ BYTES(SERVER_NAME), "a.test" },
		{ BYTES(OTHER_EXTENSION SERVER_NAME OTHER_EXTENSION), "a.test" },
		{ BYTES("\0\0\0\x0d\0\x0b\0\0\x08"
			"10.0.0.1"),
		  "10.0.0.1" },
		{ BYTES(""), "nothing" },
		{ BYTES(OTHER_EXTENSION), "nothing" },
		{ BYTES(SERVER_NAME SERVER_NAME), "malformed" },
		{ BYTES(SERVER_NAME "\0"), "malformed" },
		{ BYTES("\0\0\0\x0a\0\x08\0\0\1x\0\0\1y"), "malformed" }, /* two names */
		{ BYTES("\0\0\0\x08\0\6\0\0\3x\0y"), "malformed" },
		{ BYTES("\0\0\0\6\0\4\1\0\1x"), "malformed" }, /* not a host name */
		{ BYTES("\0\0\0\6\0\4\0\0\2x"), "malformed" }, /* longer than its list */
		{ BYTES("\0\0\0\5\0\3\0\0\0"), "malformed" },
	};

	for (size_t i = 0; i < COUNT(rows); i++)
		for (size_t step = 1; step < 80; step++) {
			auto_buffer input = hello(rows[i].extensions, rows[i].size, step);

			expect_verdict(input.data, input.size, rows[i].verdict);
		}
}

Test(inspect, no_other_record_may_come_before_or_within_a_hello)
{
	static const struct {
		const char *bytes;
		size_t size;
	} unexpected[] = { { BYTES("\x15\3\1\0\2\1\x5a") },
			   { BYTES("\x14\3\1\0\1\1") },
			   { BYTES("\x16\3\1\0\0") } };
	auto_buffer whole = hello(BYTES(SERVER_NAME), 10);

	for (size_t i = 0; i < COUNT(unexpected); i++)
		for (size_t at = 0; at <= 15; at += 15) {
			auto_buffer input = { 0 };

			buffer_add(&input, whole.data, at);
			buffer_add(&input, unexpected[i].bytes, unexpected[i].size);
			buffer_add(&input, whole.data + at, whole.size - at);
			expect_verdict(input.data, input.size, "malformed");
		}
}

/* RFC 8446, 5.1: a record's version "MUST be ignored for all purposes". */
Test(inspect, an_odd_record_version_does_not_hide_a_hello)
{
	auto_buffer input = hello(BYTES(SERVER_NAME), 1000);

	if (!input.data)
		abort();
	for (input.data[1] = 0; input.data[1] < 16; input.data[1]++) {
		struct short_text found = verdict(input.data, input.size);

		cr_assert(!strcmp(found.text, "a.test") || !strcmp(found.text, "malformed"),
			  "version %d: %s", input.data[1], found.text);
	}
}

Test(inspect, requests_and_other_protocols)
{
	static const char *const rows[][2] = {
		{ "GET / HTTP/1.1\r\nHost: a.test\r\n\r\n", "a.test" },
		{ "\r\nget\t/\thttp/1.1\nhOST:\tA.test.:80 \n\n", "a.test" },
		{ "GET / HTTP/1.1\r\nHost : a.test\r\n\r\n", "a.test" },
		{ "GET / HTTP/1.1\r\nX: y\r\n Host: a.test\r\n\r\n", "a.test" },
		{ "GET / HTTP/1.1\r\nHost: [2001:DB8::1]:80\r\n\r\n", "[2001:db8::1]" },
		{ "GET http://a.test?x HTTP/1.0\r\n\r\n", "a.test" },
		{ "GET http://a.test/ HTTP/1.1\r\nHost: A.test:80\r\n\r\n", "a.test" },
		{ "GET /?to=http://b.test/ HTTP/1.1\r\nHost: a.test\r\n\r\n", "a.test" },
		{ "CONNECT a.test:443 HTTP/1.1\r\n\r\n", "a.test" },
		{ "OPTIONS * HTTP/1.1\r\nHostname: b.test\r\nHost: a.test\r\n\r\n", "a.test" },
		{ "POST / HTTP/1.1\r\nHost: a.test\r\n\r\nHost: b.test\r\n\r\n", "a.test" },
		{ "GET http://a.test/\r\n", "a.test" },
		{ "GET key\r\n", "nothing" },
		{ "GET / HTTP/1.0\r\n\r\n", "nothing" },
		{ "GET / HTTP/1.1\r\nHost: a.test\r\nHost: b.test\r\n\r\n", "malformed" },
		{ "GET / HTTP/1.1\r\nHost:\r\nHost: b.test\r\n\r\n", "malformed" },
		{ "GET http://b.test/ HTTP/1.1\r\nHost: a.test\r\n\r\n", "malformed" },
		{ "GET http://a.test@b.test/ HTTP/1.0\r\n\r\n", "malformed" },
		{ "GET / HTTP/1.1\r\nHost: a.test, b.test\r\n\r\n", "malformed" },
		{ "GET / HTTP/1.1\r\nHost: a.test\r\n .b.test\r\n\r\n", "malformed" },
		{ "GET / HTTP/1.1\r\nX: y\rHost: b.test\r\n\r\n", "malformed" },
		{ "GET / HTTP/1.1\rHost: b.test\r\n\r\n", "malformed" },
		{ "GET / HTTP/1.1\r\nHost: a.test\r\n", "incomplete" },
		{ "GET / HTTP/1.1", "unsure" },
		{ "SSH-2.0-OpenSSH_9.2\r\n", "nothing" },
		{ "*1\r\n$4\r\nPING\r\n", "nothing" },
		{ "EHLO b.test\r\n", "nothing" },
		{ "{\"json\"", "nothing" },
		{ "\x80\1", "nothing" },
	};

	for (size_t i = 0; i < COUNT(rows); i++)
		expect_verdict(rows[i][0], strlen(rows[i][0]), rows[i][1]);
}

Test(inspect, a_head_may_fill_the_room_but_no_more)
{
	static const char form[] = "GET / HTTP/1.1\r\nX: %0*d\r\nHost: a.test\r\n\r\n";

	for (int over = 0; over <= 1; over++) {
		auto_buffer input = { 0 };

		buffer_printf(&input, form, INSPECT_MAX_BYTES - (int)strlen(form) + 4 + over, 0);
		cr_assert_eq(input.size, (size_t)INSPECT_MAX_BYTES + over);
		cr_expect_str_eq(verdict(input.data, input.size).text,
				 over ? "malformed" : "a.test");
	}
}
