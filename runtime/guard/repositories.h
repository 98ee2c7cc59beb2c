/* The mirrors of the plan's git directories. */
#pragma once

#include "runtime/guard/guard.h"

/* Locks a copy of each, and names it in the plan's mounts. Finishes the work of crashed runs first.
 */
int repositories_open(struct guard *guard, size_t first, struct sbx_error *err);
int repositories_fill(struct guard *guard, size_t first, struct sbx_error *err);

/* Looks for changes on the sides whose bit is set, and keeps what is held. */
int repositories_sweep(struct guard *guard, unsigned sides, struct sbx_error *err);

/* As that, for the sandbox's side, and waits a little for a lock that the host's git holds. */
int repositories_flush(struct guard *guard, struct sbx_error *err);
void repositories_close(struct guard *guard);
