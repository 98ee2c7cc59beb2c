/* The settings of the caller's package tools, without their credentials. */
#pragma once

#include "runtime/plan/view.h"

/* After the toolchains, which may hold settings of their own. */
void settings_add_callers(struct view *view);
