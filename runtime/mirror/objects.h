/* The directories that hold objects. All set errno. */
#pragma once

#include "runtime/mirror/unit.h"

/* For one of those directories. */
int objects_reconcile(const struct job *job);

/* Whether it is a list of alternates in a directory that the sandbox writes directly. */
bool objects_hold(const struct job *job);

/* Takes back what the sandbox has done to such a list. Returns 1 if it has done nothing. */
int objects_restore_alternates(const struct job *job);
