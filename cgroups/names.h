/* The kernel's names for the controllers. */
#pragma once

#include "cgroups/cgroups.h"

static inline const char *controller_name(int controller)
{
	static const char *const names[CGROUP_CONTROLLERS] = { "memory", "cpu", "pids" };

	return names[controller];
}
