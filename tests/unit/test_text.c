/* Sizes, times and escaping. */
#include <criterion/criterion.h>

#include "base/scope.h"
#include "base/text.h"

Test(text, sizes_are_binary_however_they_are_spelt)
{
	static const struct {
		const char *text;
		uint64_t bytes;
	} rows[] = { { "512M", 512 << 20 },   { "512MB", 512 << 20 }, { "512MiB", 512 << 20 },
		     { "512 mb", 512 << 20 }, { "1.5g", 3ULL << 29 }, { ".5k", 512 },
		     { "1000", 1000 },        { "2T", 2ULL << 40 } };
	struct sbx_error err;
	uint64_t bytes;

	for (size_t i = 0; i < COUNT(rows); i++) {
		cr_assert_eq(text_to_bytes(rows[i].text, &bytes, &err), 0, "%s", rows[i].text);
		cr_expect_eq(bytes, rows[i].bytes, "%s", rows[i].text);
		cr_assert_eq(text_to_bytes(text_of_bytes(bytes).text, &bytes, &err), 0);
		cr_expect_eq(bytes, rows[i].bytes, "%s, printed and read back", rows[i].text);
	}
}

Test(text, what_is_no_size_is_refused)
{
	static const char *const rows[] = { "",     "M",    "512Q", "-1",    "1e9",
					    "0x10", "1,5G", "1.",   "1.2.3", "99999999999T" };
	struct sbx_error err;
	uint64_t bytes;

	for (size_t i = 0; i < COUNT(rows); i++)
		cr_expect_eq(text_to_bytes(rows[i], &bytes, &err), -1, "%s", rows[i]);
}

Test(text, times)
{
	static const struct {
		const char *text;
		uint64_t ms;
	} rows[] = { { "30", 30000 },  { "0.5", 500 },    { "500ms", 500 },
		     { "5m", 300000 }, { "2h", 7200000 }, { "0.0001", 1 } };
	struct sbx_error err;
	uint64_t ms;

	for (size_t i = 0; i < COUNT(rows); i++) {
		cr_assert_eq(text_to_ms(rows[i].text, &ms, &err), 0, "%s", rows[i].text);
		cr_expect_eq(ms, rows[i].ms, "%s", rows[i].text);
	}
}

Test(text, only_what_could_steer_a_terminal_is_escaped)
{
	static const char *const rows[][2] = {
		{ "caf\xc3\xa9 \xf0\x9f\x98\x80", "caf\xc3\xa9 \xf0\x9f\x98\x80" },
		{ "a\x1b[2J\n", "a\\x1b[2J\\x0a" },
		{ "\xc2\x9b", "\\xc2\\x9b" },
		{ "\xc0\xaf", "\\xc0\\xaf" },
		{ "\xed\xa0\x80", "\\xed\\xa0\\x80" },
		{ "\xe2\x80\xa8", "\\xe2\\x80\\xa8" },
		{ "cut \xe2\x82", "cut \\xe2\\x82" },
	};
	char out[64];

	for (size_t i = 0; i < COUNT(rows); i++) {
		text_escape(out, sizeof(out), rows[i][0], strlen(rows[i][0]));
		cr_expect_str_eq(out, rows[i][1]);
	}
	text_escape(out, 5, "abc\xc3\xa9", 5);
	cr_expect_str_eq(out, "abc", "a character is never cut in half");
}

Test(text, a_word_is_found_whole_and_by_its_index)
{
	cr_expect_eq(text_find("rw|ro|cow", "cow", "|", false), 2);
	cr_expect_eq(text_find("rw|ro|cow", "RO", "|", true), 1);
	cr_expect_eq(text_find("rw|ro|cow", "RO", "|", false), -1);
	cr_expect_eq(text_find("rw|ro|cow", "co", "|", true), -1);
	cr_expect_eq(text_find("rw|ro|cow", "cows", "|", true), -1);
	cr_expect_eq(text_find("rw|ro|cow", "rw|ro", "|", true), -1);
	cr_expect_eq(text_find("rw|ro|cow", "", "|", true), -1);
}
