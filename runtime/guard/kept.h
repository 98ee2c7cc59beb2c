/* What a mirror holds back, as changes in the store that `diff` and `apply` can take. */
#pragma once

#include "runtime/guard/guard.h"

/* Makes sure that there is a place to keep them. */
int kept_prepare(struct guarded *guarded, struct sbx_error *err);

/* Brings them up to date. Returns 1 if there are some, and they are not those of the last time. */
int kept_update(struct guarded *guarded, struct sbx_error *err);

/* Where the store has what the host's files held before those changes, or what `apply` left. */
struct store kept_locate_bases(const struct guarded *guarded);
