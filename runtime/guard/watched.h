/* Reviewed paths, and paths that the sandbox may not make. */
#pragma once

#include "runtime/guard/guard.h"

void watched_attach(struct guard *guard, int backing);

/* With `patient`, one that has only just appeared is left for a later sweep. */
int watched_sweep(struct guard *guard, bool patient, struct sbx_error *err);

/* Removes the mount points that are left of paths that appeared. */
void watched_close(struct guard *guard);
