/* Makes renames and hard links behave in a cow workspace as programs expect. */
#pragma once

#include <linux/seccomp.h>

#include "runtime/supervisor/sandbox.h"

/* For a system call that waits. Returns 0 to let it go on, or else the error that it gets. */
int renames_prepare(struct sandbox *sandbox, const struct seccomp_notif *call, const char *name);
