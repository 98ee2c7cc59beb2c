/* The library's result. */
#pragma once

#include "runtime/protocol/result.h"

struct sbx_result {
	struct result result;
};

struct sbx_result *result_from(const struct message *reply, struct sbx_error *err);
const char *output_of(const struct buffer output[2], int stream, size_t *size);
