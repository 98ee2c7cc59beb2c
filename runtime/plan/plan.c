/* Turns a policy into a plan. Runs in the supervisor, before anything is started. */
#include "runtime/plan/plan.h"

#include "base/hash.h"
#include "runtime/plan/account.h"
#include "runtime/plan/environment.h"
#include "runtime/plan/layout.h"
#include "runtime/plan/limits.h"

static int plan_filter(struct plan *plan, struct sbx_error *err)
{
	struct filter_plan filter = { .nesting = plan->nesting,
				      .allow = *policy_list(plan->policy, KEY_SYSCALLS_ALLOW),
				      .deny = *policy_list(plan->policy, KEY_SYSCALLS_DENY) };

	for_each_op(op, &plan->rootfs)
		if (op->writable && op->owner != OWNER_AS_IS && !op->overlay)
			filter.refuse_setid = true;
	plan->refuses_setid = filter.refuse_setid;
	filter.refuse_groups = plan->ns.uid == 0 && !plan->ns.ranged;
	filter.refuse_cgroups = plan->nesting == NESTING_MOUNTS &&
				cgroup_is_exposed(&plan->cgroup, plan->ns.host_uid, &plan->arena);
	filter.refuse_memory_files = plan->rootfs.lists_programs;
	if (filter_choose(&filter, &plan->filter, err) < 0)
		return -1;
	/* The listener needs Linux 5.19 for that, as Landlock does. */
	plan->filter.pauses = plan->rootfs.landlock_abi ? plan->pauses : 0;
	for_each_string(name, &filter.deny)
		if (text_lists(FILTER_PAUSED, name, " "))
			plan->filter.pauses &= PAUSE_PATHS;
	plan->filter.needs_listener = plan->pauses & (PAUSE_REMOVALS | PAUSE_PATHS);
	if (plan->pauses & ~plan->filter.pauses & (PAUSE_REMOVALS | PAUSE_PATHS))
		return fail(
			err, ENOTSUP,
			"%s needs Linux 5.19 with Landlock, and no renames, links or removals in syscalls.deny",
			plan->pauses & PAUSE_REMOVALS ? "nesting: mounts" : "trace");
	return 0;
}

static int plan_landlock(struct plan *plan, struct sbx_error *err)
{
	plan->rootfs.landlock_abi = landlock_probe();
	if (plan->rootfs.landlock_abi) {
		plan->enforced |= plan->rootfs.mountable ? 0 : CONTROL_LANDLOCK;
		return 0;
	}
	error_set(
		err, ENOTSUP,
		"this kernel has no Landlock, or one older than Linux 5.19's; add landlock to its lsm= boot parameter");
	return plan_do_without(plan, CONTROL_LANDLOCK, err);
}

static bool has_packages(const struct plan *plan)
{
	return plan->purpose.persistent && policy_has(plan->policy, KEY_INSTALL_ECOSYSTEMS);
}

bool plan_needs_store(const struct plan *plan)
{
	static const enum key stored[] = { KEY_IMAGE, KEY_HOME, KEY_CACHE, KEY_REGISTRIES };

	for_each_row(key, stored)
		if (policy_has(plan->policy, *key))
			return true;
	return has_packages(plan) ||
	       policy_number(plan->policy, KEY_WORKSPACE_MODE) == WORKSPACE_COW;
}

/* Only a sandbox that can fill the disk anyway. */
bool plan_can_use_store(const struct plan *plan)
{
	return landlock_probe() < ROOTFS_ABI_FOR_MEMORY_LAYERS &&
	       policy_number(plan->policy, KEY_WORKSPACE_MODE) == WORKSPACE_RW &&
	       !policy_has(plan->policy, KEY_DISK);
}

static void list_registries(struct plan *plan)
{
	const json_t *layers = json_object_get(plan->image, "layers");

	for_each_value(entry, plan->policy, KEY_REGISTRIES) {
		const char *probe = entry.fields[REGISTRY_PROBE];
		uint64_t hash = hash_bytes(probe, strlen(probe), 0);

		for_each_json(layer, layers)
			hash = hash_bytes(json_string_value(layer), json_string_length(layer),
					  hash);
		*arena_push(&plan->arena, plan->registries, plan->registry_count) =
			(struct registry_facts){ arena_strdup(&plan->arena,
							      entry.fields[REGISTRY_TOOL]),
						 arena_strdup(&plan->arena, probe), hash };
	}
}

