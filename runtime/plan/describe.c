/* A plan as JSON. */
#include "runtime/plan/plan.h"

static const char *describe_access(const struct mount_op *op)
{
	static const char *const words[] = {
		[MOUNT_DEVICE] = "device",
		[MOUNT_PRIVATE] = "private, empty and writable",
		[MOUNT_PROC] = "the sandbox's own",
		[MOUNT_TERMINALS] = "the sandbox's own",
		[MOUNT_QUEUES] = "the sandbox's own",
		[MOUNT_INTERFACES] = "the sandbox's own",
		[MOUNT_STATUS] = "generated",
		[MOUNT_SYMLINK] = "link",
		[MOUNT_DIR] = "folder",
		[MOUNT_FILE] = "generated",
		[MOUNT_MIRROR] = "a private copy, whose harmless changes reach the host",
		[MOUNT_REVIEW] = "writable, with changes kept aside",
		[MOUNT_PIN] = "cannot be moved",
		[MOUNT_SEAL] = "protected",
		[MOUNT_TEXT] = "generated",
		[MOUNT_LOADER] = "serves programs, but cannot be run",
		[MOUNT_HIDE] = "hidden",
	};

	if (op->lasts || op->is_cache)
		return "private, writable and lasting";
	if (op->is_tool)
		return "the host's, with changes that stay private";
	if (op->overlay)
		return "writable, with changes kept aside";
	return op->kind != MOUNT_BIND ? words[op->kind] : op->writable ? "writable" : "read-only";
}

static json_t *describe_files(const struct rootfs_plan *rootfs)
{
	json_t *files = json_array();

	for_each_op(op, rootfs) {
		bool moved = op->kind == MOUNT_BIND && strcmp(op->source, op->target) != 0;

		if (op->kind == MOUNT_FILE && !op->source)
			continue;
		json_append(files, "{so ss so*}", "path", json_of_text(op->target), "access",
			    describe_access(op), "from", moved ? json_of_text(op->source) : NULL);
	}
	return files;
}

json_t *plan_describe(const struct plan *plan)
{
	static const char *const egress[] = { "deny", "allowlist", "allow" };
	json_t *variables = json_array();

	for_each_string(entry, &plan->env)
		if (entry != plan->env.data)
			json_array_append_new(variables, json_of_bytes(entry, strcspn(entry, "=")));
	return json_pack("{so so so so ss ss so so so so so}", "user", json_of_text(plan->user),
			 "home", json_of_text(plan->home), "workspace",
			 json_of_text(plan->workspace), "starts_in", json_of_text(plan->cwd),
			 "egress", egress[plan->egress], "private_space",
			 text_of_bytes(plan->rootfs.disk_bytes).text, "variables", variables,
			 "enforced", result_describe_controls(plan->enforced), "unenforced",
			 result_describe_controls(plan->unenforced), "policy",
			 policy_describe(plan->policy), "files", describe_files(&plan->rootfs));
}
