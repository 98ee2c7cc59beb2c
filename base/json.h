/* JSON strings: made from bytes that need not be UTF-8, such as paths, and read from objects. */
#pragma once

#include <jansson.h>

#include "base/buffer.h"

/* Walks an array. A `break` leaves `item##_on` set, which ends the outer loop too. */
#define for_each_json(item, array)                                                                 \
	for (size_t item##_at = 0, item##_on = 1; item##_on && item##_at < json_array_size(array); \
	     item##_on ^= 1, item##_at++)                                                          \
		for (json_t *item = json_array_get(array, item##_at); item##_on; item##_on = 0)

/* Takes the value, which may be NULL if memory ran out. The text is the caller's to free. */
char *json_to_text(json_t *value, size_t flags, struct sbx_error *err);
#define JSON_PRETTY (JSON_INDENT(2) | JSON_REAL_PRECISION(14))

/* Takes the text, which may be NULL after an error. */
json_t *json_from_text(char *text, struct sbx_error *err);

#define json_append(array, ...) json_array_append_new(array, json_pack(__VA_ARGS__))
#define json_merge(object, ...) json_object_update_new(object, json_pack(__VA_ARGS__))
#define json_string_in(object, name) json_string_value(json_object_get(object, name))
#define json_number_in(object, name) json_integer_value(json_object_get(object, name))

/* Text that is not UTF-8 is escaped, as for a terminal. */
json_t *json_of_bytes(const char *bytes, size_t size);

/* NULL gives null. */
json_t *json_of_text(const char *text);

/* A member's text, or the fallback if it is missing, empty or no string. */
const char *json_text_in(const json_t *object, const char *name, const char *fallback);

/* A program's output as text, with U+FFFD for each byte that is not UTF-8. */
json_t *json_of_output(const struct buffer *output);
