/* Turns a policy into a plan. Runs in the supervisor, before anything is started. */
#include "runtime/plan/plan.h"

#include "runtime/plan/account.h"
#include "runtime/plan/layout.h"
#include "runtime/plan/limits.h"

static void extend_variable(struct plan *plan, const char *prefix, const char *more)
{
	const char *value = "";

	for_each_string(entry, &plan->env)
		if (text_after(entry, prefix))
			value = text_after(entry, prefix);
	strings_add(&plan->env,
		    arena_printf(&plan->arena, "%s%s%s%s", prefix, value, *value ? ":" : "", more));
}

/* The caller's PATH and locale would name what the image does not have. */
static void add_image_variables(struct plan *plan)
{
	strings_add(&plan->env,
		    "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin");
	for_each_json(entry, json_object_get(plan->image, "env"))
		if (json_string_length(entry) > 1 && strchr(json_string_value(entry) + 1, '='))
			strings_add(&plan->env, json_string_value(entry));
}

/* Later entries win. */
static void plan_environment(struct plan *plan)
{

	/* Each by name: ssh forwards any LC_ variable, and so people keep tokens in them. */
	static const char passed[] =
		"PATH TERM LANG LANGUAGE TZ LC_ALL LC_CTYPE LC_NUMERIC LC_TIME "
		"LC_COLLATE LC_MONETARY LC_MESSAGES LC_PAPER LC_NAME LC_ADDRESS "
		"LC_TELEPHONE LC_MEASUREMENT LC_IDENTIFICATION";
	auto_buffer names = { 0 };

	buffer_printf(&plan->env, "PATH=/usr/local/bin:/usr/bin:/bin%cHOME=%s%cUSER=%s%c", 0,
		      plan->image ? plan->image_home : plan->home, 0, plan->user, 0);
	strings_add_words(&names, plan->image ? "TERM TZ" : passed);
	plan->env.failed |= names.failed;
	for_each_string(name, &names)
		strings_add_variable(&plan->env, name);
	if (plan->image)
		add_image_variables(plan);
	for_each_string(entry, policy_list(plan->policy, KEY_ENV))
		strings_add_variable(&plan->env, entry);
	if (plan->packages) {
		extend_variable(plan, "PATH=",
				PACKAGES_AT "/python/bin:" PACKAGES_AT "/node/node_modules/.bin");
		extend_variable(plan, "PYTHONPATH=", PACKAGES_AT "/python/site");
	}
}

static int plan_filter(struct plan *plan, struct sbx_error *err)
{
	struct filter_plan filter = { .allow = *policy_list(plan->policy, KEY_SYSCALLS_ALLOW),
				      .deny = *policy_list(plan->policy, KEY_SYSCALLS_DENY) };

	for_each_op(op, &plan->rootfs)
		if (op->writable && op->owner != OWNER_AS_IS && !op->overlay)
			filter.refuse_setid = true;
	filter.refuse_groups = plan->ns.uid == 0 && !plan->ns.ranged;
	filter.refuse_memory_files = plan->rootfs.lists_programs;
	if (filter_choose(&filter, &plan->filter, err) < 0)
		return -1;
	/* The listener needs Linux 5.19 for that, as Landlock does. */
	plan->filter.pauses = plan->rootfs.landlock_abi ? plan->pauses : 0;
	for_each_string(name, &filter.deny)
		if (text_lists(FILTER_PAUSED, name, " "))
			plan->filter.pauses = 0;
	return 0;
}

static int plan_landlock(struct plan *plan, struct sbx_error *err)
{
	plan->rootfs.landlock_abi = landlock_probe();
	if (plan->rootfs.landlock_abi) {
		plan->enforced |= CONTROL_LANDLOCK;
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
	return has_packages(plan) || policy_has(plan->policy, KEY_IMAGE) ||
	       policy_number(plan->policy, KEY_WORKSPACE_MODE) == WORKSPACE_COW;
}

int plan_begin(struct plan *plan, struct sbx_error *err)
{
	plan->egress = policy_egress(plan->policy);
	plan->enforced = CONTROL_NAMESPACES | CONTROL_SECCOMP |
			 (plan->egress == EGRESS_DENY ? 0 : CONTROL_ALLOWLIST);
	plan->image = plan->entry->record.image;
	plan->packages = has_packages(plan);
	plan->cow = policy_number(plan->policy, KEY_WORKSPACE_MODE) == WORKSPACE_COW;
	plan->pauses = plan->cow ? PAUSE_RENAMES | PAUSE_LINKS : 0;
	return plan_landlock(plan, err) < 0 || plan_limits(plan, err) < 0
		       ? -1
		       : account_choose_ids(plan, err);
}

int plan_finish(struct plan *plan, struct sbx_error *err)
{
	if (account_describe(plan, err) < 0 || plan_layout(plan, err) < 0 ||
	    plan_filter(plan, err) < 0)
		return -1;
	plan_environment(plan);
	return plan->env.failed || plan->search_dirs.failed || plan->withheld.failed ||
			       plan->private_dirs.failed
		       ? fail_memory(err)
		       : 0;
}

void plan_free(struct plan *plan)
{
	buffer_free(&plan->env);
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
