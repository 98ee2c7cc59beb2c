/*
 * Memory that is freed all at once. Running out of it aborts, so this is for programs that are
 * still setting up, never for the library.
 */
#pragma once

#include "base/error.h"

struct arena {
	struct arena_block *blocks;
};

/* Zeroed. */
void *arena_alloc(struct arena *arena, size_t size) __attribute__((returns_nonnull));
char *arena_copy(struct arena *arena, const char *text, size_t size);
char *arena_strdup(struct arena *arena, const char *text);
char *arena_printf(struct arena *arena, const char *format, ...) PRINTF_LIKE(2);
void arena_free(struct arena *arena);

/* An array of `count` items that has room for one more: this one, or a larger copy. */
void *arena_extend(struct arena *arena, void *items, size_t count, size_t item_size);

/* Appends a zeroed item to an array, and gives its address. */
#define arena_push(arena, items, count) \
	((items) = arena_extend(arena, items, count, sizeof(*(items))), &(items)[(count)++])
