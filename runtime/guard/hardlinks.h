/* Hard links that lead out of a writable tree, to a package manager's store or another clone. */
#pragma once

#include "runtime/guard/guard.h"

/*
 * Replaces each with a copy of its own, in the directories where tools make them. With `patient`,
 * a directory that has changed since the last call is left for the next.
 */
int hardlinks_unshare(struct guard *guard, bool patient, struct sbx_error *err);
