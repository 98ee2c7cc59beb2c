/* `explain`: describes a plan. */
#include "base/json.h"
#include "base/text.h"
#include "runtime/plan/plan.h"
#include "tools/sbx-ctl/ctl.h"

static const char *describe_access(const struct mount_op *op)
{
	static const char *const words[] = {
		[MOUNT_DEVICE] = "device",
		[MOUNT_PRIVATE] = "private, empty and writable",
		[MOUNT_PROC] = "the sandbox's own",
		[MOUNT_TERMINALS] = "the sandbox's own",
		[MOUNT_QUEUES] = "the sandbox's own",
		[MOUNT_SYMLINK] = "link",
		[MOUNT_DIR] = "folder",
		[MOUNT_FILE] = "generated",
		[MOUNT_PIN] = "cannot be moved",
		[MOUNT_SEAL] = "protected",
		[MOUNT_TEXT] = "generated",
		[MOUNT_LOADER] = "serves programs, but cannot be run",
		[MOUNT_HIDE] = "hidden",
	};

	if (op->overlay)
		return "writable, with changes kept aside";
	return op->kind != MOUNT_BIND ? words[op->kind] : op->writable ? "writable" : "read-only";
}

static json_t *describe_files(const struct rootfs_plan *rootfs)
{
	json_t *files = json_array();

	for (const struct mount_op *op = rootfs->ops; op < rootfs->ops + rootfs->count; op++) {
		bool moved = op->kind == MOUNT_BIND && strcmp(op->source, op->target) != 0;

		json_array_append_new(files,
				      json_pack("{so ss so*}", "path", json_of_text(op->target),
						"access", describe_access(op), "from",
						moved ? json_of_text(op->source) : NULL));
	}
	return files;
}

static json_t *describe_plan(const struct plan *plan)
{
	static const char *const egress[] = { "deny", "allowlist", "allow" };
	json_t *variables = json_array();

	for_each_string(entry, &plan->env)
		if (entry != plan->env.data)
			json_array_append_new(variables, json_of_bytes(entry, strcspn(entry, "=")));
	return json_pack("{so so so so ss ss so so so so}", "user", json_of_text(plan->user),
			 "home", json_of_text(plan->home), "workspace",
			 json_of_text(plan->workspace), "starts_in", json_of_text(plan->cwd),
			 "egress", egress[plan->egress], "private_space",
			 text_of_bytes(plan->rootfs.disk_bytes).text, "variables", variables,
			 "enforced", result_describe_controls(plan->enforced), "unenforced",
			 result_describe_controls(plan->unenforced), "policy",
			 policy_describe(plan->policy));
}

int ctl_explain(struct call *call)
{
	auto_policy policy = { 0 };
	auto_plan plan = { 0 };
	const char *json = NULL;

	if (call_parse(call, (struct usage){ .policy = &policy,
					     .options = OPTIONS(JSON_OPTION(&json)) }) < 0 ||
	    plan_make(&plan, &policy, (struct plan_purpose){ .dry = true }, &call->err) < 0)
		return -1;

	json_auto_t *whole = describe_plan(&plan);

	if (json)
		json_object_set_new(whole, "files", describe_files(&plan.rootfs));
	if (print_json(call, whole, json) < 0 || json)
		return whole ? 0 : -1;
	puts("files, and nothing else of the host's:");
	for (const struct mount_op *op = plan.rootfs.ops; op < plan.rootfs.ops + plan.rootfs.count;
	     op++) {
		printf("  ");
		print_safely(op->target, 40);
		printf(" %s", describe_access(op));
		if (op->kind == MOUNT_BIND && strcmp(op->source, op->target) != 0) {
			printf(", from ");
			print_safely(op->source, 0);
		}
		putchar('\n');
	}
	return 0;
}
