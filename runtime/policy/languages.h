/* The languages that sbx knows: those built in, and those that a policy adds. */
#pragma once

#include "runtime/policy/policy.h"

struct language {
	const char *name;
	const char *aliases;  /* these three are words with spaces between them */
	const char *programs; /* its interpreters and compilers, as patterns */
	const char *command;  /* to which code is appended; NULL if it cannot be run */
	const char *driver;   /* the code that keeps a context, a file in libexec/sbx; or NULL */
	const char *more_programs; /* from the policy, or NULL */
};

/* Lists every language. `names` holds the names that the policy adds, and must last as long. */
void languages_list(const struct sbx_policy *policy, struct buffer *all, struct buffer *names);

/* By name or alias. */
const struct language *languages_find(const struct buffer *all, const char *name,
				      struct sbx_error *err);

bool languages_permit(const struct sbx_policy *policy, const struct language *language);
