/* Tells the guard when the sandbox may be writing, and carries out what the guard asks for. */
#pragma once

#include "runtime/supervisor/sandbox.h"

void guarding_prepare(struct sandbox *sandbox);

/* Before the result of a command or of a call of code. `alone`: init has no other process left. */
void guarding_end(struct sandbox *sandbox, struct sbx_result *result, bool alone);

/* Takes init's word that it had no process left once it had done this many requests. */
void guarding_hear_idle(struct sandbox *sandbox, uint32_t writes);
