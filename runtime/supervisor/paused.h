/* The system calls that wait for the supervisor, so that they work as programs expect. */
#pragma once

#include "runtime/supervisor/sandbox.h"

/* Returns FILTER_GO_ON, or else what it is to give: 0, or an error's number. */
int paused_take(struct sandbox *sandbox, const struct seccomp_notif *call, const char *name);
