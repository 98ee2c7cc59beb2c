/* JSON strings: made from bytes that need not be UTF-8, such as paths, and read from objects. */
#pragma once

#include <jansson.h>

/* Text that is not UTF-8 is escaped, as for a terminal. */
json_t *json_of_bytes(const char *bytes, size_t size);

/* NULL gives null. */
json_t *json_of_text(const char *text);

/* A member's text, or the fallback if it is missing, empty or no string. */
const char *json_text_in(const json_t *object, const char *name, const char *fallback);

struct buffer;

/* A program's output as text, with U+FFFD for each byte that is not UTF-8. */
json_t *json_of_output(const struct buffer *output);
