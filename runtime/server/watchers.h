/* The clients that watch a sandbox's denials, and answer its questions. */
#pragma once

#include "runtime/server/server.h"

request_handler watchers_add, watchers_answer;

/* Returns whether there are any. */
bool watchers_tell(struct sandbox *sandbox, const json_t *event);
