/* Text helpers. None depends on the locale, which a library must not change. */
#include "base/text.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdarg.h>
#include <string.h>

#include "base/scope.h"

struct short_text text_of(const char *format, ...)
{
	struct short_text out;
	va_list args;

	va_start(args, format);
	vsnprintf(out.text, sizeof(out.text), format, args);
	va_end(args);
	return out;
}

size_t text_character_length(const char *text, size_t size, uint32_t *code)
{
	static const uint32_t min[] = { 0, 0, 0x80, 0x800, 0x10000 };
	unsigned char first = (unsigned char)*text;
	size_t length = first >= 0xf0 ? 4 : first >= 0xe0 ? 3 : 2;

	*code = first;
	if (first < 0x80)
		return 1;
	if (first < 0xc0 || first > 0xf4 || length > size)
		return 0;
	*code &= 0x7fU >> length;
	for (size_t i = 1; i < length; i++) {
		if ((text[i] & 0xc0) != 0x80)
			return 0;
		*code = *code << 6 | (text[i] & 0x3f);
	}
	return *code < min[length] || *code > 0x10ffff || (*code >= 0xd800 && *code <= 0xdfff)
		       ? 0
		       : length;
}

/* The length of the character at the start, or 0 if it is broken or could steer a terminal. */
static size_t harmless_length(const char *text, size_t size)
{
	uint32_t code;
	size_t length = text_character_length(text, size, &code);
	bool control = code < 0x20 || (code >= 0x7f && code < 0xa0);
	bool reorders = (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);

	return control || reorders ? 0 : length;
}

void text_escape(char *out, size_t room, const char *text, size_t size)
{
	size_t used = 0;

	for (size_t at = 0; at < size;) {
		size_t length = harmless_length(text + at, size - at);

		if (used + (length ? length : 4) >= room)
			break;
		if (length)
			memcpy(out + used, text + at, length);
		else
			snprintf(out + used, 5, "\\x%02x", (unsigned char)text[at]);
		used += length ? length : 4;
		at += length ? length : 1;
	}
	out[used] = '\0';
}

const char *text_after(const char *text, const char *prefix)
{
	size_t length = strlen(prefix);

	return strncmp(text, prefix, length) ? NULL : text + length;
}

/* strncasecmp follows the locale, and in a Turkish one "i" is not "I". */
int text_find(const char *list, const char *word, const char *separators, bool any_case)
{
	for (int index = 0; *list; index++) {
		size_t length = strcspn(list, separators), same = 0;

		while (same < length &&
		       (list[same] == word[same] ||
			(any_case && word[same] >= 'A' && (list[same] ^ word[same]) == 'a' - 'A')))
			same++;
		if (same == length && !word[same])
			return index;
		list += length + (list[length] != '\0');
	}
	return -1;
}

bool text_matches(const char *patterns, const char *word)
{
	size_t size = strlen(word);

	for (const char *end; *patterns; patterns = end + (*end != '\0')) {
		end = strchrnul(patterns, ' ');
		if (*patterns != *word && *patterns != '*')
			continue;

		const char *star = memchr(patterns, '*', (size_t)(end - patterns));
		size_t head = (size_t)((star ? star : end) - patterns);
		size_t tail = star ? (size_t)(end - star - 1) : 0;

		if ((star ? head + tail <= size : head == size) && !memcmp(word, patterns, head) &&
		    !memcmp(word + size - tail, end - tail, tail))
			return true;
	}
	return false;
}

uint64_t text_field(const char *lines, const char *key)
{
	while (lines && *lines) {
		const char *rest = text_after(lines, key);

		if (rest && *rest == ' ')
			return strtoull(rest, NULL, 10);
		lines = strchrnul(lines, '\n');
		lines += *lines != '\0';
	}
	return 0;
}

size_t text_distance(const char *left, const char *right)
{
	size_t row[65], width = strnlen(right, 64);

	for (size_t j = 0; j <= width; j++)
		row[j] = j;
	for (size_t i = 0; left[i] && i < 64; i++) {
		size_t diagonal = row[0]++;

		for (size_t j = 1; j <= width; j++) {
			size_t replace = diagonal + (left[i] != right[j - 1]);
			size_t gap = (row[j] < row[j - 1] ? row[j] : row[j - 1]) + 1;

			diagonal = row[j];
			row[j] = MIN(replace, gap);
		}
	}
	return row[width];
}

