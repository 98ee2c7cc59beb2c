/* Forks a sandbox. The new supervisor's registry copies what is in the store. */
#include "libsbx/files.h"
#include "runtime/policy/policy.h"

/* That of the running sandbox, or else the one that was kept with its changes. */
static int read_policy(struct sbx_sandbox *parent, struct sbx_policy *policy, struct sbx_error *err)
{
	auto_message reply = { 0 };
	auto_buffer kept = { 0 };

	if (connection_ask(parent, MESSAGE(REQUEST_POLICY), &reply, err) == 0)
		return policy_unpack(policy, &reply.data, err);
	return !sandbox_is_gone(err) || registry_read_policy(&parent->ref.id, &kept) < 0
		       ? -1
		       : policy_unpack(policy, &kept, err);
}

static struct sbx_sandbox *fork_from(struct sbx_sandbox *parent, struct sbx_policy *policy,
				     const char *name, const char *const *labels, unsigned flags,
				     struct sbx_error *err)
{
	struct control_create create = { .persistent = true,
					 .detached = flags & SBX_DETACHED,
					 .parent = parent->ref.id };
	uint64_t mode = policy_number(policy, KEY_WORKSPACE_MODE);
	const char *at = policy_text(policy, KEY_WORKSPACE_AT);

	if (mode == WORKSPACE_RW)
		return fail_null(fail(
			err, ENOTSUP,
			"a fork would share this sandbox's writable workspace; make it with --workspace-mode cow"));
	policy_unset(policy, KEY_PUBLISH);

	struct sbx_sandbox *child = sandbox_open(policy, create, name, labels, err);

	/* A scratch workspace is in the sandbox's memory, so it is copied file by file. */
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
	auto_sbx(sandbox) parent = registry_find(id, true, &found, err) < 0
					   ? NULL
					   : sbx_sandbox_find(found.id.text, err);
	auto_policy policy = { 0 };

	return parent && read_policy(parent, &policy, err) == 0
		       ? fork_from(parent, &policy, name, labels, flags, err)
		       : NULL;
}
