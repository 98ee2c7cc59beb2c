/* The library's policy. */
#pragma once

#include "runtime/policy/policy.h"

struct sbx_policy {
	struct policy policy;
	uint32_t revision; /* if it is a running sandbox's */
};

/* From its packed form. */
struct sbx_policy *policy_from(const struct buffer *packed, struct sbx_error *err);
