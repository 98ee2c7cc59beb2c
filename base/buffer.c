/* Growable bytes and packed lists of strings. */
#include "base/buffer.h"

#include <stdarg.h>

char *buffer_reserve(struct buffer *buffer, size_t size)
{
	if (buffer->size + size >= buffer->room) {
		size_t needed = buffer->size + size + 64;
		size_t room = needed > 2 * buffer->room ? needed : 2 * buffer->room;
		char *grown = realloc(buffer->data, room);

		if (!grown) {
			buffer->failed = true;
			return NULL;
		}
		buffer->data = grown;
		buffer->room = room;
		buffer->data[buffer->size] = '\0';
	}
	return buffer->data + buffer->size;
}

void buffer_grow(struct buffer *buffer, size_t size)
{
	buffer->size += size;
	buffer->data[buffer->size] = '\0';
}

void buffer_add(struct buffer *buffer, const void *data, size_t size)
{
	char *end = size ? buffer_reserve(buffer, size) : NULL;

	if (end) {
		memcpy(end, data, size);
		buffer_grow(buffer, size);
	}
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
	va_list args;
	char *text;

	va_start(args, format);
	int size = vasprintf(&text, format, args);

	va_end(args);
	buffer->failed |= size < 0;
	if (size < 0)
		return;
	buffer_add(buffer, text, (size_t)size);
	free(text);
}

void buffer_append(struct buffer *buffer, struct buffer other)
{
	buffer_add(buffer, other.data, other.size);
}

struct buffer buffer_take(struct buffer *buffer)
{
	struct buffer taken = *buffer;

	*buffer = (struct buffer){ 0 };
	return taken;
}

void buffer_sort(struct buffer *array, size_t item_size, int (*compare)(const void *, const void *))
{
	if (array->size)
		qsort(array->data, array->size / item_size, item_size, compare);
}

void buffer_free(struct buffer *buffer)
{
	free(buffer_take(buffer).data);
}

void strings_add(struct buffer *list, const char *text)
{
	buffer_add(list, text, strlen(text) + 1);
}

void strings_add_all(struct buffer *list, const char *const *vector)
{
	while (vector && *vector)
		strings_add(list, *vector++);
}

void strings_add_words(struct buffer *list, const char *words)
{
	for (size_t length; words && *(words += strspn(words, " ")); words += length) {
		length = strcspn(words, " ");
		buffer_add(list, words, length);
		buffer_add(list, "", 1);
	}
}

void strings_add_variable(struct buffer *list, const char *entry)
{
	if (strchr(entry, '='))
		strings_add(list, entry);
	else if (getenv(entry))
		buffer_printf(list, "%s=%s%c", entry, getenv(entry), 0);
}

const char *strings_next(const struct buffer *list, const char *text)
{
	size_t at = text ? (size_t)(text - list->data) + strlen(text) + 1 : 0;

	return at < list->size ? list->data + at : NULL;
}

size_t strings_count(const struct buffer *list)
{
	size_t count = 0;

	for_each_string(text, list)
		count++;
	return count;
}

bool strings_hold(const struct buffer *list, const char *text)
{
	for_each_string(held, list)
		if (!strcmp(held, text))
			return true;
	return false;
}

const char **strings_vector(const struct buffer *list)
{
	const char **vector = calloc(strings_count(list) + 1, sizeof(*vector));
	size_t count = 0;

	if (vector)
		for_each_string(text, list)
			vector[count++] = text;
	return vector;
}
