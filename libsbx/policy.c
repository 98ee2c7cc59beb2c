/* The library's policies. */
#include "libsbx/client.h"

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

/* A change is made on a copy, so that one that is refused halfway leaves no restriction undone. */
static int adopt(struct sbx_policy *policy, struct policy *temp)
{
	struct policy old = policy->policy;

	policy->policy = *temp;
	*temp = old;
	return 0;
}

int sbx_policy_load(struct sbx_policy *policy, const char *path, const char *profile,
		    struct sbx_error *err)
{
	auto_policy temp = { 0 };

	return policy_copy(&policy->policy, &temp, err) < 0 ||
			       policy_load(&temp, path, profile, err) < 0
		       ? -1
		       : adopt(policy, &temp);
}

int sbx_policy_set(struct sbx_policy *policy, const char *key, const char *yaml,
		   struct sbx_error *err)
{
	auto_policy temp = { 0 };

	return policy_copy(&policy->policy, &temp, err) < 0 ||
			       policy_set_yaml(&temp, key, yaml, err) < 0
		       ? -1
		       : adopt(policy, &temp);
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

int sbx_policy_default_to_scratch(struct sbx_policy *policy, struct sbx_error *err)
{
	if (policy_has(&policy->policy, KEY_WORKSPACE_PATH) ||
	    policy_has(&policy->policy, KEY_WORKSPACE_MODE))
		return 0;
	return policy_add(&policy->policy, KEY_WORKSPACE_MODE, "scratch", NULL, err);
}
