/* Printing what someone else chose, so that it cannot steer a terminal. */
#pragma once

#include "base/json.h"

/* Padded to a width. */
void print_safely(const char *text, int width);

/* Takes the value, which is NULL after an error. Prints it as it is, or as `key: value` lines. */
int print_json(json_t *value, bool as_json);

/* Writes a task's two streams to ours. */
int print_logs(struct sbx_sandbox *sandbox, int64_t task, bool follow, struct sbx_error *err);

/* Prints a new sandbox's id. If that fails, ends the sandbox, which nobody would know of. */
int print_id(struct sbx_sandbox *sandbox, const char *id, struct sbx_error *err);

/* Fails if anything that was printed has been lost. */
int print_flush(struct sbx_error *err);
