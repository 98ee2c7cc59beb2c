/* A little on top of jansson, which refuses a string that is not UTF-8. */
#include "base/json.h"

#include "base/text.h"

char *json_to_text(json_t *value, size_t flags, struct sbx_error *err)
{
	char *text = json_dumps(value, flags);

	json_decref(value);
	return text ? text : fail_null(fail_memory(err));
}

json_t *json_from_text(char *text, struct sbx_error *err)
{
	json_t *value = text ? json_loads(text, JSON_ALLOW_NUL, NULL) : NULL;

	if (text && !value)
		error_set(err, EBADMSG, "received malformed JSON");
	free(text);
	return value;
}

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

const char *json_text_in(const json_t *object, const char *name, const char *fallback)
{
	const char *text = json_string_in(object, name);

	return text && *text ? text : fallback;
}

json_t *json_of_output(const struct buffer *output)
{
	json_t *string = json_stringn(output->data ? output->data : "", output->size);
	auto_buffer mended = { 0 };

	for (size_t at = 0, length; !string && at < output->size; at += length ? length : 1) {
		length = text_character_length(output->data + at, output->size - at,
					       &(uint32_t){ 0 });
		buffer_add(&mended, length ? output->data + at : "\xef\xbf\xbd",
			   length ? length : 3);
	}
	return string || mended.failed ? string : json_stringn(mended.data, mended.size);
}
