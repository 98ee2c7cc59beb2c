/* Refs, which are mirrored by their values. All set errno. */
#pragma once

#include "runtime/mirror/unit.h"

/* For packed-refs: makes each ref due that it may have changed. */
int refs_compare_packed(const struct job *job);

/* Reads a due ref on both sides. */
int refs_look(const struct job *job);

/* For refs that have been looked at: takes those that one side has deleted out of packed-refs. */
void refs_unpack_deleted(const struct job *jobs, size_t count);

int refs_reconcile(const struct job *job);