int plan_begin(struct plan *plan, struct sbx_error *err)
{
	plan->egress = policy_egress(plan->policy);
	plan->enforced = CONTROL_NAMESPACES | CONTROL_SECCOMP |
			 (plan->egress == EGRESS_DENY ? 0 : CONTROL_ALLOWLIST);
	plan->image = plan->entry->record.image;
	plan->packages = has_packages(plan);
	plan->cow = policy_number(plan->policy, KEY_WORKSPACE_MODE) == WORKSPACE_COW;
	plan->pauses = (plan->cow ? PAUSE_RENAMES | PAUSE_LINKS : 0) |
		       (policy_number(plan->policy, KEY_TRACE) ? PAUSE_PATHS : 0);
	plan->home_name = policy_text(plan->policy, KEY_HOME);
	plan->nesting = (enum nesting)policy_number(plan->policy, KEY_NESTING);
	plan->rootfs.nested = plan->nesting != NESTING_NONE;
	plan->rootfs.mountable = plan->nesting == NESTING_MOUNTS;
	if (plan->rootfs.mountable) {
		plan->pauses |= PAUSE_RENAMES | PAUSE_RMDIRS | PAUSE_REMOVALS;
		if (policy_restricts(plan->policy, KEY_PROGRAMS_ALLOW))
			return fail(
				err, EINVAL,
				"programs.allow needs Landlock's file rules, which `nesting: mounts` turns off");
	}
	list_registries(plan);
	return plan_landlock(plan, err) < 0 || plan_limits(plan, err) < 0
		       ? -1
		       : account_choose_ids(plan, err);
}

int plan_finish(struct plan *plan, struct sbx_error *err)
{
	if (account_describe(plan, err) < 0 || plan_layout(plan, err) < 0 ||
	    plan_filter(plan, err) < 0)
		return -1;
	environment_plan(plan);
	return plan->env.failed || plan->search_dirs.failed || plan->withheld.failed ||
			       plan->private_dirs.failed
		       ? fail_memory(err)
		       : 0;
}

/* Mirrors go on using the old lists, so those are left to `more`. */
static void join_lists(struct buffer *own, struct buffer *more)
{
	struct buffer old = buffer_take(own);

	buffer_append(own, old);
	for_each_string(path, more)
		if (!strings_hold(own, path))
			strings_add(own, path);
	buffer_free(more);
	*more = old;
}

void plan_absorb(struct plan *plan, struct plan *more)
{
	for_each_op(op, &more->rootfs)
		*arena_push(&plan->arena, plan->rootfs.ops, plan->rootfs.count) = *op;
	for_each_of(repository, more->repositories, more->repository_count)
		*arena_push(&plan->arena, plan->repositories, plan->repository_count) = *repository;
	for_each_of(watched, more->watched, more->watched_count)
		*arena_push(&plan->arena, plan->watched, plan->watched_count) = *watched;
	more->repository_count = more->watched_count = 0;
	join_lists(&plan->untrusted, &more->untrusted);
	join_lists(&plan->git_units, &more->git_units);
	join_lists(&plan->search_dirs, &more->search_dirs);
	join_lists(&plan->withheld, &more->withheld);
	for (size_t i = 0; i < COUNT(plan->relative_programs); i++)
		join_lists(&plan->relative_programs[i], &more->relative_programs[i]);
}

void plan_free(struct plan *plan)
{
	buffer_free(&plan->env);
	buffer_free(&plan->callers_env);
	for_each_of(registry, plan->registries, plan->registry_count)
		buffer_free(&registry->configured);
	buffer_free(&plan->search_dirs);
	buffer_free(&plan->git_units);
	for_each_row(list, plan->relative_programs)
		buffer_free(list);
	for_each_of(watched, plan->watched, plan->watched_count)
		buffer_free(&watched->skipped);
	for_each_of(repository, plan->repositories, plan->repository_count)
		repository_free(repository);
	buffer_free(&plan->untrusted);
	buffer_free(&plan->withheld);
	buffer_free(&plan->private_dirs);
	buffer_free(&plan->rootfs.programs);
	buffer_free(&plan->rootfs.program_dirs);
	if (plan->rootfs.image)
		buffer_free(&plan->rootfs.image->overlay->layers);
	filter_free(&plan->filter);
	arena_free(&plan->arena);
}
