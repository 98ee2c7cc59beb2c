/* A little on top of jansson, which refuses a string that is not UTF-8. */
#include "base/json.h"

#include <string.h>

#include "base/scope.h"
#include "base/text.h"

json_t *json_of_bytes(const char *bytes, size_t size)
{
	json_t *string = json_stringn(bytes, size);
	auto_free char *escaped = string ? NULL : malloc(4 * size + 1);

	if (!escaped)
		return string;
	text_escape(escaped, 4 * size + 1, bytes, size);
	return json_string(escaped);
}

json_t *json_of_text(const char *text)
{
	return text ? json_of_bytes(text, strlen(text)) : json_null();
}
