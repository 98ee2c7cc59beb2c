/* Finds what this host can enforce, by starting a sandbox with each control. */
#include "runtime/server/probe.h"

#define SAMPLE ".sbx-doctor-XXXXXX"

static const struct trial {
	const char *name;
	enum key key;
	const char *value;
} trials[] = {
	{ "sandbox", KEY_STRICT, "false" }, /* namespaces and seccomp */
	{ "landlock", KEY_STRICT, "true" },
	{ "workspace", KEY_WORKSPACE_MODE, "ro" }, /* for root, idmapped */
	{ "cow", KEY_WORKSPACE_MODE, "cow" },      /* the store, and an overlay */
	{ "memory", KEY_MEMORY, "64M" },
	{ "cpus", KEY_CPUS, "1" },
	{ "pids", KEY_PIDS, "64" },
	{ "allowlist", KEY_EGRESS, "allowlist" },
	{ "nesting", KEY_NESTING, "mounts" },
};

static int try_to_start(const struct trial *trial, const char *workspace, unsigned *enforced,
			struct sbx_error *err)
{
	auto_policy policy = { 0 };
	auto_fd loop = loop_open();
	struct sandbox sandbox;

	/* Without Landlock the other controls are still worth knowing about. */
	if (policy_add(&policy, KEY_WORKSPACE_MODE, "scratch", err) < 0 ||
	    policy_add(&policy, KEY_STRICT, landlock_probe() ? "true" : "false", err) < 0 ||
	    (trial->key == KEY_WORKSPACE_MODE &&
	     policy_add(&policy, KEY_WORKSPACE_PATH, workspace, err) < 0) ||
	    policy_add(&policy, trial->key, trial->value, err) < 0)
		return -1;

	int status = sandbox_prepare(&sandbox, &policy, (struct plan_purpose){ .persistent = true },
				     loop, err);

	if (status == 0 && sandbox.plan.unenforced & (CONTROL_MEMORY | CONTROL_CPUS))
		status = fail(err, ENOTSUP,
			      "no cgroup can be made; set limits.cgroup_parent to a delegated one");
	if (status == 0 && (status = sandbox_start(&sandbox, err)) == 0)
		*enforced |= sandbox.plan.enforced;
	sandbox_stop(&sandbox, NULL);
	sandbox_free(&sandbox);
	return status;
}

json_t *probe_host(void)
{
	json_auto_t *controls = json_object();
	unsigned enforced = 0;
	char workspace[PATH_MAX];

	/* An empty one, and if possible on the file system that the user's projects are on. */
	print_into(workspace, "%s/" SAMPLE, getenv("HOME") ? getenv("HOME") : "/var/tmp");
	if (*workspace != '/' || !mkdtemp(workspace)) {
		print_into(workspace, "/var/tmp/" SAMPLE);
		*workspace = mkdtemp(workspace) ? '/' : '\0';
	}
	for_each_row(trial, trials) {
		struct sbx_error err;
		bool works = try_to_start(trial, workspace, &enforced, &err) == 0;

		json_object_set_new(controls, trial->name,
				    json_pack("{sb ss*}", "available", works, "problem",
					      works ? NULL : err.message));
	}
	rmdir(workspace);

	int cgroup = enforced & CONTROL_CGROUP2 ? 2 : enforced & CONTROL_CGROUP1 ? 1 : 0;

	return json_pack("{sO si si}", "controls", controls, "landlock_abi", landlock_probe(),
			 "cgroup_version", cgroup);
}

json_t *probe_policy(struct sbx_policy *policy, struct sbx_error *err)
{
	CLEANUP(sandbox_free) struct sandbox sandbox;

	return sandbox_prepare(&sandbox, policy, (struct plan_purpose){ .dry_run = true }, -1,
			       err) < 0
		       ? NULL
		       : plan_describe(&sandbox.plan);
}
