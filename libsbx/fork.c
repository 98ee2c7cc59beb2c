/* Forks a sandbox. The new supervisor's registry copies what is in the store. */
#include "libsbx/files.h"
#include "libsbx/policy.h"

static struct sbx_policy *read_policy(struct sbx_sandbox *parent, struct sbx_error *err)
{
	struct sbx_policy *policy = sbx_sandbox_policy(parent, err);
	auto_buffer kept = { 0 };

	/* Without a kept one, the error still says why the sandbox does not answer. */
	if (policy || (err->code != SBX_ERROR_UNKNOWN && err->code != SBX_ERROR_EXPIRED) ||
	    registry_read_policy(&parent->ref.id, &kept) < 0)
		return policy;
	return policy_from(&kept, err);
}

static struct sbx_sandbox *fork_from(struct sbx_sandbox *parent, struct sbx_policy *policy,
				     const char *name, const char *const *labels, unsigned flags,
				     struct sbx_error *err)
{
	struct control_create create = { .persistent = true,
					 .detached = flags & SBX_DETACHED,
					 .parent = parent->ref.id };
	uint64_t mode = policy_number(&policy->policy, KEY_WORKSPACE_MODE);
	const char *at = policy_text(&policy->policy, KEY_WORKSPACE_AT);

	if (mode == WORKSPACE_RW)
		return fail_null(fail(
			err, ENOTSUP,
			"a fork would share this sandbox's writable workspace; make it with --workspace-mode cow"));
	policy_unset(&policy->policy, KEY_PUBLISH);

	struct sbx_sandbox *child = sandbox_open(policy, create, name, labels, err);

	/* A scratch workspace is in the sandbox's memory, so it goes by way of the file operations.
	 */
	if (!child || mode != WORKSPACE_SCRATCH ||
	    file_copy_between(parent, child, at ? at : SCRATCH_AT, err) == 0)
		return child;
	sbx_sandbox_kill(child, NO_ERROR);
	sbx_sandbox_free(child);
	return NULL;
}

struct sbx_sandbox *sbx_sandbox_fork(const char *id, const char *name, const char *const *labels,
				     unsigned flags, struct sbx_error *err)
{
	struct sandbox_ref found;
	struct sbx_sandbox *parent = registry_find(id, true, &found, err) < 0
					     ? NULL
					     : sbx_sandbox_find(found.id.text, err);
	struct sbx_policy *policy = parent ? read_policy(parent, err) : NULL;
	struct sbx_sandbox *child =
		policy ? fork_from(parent, policy, name, labels, flags, err) : NULL;

	sbx_policy_free(policy);
	sbx_sandbox_free(parent);
	return child;
}
