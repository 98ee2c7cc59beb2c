/* The place on the disk of a git directory's copy. */
#pragma once

#include "runtime/mirror/mirror.h"

/* Writes the mirror's state, if it has one and that has changed. Sets errno. */
int slot_save(struct mirror *mirror);
