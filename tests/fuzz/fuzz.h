/* What every fuzz target shares. A broken invariant is a failed assert. */
#pragma once

#undef NDEBUG
#include <assert.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* A copy that ends where its allocation does, so that reading past it is noticed. */
static inline void *fuzz_copy(const void *data, size_t size)
{
	void *copy = malloc(size ? size : 1);

	assert(copy);
	return memcpy(copy, data, size);
}

static inline int count_descriptors(void)
{
	int count = 0;

	for (int fd = 0; fd < 128; fd++)
		count += fcntl(fd, F_GETFD) >= 0;
	return count;
}

/* Takes the text up to the next "||" off the front of `*rest`, as strsep would. "" at the end. */
static inline char *next_part(char **rest)
{
	char *part = *rest, *gap = strstr(part, "||");

	*rest = gap ? gap + 2 : part + strlen(part);
	if (gap)
		*gap = '\0';
	return part;
}

/* A failure says why, in words that are safe to show. */
static inline bool succeeded(int status, const struct sbx_error *err)
{
	assert(status >= 0 || (err->code && *err->message && !strpbrk(err->message, "\033\n\r")));
	return status >= 0;
}
