/* The files in a directory of the sandbox, and which of them have changed since. */
#pragma once

#include "base/json.h"

void outputs_note(int root, const char *dir, struct buffer *before);
json_t *outputs_since(int root, const char *dir, const struct buffer *before);
