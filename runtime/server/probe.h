/* Questions about this host. Each gives a new JSON object. */
#pragma once

#include "runtime/supervisor/sandbox.h"

/* What it can enforce. */
json_t *probe_host(void);

/* What a policy would do here. */
json_t *probe_policy(struct sbx_policy *policy, struct sbx_error *err);
