/* A list of allocations with one owner. */
#include "base/arena.h"

#include <stdarg.h>
#include <string.h>

#include "base/scope.h"

struct arena_block {
	struct arena_block *next;
	max_align_t data[];
};

void *arena_alloc(struct arena *arena, size_t size)
{
	struct arena_block *block = calloc(1, sizeof(*block) + size);

	if (!block)
		abort();
	block->next = arena->blocks;
	arena->blocks = block;
	return block->data;
}

char *arena_copy(struct arena *arena, const char *text, size_t size)
{
	return memcpy(arena_alloc(arena, size + 1), text, size);
}

char *arena_strdup(struct arena *arena, const char *text)
{
	return arena_copy(arena, text, strlen(text));
}

char *arena_printf(struct arena *arena, const char *format, ...)
{
	auto_free char *text = NULL;
	va_list args;

	va_start(args, format);
	if (vasprintf(&text, format, args) < 0)
		abort();
	va_end(args);
	return arena_strdup(arena, text);
}

void *arena_extend(struct arena *arena, void *items, size_t count, size_t item_size)
{
	enum { FIRST_ROOM = 32 };

	if (count == 0)
		return arena_alloc(arena, FIRST_ROOM * item_size);
	if (count < FIRST_ROOM || (count & (count - 1)))
		return items;
	return memcpy(arena_alloc(arena, 2 * count * item_size), items, count * item_size);
}

void arena_free(struct arena *arena)
{
	while (arena->blocks) {
		struct arena_block *next = arena->blocks->next;

		free(arena->blocks);
		arena->blocks = next;
	}
}
