/* The library's policies. */
#include "runtime/client/client.h"

struct sbx_policy *sbx_policy_new(struct sbx_error *err)
{
	struct sbx_policy *policy = calloc(1, sizeof(*policy));

	return policy ? policy : fail_null(fail_memory(err));
}

void sbx_policy_free(struct sbx_policy *policy)
{
	if (policy)
		policy_free(&policy->policy);
	free(policy);
}

int sbx_policy_load(struct sbx_policy *policy, const char *path, const char *profile,
		    struct sbx_error *err)
{
	return policy_load(&policy->policy, path, profile, err);
}

int sbx_policy_set(struct sbx_policy *policy, const char *key, const char *yaml,
		   struct sbx_error *err)
{
	return policy_set_yaml(&policy->policy, key, yaml, err);
}

int sbx_policy_add(struct sbx_policy *policy, const char *key, const char *text,
		   struct sbx_error *err)
{
	int found = policy_find_key(key, err);

	if (found < 0)
		return -1;
	return policy_add(&policy->policy, (enum key)found, text, NULL, err) < 0
		       ? fail_in(err, "%s", key)
		       : 0;
}
