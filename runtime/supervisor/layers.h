/* A sandbox's home, caches and toolchains in the store. */
#pragma once

#include "runtime/supervisor/sandbox.h"

/* Makes and locks what the plan names of those. */
int layers_create(struct sandbox *sandbox, struct sbx_error *err);
