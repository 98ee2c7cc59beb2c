/* Installs packages into a sandbox, one install at a time. */
#pragma once

#include "runtime/supervisor/command.h"

struct install {
	struct sandbox *sandbox;
	struct work work;
	struct watch channel; /* to the process that does it; -1 when there is none */
	pid_t pid;
};

/* The spec's arguments are the ecosystem and the packages. May be WORK_LATER. */
int install_start(struct install *install, const struct spec *spec, struct waiter *waiter,
		  struct sbx_error *err);
void install_close(struct install *install);
