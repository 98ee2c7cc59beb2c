/* Lets a directory of the host's be renamed in a cow workspace. */
#pragma once

#include "runtime/supervisor/sandbox.h"

/* Takes the sandbox's path, which has no symlink. If it fails, the rename gets the kernel's EXDEV.
 */
void renames_rebuild_dir(const struct sandbox *sandbox, char *path);
