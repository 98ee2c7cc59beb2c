/* What a sandbox sees of the host's system. */
#pragma once

#include "runtime/plan/view.h"

/* Whether a path lies in a system directory; and whether one lies in it. */
bool system_contains(const char *path);
bool system_lies_in(const char *path);

void system_add_dirs(struct view *view);

/* What programs expect of a system besides: /run, and settings whose owner they accept. */
void system_add_expected(struct view *view);
