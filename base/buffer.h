/* Growable bytes, and lists of strings packed into them. Both start zeroed. */
#pragma once

#include <string.h>

#include "base/error.h"
#include "base/scope.h"

struct buffer {
	char *data; /* once there is any, a NUL follows it */
	size_t size, room;
	bool failed; /* memory ran out: checked once, after a series of additions */
};

/* Room for this many more bytes, or NULL. buffer_grow then counts those that were used. */
char *buffer_reserve(struct buffer *buffer, size_t size);
void buffer_grow(struct buffer *buffer, size_t size);
void buffer_add(struct buffer *buffer, const void *data, size_t size);
void buffer_printf(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2);
void buffer_append(struct buffer *buffer, struct buffer other);
struct buffer buffer_take(struct buffer *buffer); /* and leaves it empty */
void buffer_free(struct buffer *buffer);

#define auto_buffer CLEANUP(buffer_free) struct buffer

/* Borrows someone else's bytes, only to be read. */
#define buffer_of(bytes, length) ((struct buffer){ (char *)(bytes), length })
#define buffer_of_text(text) buffer_of(text, strlen(text))

/* For a buffer that holds an array. */
#define buffer_push(array, item) buffer_add(array, &(item), sizeof(item))
void buffer_sort(struct buffer *array, size_t item_size,
		 int (*compare)(const void *, const void *));
#define for_each_item(type, item, array)                 \
	for (type *item = (type *)(void *)(array)->data; \
	     (item) && (char *)((item) + 1) <= (array)->data + (array)->size; (item)++)

/* A list is its strings end to end, each with its NUL: the form in which it crosses a socket. */
void strings_add(struct buffer *list, const char *text);
void strings_add_all(struct buffer *list, const char *const *vector);

/* Adds each word of a text that has spaces between them. NULL has none. */
void strings_add_words(struct buffer *list, const char *words);

/* Adds "NAME=VALUE" as it is; for a bare name, that environment variable of ours, if it is set. */
void strings_add_variable(struct buffer *list, const char *entry);

/* The string after this one, the first after NULL, and NULL after the last. */
const char *strings_next(const struct buffer *list, const char *text);
size_t strings_count(const struct buffer *list);
bool strings_hold(const struct buffer *list, const char *text);

/* Pointers into the list with a NULL at the end, for the caller to free. */
const char **strings_vector(const struct buffer *list);

#define for_each_string(text, list) \
	for (const char *text = strings_next(list, NULL); text; (text) = strings_next(list, text))
