/* The sandbox's changes to refs, by their values. */
#pragma once

#include "store/changes/changes.h"

/*
 * Replaces the changes to the files that hold refs. `git gc` on either side moves a ref between a
 * loose file and packed-refs, where a change to one would hide a change to the other.
 */
void refs_compare(struct changes *changes);

/* Notes that the sandbox's values of those that were applied are no changes any more. */
void refs_note_applied(const struct changes *changes);
