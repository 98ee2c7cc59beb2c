/* Finds the host's paths that a command looks for and cannot have. */
#pragma once

#include "runtime/supervisor/sandbox.h"

void trace_take(struct sandbox *sandbox, const struct seccomp_notif *call, const char *name);