bool text_to_count(const char *text, size_t size, uint64_t max, uint64_t *count)
{
	uint64_t value = 0;

	if (size == 0 || size > 19)
		return false;
	for (size_t i = 0; i < size; i++) {
		if (text[i] < '0' || text[i] > '9')
			return false;
		value = value * 10 + (uint64_t)(text[i] - '0');
	}
	*count = value;
	return value <= max;
}

struct unit {
	const char *names; /* the first is the one to print */
	uint64_t factor;
};

static const struct unit byte_units[] = {
	{ "T TB TIB TI", 1ULL << 40 },
	{ "G GB GIB GI", 1ULL << 30 },
	{ "M MB MIB MI", 1ULL << 20 },
	{ "K KB KIB KI", 1ULL << 10 },
	{ "B", 1 },
	{ NULL, 1 },
};

static const struct unit time_units[] = {
	{ "d", 86400000 }, { "h", 3600000 }, { "m min", 60000 },
	{ "s sec", 1000 }, { "ms", 1 },      { NULL, 1000 },
};

/* A decimal number and a unit. The row that ends the table gives the factor of a bare number. */
static bool to_scaled(const char *text, const struct unit *unit, uint64_t *scaled)
{
	size_t whole = strspn(text, DIGITS);
	size_t fraction = text[whole] == '.' ? strspn(text + whole + 1, DIGITS) : 0;
	const char *suffix = text + whole + (fraction ? fraction + 1 : 0);
	unsigned __int128 digits = 0, divisor = 1;

	if (whole + fraction == 0 || whole + fraction > 19)
		return false;
	for (const char *at = text; at < suffix; at++)
		if (*at != '.')
			digits = digits * 10 + (unsigned)(*at - '0');
	while (fraction--)
		divisor *= 10;
	suffix += *suffix == ' ';
	while (unit->names && text_find(unit->names, suffix, " ", true) < 0)
		unit++;
	/* Rounded up, so that a small limit never turns into zero. */
	digits = (digits * unit->factor + divisor - 1) / divisor;
	*scaled = (uint64_t)digits;
	return (unit->names || !*suffix) && digits < 1ULL << 53;
}

int text_to_bytes(const char *text, uint64_t *bytes, struct sbx_error *err)
{
	if (!to_scaled(text, byte_units, bytes))
		return fail(err, EINVAL, "'%s' is not a size; write bytes, or 512M, 1.5G", text);
	return 0;
}

int text_to_ms(const char *text, uint64_t *ms, struct sbx_error *err)
{
	if (!to_scaled(text, time_units, ms))
		return fail(err, EINVAL, "'%s' is not a time; write seconds, or 500ms, 30s, 5m, 2h",
			    text);
	return 0;
}

int text_to_thousandths(const char *text, uint64_t *thousandths, struct sbx_error *err)
{
	if (!to_scaled(text, &(struct unit){ NULL, 1000 }, thousandths))
		return fail(err, EINVAL, "'%s' is not a number such as 2 or 0.5", text);
	return 0;
}

static struct short_text of_scaled(uint64_t value, const struct unit *unit)
{
	while (value % unit->factor)
		unit++;
	return text_of("%" PRIu64 "%.*s", value / unit->factor, (int)strcspn(unit->names, " "),
		       unit->names);
}

struct short_text text_of_bytes(uint64_t bytes)
{
	return of_scaled(bytes, byte_units);
}

struct short_text text_of_ms(uint64_t ms)
{
	return of_scaled(ms, time_units);
}

bool text_decode_percents(const char *text, size_t size, char *out)
{
	for (const char *end = text + size; text < end; out++) {
		if (*text == '%' && end - text > 2 && isxdigit((unsigned char)text[1]) &&
		    isxdigit((unsigned char)text[2])) {
			*out = (char)strtol((char[]){ text[1], text[2], '\0' }, NULL, 16);
			text += 3;
		} else {
			*out = *text++;
		}
		if (!*out)
			return false;
	}
	*out = '\0';
	return true;
}
