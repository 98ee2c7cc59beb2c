/* The kernel's names for the controllers. */
#pragma once

#include "cgroups/groups.h"

static inline const char *controller_name(int controller)
{
	static const char *const names[CGROUP_CONTROLLERS] = { "memory", "cpu", "pids" };

	return names[controller];
}
