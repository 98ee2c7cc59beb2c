/* Renames and removals by commands that can make mount namespaces. */
#pragma once

#include "runtime/supervisor/sandbox.h"

/* Answers one that waits at the listener. */
void nested_finish(struct sandbox *sandbox, const struct seccomp_notif *call, const char *name);

/* Has the helper make it, in whichever namespace the caller is. */
void nested_delegate(struct sandbox *sandbox, const struct seccomp_notif *call, const char *name);
void nested_close(struct sandbox *sandbox);
