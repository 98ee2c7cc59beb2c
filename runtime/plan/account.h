/* Who commands are. */
#pragma once

#include "runtime/plan/plan.h"

int account_choose_ids(struct plan *plan, struct sbx_error *err);

/* Their name, their home directory and their entries in /etc/passwd and /etc/group. */
int account_describe(struct plan *plan, struct sbx_error *err);
