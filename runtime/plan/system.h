/* What a sandbox sees of the host's system directories, and of the caller's toolchains. */
#pragma once

#include "runtime/plan/view.h"

/* Whether a path lies in a system directory; and whether one lies in it. */
bool system_contains(const char *path);
bool system_lies_in(const char *path);

void system_add_dirs(struct view *view);
void system_add_toolchains(struct view *view);
