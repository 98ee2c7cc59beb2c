/* Brings one due entry into step, once both sides have been looked at. All set errno. */
#pragma once

#include "runtime/mirror/unit.h"

int files_look(const struct job *job);
int files_reconcile(const struct job *job);
