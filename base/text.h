/* Showing text safely, and reading the numbers that people type. */
#pragma once

#include "base/error.h"

/* For a function to return: it has room for a host name and a port. */
struct short_text {
	char text[264];
};

struct short_text text_of(const char *format, ...) PRINTF_LIKE(1);

/* The length of the UTF-8 character at the start, or 0 if there is none. */
size_t text_character_length(const char *text, size_t size, uint32_t *code);

/* Copies text, with \xNN for each byte that is a control or not valid UTF-8. Cuts it to fit. */
void text_escape(char *out, size_t room, const char *text, size_t size);

/* What follows the prefix, or NULL if the text does not start with it. */
const char *text_after(const char *text, const char *prefix);

/* The index of a word in a list that the separators divide, or -1. */
int text_find(const char *list, const char *word, const char *separators, bool any_case);

/* Whether a word matches one of some patterns, which spaces divide. Each may have one `*`. */
bool text_matches(const char *patterns, const char *word);

#define text_lists(list, word, separators) (text_find(list, word, separators, false) >= 0)
#define text_has_only(text, characters) (!(text)[strspn(text, characters)])
#define DIGITS "0123456789"
#define HEX_DIGITS DIGITS "abcdef"
#define ALPHANUMERIC "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ" DIGITS

/* The number after the first line that starts with the key and a space; 0 without one. */
uint64_t text_field(const char *lines, const char *key);

/* Turns each %XX into its byte. `out` may be the text itself. False if that gives a NUL. */
bool text_decode_percents(const char *text, size_t size, char *out);

/* The edit distance between two short names. */
size_t text_distance(const char *left, const char *right);

/* Decimal digits and nothing else, up to a maximum. */
bool text_to_count(const char *text, size_t size, uint64_t max, uint64_t *count);

int text_to_bytes(const char *text, uint64_t *bytes, struct sbx_error *err);
int text_to_ms(const char *text, uint64_t *ms, struct sbx_error *err);
int text_to_thousandths(const char *text, uint64_t *thousandths, struct sbx_error *err);

/* The shortest text that the functions above read back as the same value. */
struct short_text text_of_bytes(uint64_t bytes);
struct short_text text_of_ms(uint64_t ms);
