/* sbx-ctl's verbs. */
#pragma once

#include "tools/common/verbs.h"

#define RESULT_OPTIONS(path, quiet)                                            \
	{ "result", 0, "FILE", "write how it ended, as JSON", path },          \
	{                                                                      \
		"quiet", 'q', NULL, "do not explain limits and denials", quiet \
	}

/* Where a result goes, and the policy that says which links on the way a sandbox could plant. */
struct destination {
	const char *path, *quiet;
	struct sbx_policy *policy;
};

static inline void destination_free(struct destination *destination)
{
	sbx_policy_free(destination->policy);
}

int call_prepare_report(struct call *call, struct destination *to);

/* Explains a result, writes it, and gives the exit status. */
int call_report(struct call *call, const struct result *result, const struct destination *to);

/* The argument of --timeout, which may be NULL. */
int call_read_timeout(struct call *call, const char *text, uint64_t *ms);

verb_handler ctl_create, ctl_list, ctl_inspect, ctl_pause, ctl_resume, ctl_update, ctl_kill,
	ctl_fork;
verb_handler ctl_exec, ctl_wait, ctl_logs, ctl_signal;
verb_handler ctl_copy, ctl_explain, ctl_doctor, ctl_code, ctl_install, ctl_suggest;
