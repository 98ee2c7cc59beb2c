/* What every fuzz target shares. A broken invariant is a failed assert. */
#pragma once

#undef NDEBUG
#include <assert.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* A copy that ends where its allocation does, so that reading past it is noticed. */
static inline void *fuzz_copy(const void *data, size_t size)
{
	void *copy = malloc(size ? size : 1);

	assert(copy);
	return memcpy(copy, data, size);
}
