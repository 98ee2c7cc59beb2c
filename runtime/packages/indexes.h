/* Gives an installer's policy its package index, and a way there. */
#pragma once

#include "runtime/plan/plan.h"

int indexes_grant(const struct plan *from, int ecosystem, struct sbx_policy *to,
		  struct sbx_error *err);
