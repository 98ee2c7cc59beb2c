/* Lets a sandbox remove and replace what the guard's mounts lie on, where the kernel says EBUSY. */
#pragma once

#include "runtime/supervisor/sandbox.h"

/* Paths are the sandbox's, and have no symlink. Each returns whether it has done the work. */
bool removals_remove_dir(struct sandbox *sandbox, const char *path);
bool removals_replace_file(struct sandbox *sandbox, const char *from, const char *to);
