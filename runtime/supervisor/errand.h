/* A command that sbx runs for a sandbox, in a one-off sandbox that has no workspace. */
#pragma once

#include "runtime/supervisor/command.h"

struct errand {
	struct sbx_policy policy;
	struct plan_purpose purpose;
	int cancel; /* once this is readable, the command is cancelled; or -1 */
};

/*
 * In a child of the supervisor: closes all but `cancel`, cleans PATH, and starts the policy with
 * these keys of the served one's, which end with KEY_COUNT.
 */
int errand_begin(struct errand *errand, const struct plan *served, const enum key *keys,
		 struct sbx_error *err);

/* Captures its output. */
int errand_run(struct errand *errand, struct spec spec, struct sbx_result *result,
	       struct sbx_error *err);
