/* Opens the sources of binds, where init cannot. */
#pragma once

#include "runtime/supervisor/sandbox.h"

/* Those that need it: of a whole plan, or of some ops. */
int trees_open_all(struct plan *plan, struct sbx_error *err);
int trees_open(const struct plan *plan, struct mount_op *ops, size_t count, struct sbx_error *err);
void trees_close(struct mount_op *ops, size_t count);

/* For a helper: opens the rest, and then does as overmounts_enter. */
int trees_bring_inside(const struct sandbox *sandbox, struct mount_op *ops, size_t count,
		       struct sbx_error *err);
