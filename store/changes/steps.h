/* The steps of an `apply`. Each is atomic, and checks the host's file again as it replaces it. */
#pragma once

#include "store/changes/access.h"
#include "store/changes/changes.h"

/*
 * Makes the chosen changes, and marks them `applied`. One whose path the host has changed meanwhile
 * gets a conflict instead. `owner` is the workspace. If the sandbox has ended, a new file may be
 * linked from its upper layer instead of copied.
 */
int steps_take(struct changes *changes, const struct access_helper *access,
	       const struct stat *owner, bool has_ended, struct sbx_error *err);
