/* Turns a policy into a plan. Runs in the supervisor, before anything is started. */
#include "runtime/plan/plan.h"

#include <sys/fsuid.h>
#include <sys/random.h>
#include <sys/sysinfo.h>

#include "base/fd.h"
#include "base/text.h"
#include "runtime/plan/view.h"
#include "store/paths.h"
#include "store/store.h"

enum egress plan_egress(const struct policy *policy)
{
	if (policy_has(policy, KEY_EGRESS))
		return (enum egress)policy_number(policy, KEY_EGRESS);
	return policy_has(policy, KEY_ALLOW) ? EGRESS_ALLOWLIST : EGRESS_DENY;
}

int plan_do_without(struct plan *plan, unsigned controls, struct sbx_error *err)
{
	if (policy_number(plan->policy, KEY_STRICT))
		return fail_advise(err, "or run without it, with --set strict=false");
	plan->unenforced |= controls;
	return 0;
}

/* Starts at the core that we are on, so that sandboxes spread over the machine. */
static void choose_cores(struct plan *plan, uint64_t thousandths)
{
	int wanted = (int)((thousandths + 999) / 1000), here = sched_getcpu();
	cpu_set_t allowed;

	if (sched_getaffinity(0, sizeof(allowed), &allowed) < 0 || CPU_COUNT(&allowed) <= wanted)
		return;
	for (size_t core = here < 0 ? 0 : (size_t)here; wanted > 0; core = (core + 1) % CPU_SETSIZE)
		if (CPU_ISSET(core, &allowed)) {
			CPU_SET(core, &plan->cores);
			wanted--;
		}
}

static bool probe_cgroup(struct plan *plan, struct sbx_error *err)
{
	const uint64_t *limits = plan->cgroup.limits;

	return (!limits[CGROUP_MEMORY] && !limits[CGROUP_CPU] && !limits[CGROUP_PIDS]) ||
	       cgroup_probe(&plan->cgroup, policy_text(plan->policy, KEY_CGROUP_PARENT),
			    &plan->arena, err) == 0;
}

/* Gives up limits one at a time until the rest can be had. RLIMIT_NPROC can stand in for pids. */
static int plan_cgroup(struct plan *plan, struct sbx_error *err)
{
	const struct policy *policy = plan->policy;
	uint64_t *limits = plan->cgroup.limits;
	uint64_t memory = policy_number(policy, KEY_MEMORY), cpus = policy_number(policy, KEY_CPUS);
	struct sbx_error why;
	bool unscoped = false;

	limits[CGROUP_MEMORY] = memory;
	limits[CGROUP_CPU] = cpus;
	limits[CGROUP_PIDS] = policy_has(policy, KEY_PIDS) ? policy_number(policy, KEY_PIDS) : 0;
	if (probe_cgroup(plan, err))
		return 0;
	if ((memory || cpus) && !policy_has(policy, KEY_CGROUP_PARENT) && cgroup_has_systemd() &&
	    !(unscoped = cgroup_enter_scope(plan->id, &plan->arena, &why) < 0) &&
	    probe_cgroup(plan, err))
		return 0;
	limits[CGROUP_PIDS] = 0;
	if (probe_cgroup(plan, err))
		return 0;
	if (unscoped)
		*err = why;
	error_prefix(err, "%s cannot be enforced",
		     memory && cpus ? "limits.memory with limits.cpus"
				    : policy_keys[memory ? KEY_MEMORY : KEY_CPUS].name);
	if (plan_do_without(plan, cpus ? CONTROL_CPUS : 0, err) < 0)
		return -1;
	limits[CGROUP_CPU] = 0;
	if (!probe_cgroup(plan, err)) {
		limits[CGROUP_MEMORY] = 0;
		plan->unenforced |= CONTROL_MEMORY;
	}
	return 0;
}

static int plan_limits(struct plan *plan, struct sbx_error *err)
{
	const struct policy *policy = plan->policy;
	const uint64_t *limits = plan->cgroup.limits;
	struct sysinfo host;

	if (plan_cgroup(plan, err) < 0)
		return -1;
	if (plan->cgroup.version)
		plan->enforced |= plan->cgroup.version == 2 ? CONTROL_CGROUP2 : CONTROL_CGROUP1;
	if (limits[CGROUP_CPU])
		choose_cores(plan, limits[CGROUP_CPU]);
	/* Init counts as one of the user's. */
	if (!limits[CGROUP_PIDS] && policy_number(policy, KEY_PIDS))
		plan->max_processes = policy_number(policy, KEY_PIDS) + 1;
	if (sysinfo(&host) < 0)
		return fail_errno(err, "find the size of the host's memory");

	uint64_t total = (uint64_t)host.totalram * host.mem_unit, disk = total / 4;

	/* Files outlast the command that wrote them: they must leave the next one room to run. */
	if (plan->purpose.persistent && limits[CGROUP_MEMORY] &&
	    limits[CGROUP_MEMORY] / 4 * 3 < disk)
		disk = limits[CGROUP_MEMORY] / 4 * 3;
	if (policy_has(policy, KEY_DISK))
		disk = policy_number(policy, KEY_DISK) ? policy_number(policy, KEY_DISK) : total;
	plan->rootfs.disk_bytes = disk;
	return 0;
}

static void pass_variable(struct buffer *env, const char *name)
{
	const char *value = getenv(name);

	if (value)
		buffer_printf(env, "%s=%s%c", name, value, 0);
}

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
	const json_t *entry;
	size_t index;

	strings_add(&plan->env,
		    "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin");
	pass_variable(&plan->env, "TERM");
	pass_variable(&plan->env, "TZ");
	json_array_foreach(json_object_get(plan->image, "env"), index, entry)
		if (json_string_length(entry) > 1 && strchr(json_string_value(entry) + 1, '='))
			strings_add(&plan->env, json_string_value(entry));
}

/* Later entries win. */
static void plan_environment(struct plan *plan)
{
	static const char *const passed[] = { "PATH=", "TERM=", "LANG=", "LANGUAGE=", "TZ=" };
	/* By name: ssh lets any LC_ variable through, so people keep tokens in them. */
	static const char locale[] = "ALL CTYPE NUMERIC TIME COLLATE MONETARY MESSAGES PAPER NAME "
				     "ADDRESS TELEPHONE MEASUREMENT IDENTIFICATION";
	char category[16];

	buffer_printf(&plan->env, "PATH=/usr/local/bin:/usr/bin:/bin%cHOME=%s%cUSER=%s%c", 0,
		      plan->image ? plan->image_home : plan->home, 0, plan->user, 0);
	if (plan->image)
		add_image_variables(plan);
	for (char **entry = environ; !plan->image && *entry; entry++) {
		for (size_t i = 0; i < COUNT(passed); i++)
			if (text_after(*entry, passed[i]))
				strings_add(&plan->env, *entry);
		if (text_after(*entry, "LC_") && sscanf(*entry, "LC_%15[^=]", category) == 1 &&
		    text_lists(locale, category, " "))
			strings_add(&plan->env, *entry);
	}
	for_each_string(entry, policy_list(plan->policy, KEY_ENV))
		if (strchr(entry, '='))
			strings_add(&plan->env, entry);
		else
			pass_variable(&plan->env, entry);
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

	for (size_t i = 0; i < plan->rootfs.count; i++)
		if (plan->rootfs.ops[i].writable && plan->rootfs.ops[i].owner != OWNER_AS_IS &&
		    !plan->rootfs.ops[i].overlay)
			filter.refuse_setid = true;
	filter.refuse_groups = plan->ns.uid == 0 && !plan->ns.ranged;
	filter.refuse_memory_files = plan->rootfs.lists_programs;
	return filter_choose(&filter, &plan->filter, err);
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

static int plan_files(struct plan *plan, struct sbx_error *err)
{
	struct view view = { .plan = plan, .arena = &plan->arena };
	int status = plan_account(&view, err) < 0 ? -1 : plan_layout(&view, err);

	if (plan->ns.privileged && !plan->maps_owners) {
		setfsuid(geteuid());
		setfsgid(getegid());
	}

	return status;
}

/* These are the caller's own, so they are opened before it takes on another user's access. */
static int plan_own_files(struct plan *plan, struct sbx_error *err)
{
	const char *audit = policy_text(plan->policy, KEY_AUDIT);
	bool imaged = policy_has(plan->policy, KEY_IMAGE);

	/* It holds every command line and all code. */
	mode_t mask = audit ? umask(077) : 0;

	if (audit && !plan->purpose.dry)
		plan->audit = plan_open_output(plan->policy, audit, O_APPEND, err);
	if (audit)
		umask(mask);
	if (plan->audit < 0)
		return fail_in(err, "audit");
	plan->packages =
		plan->purpose.persistent && policy_has(plan->policy, KEY_INSTALL_ECOSYSTEMS);
	plan->cow = policy_number(plan->policy, KEY_WORKSPACE_MODE) == WORKSPACE_COW;
	if (!plan->packages && !plan->cow && !imaged)
		return 0;
	if (!(plan->store = store_locate(&plan->arena, err)))
		return -1;
	plan->dir = arena_printf(&plan->arena, "%s/sandboxes/%s", plan->store, plan->id);
	if (plan->purpose.parent &&
	    !(plan->parent = store_read(AT_FDCWD,
					arena_printf(&plan->arena, "%s/sandboxes/%s/" STORE_RECORD,
						     plan->store, plan->purpose.parent),
					err)))
		return -1;
	if ((plan->cow || imaged) && policy_number(plan->policy, KEY_DISK)) {
		error_set(
			err, ENOTSUP,
			"limits.disk cannot bound a cow workspace or an image's root, which are on disk");
		if (plan_do_without(plan, CONTROL_DISK, err) < 0)
			return -1;
	}
	return imaged ? image_read(plan, err) : 0;
}

static int choose_id(struct plan *plan, struct sbx_error *err)
{
	uint64_t bits;

	if (getrandom(&bits, sizeof(bits), 0) != sizeof(bits))
		return fail_errno(err, "get random bytes");
	snprintf(plan->id, sizeof(plan->id), "%012llx", (unsigned long long)bits >> 16);
	return 0;
}

int plan_make(struct plan *plan, struct policy *policy, struct plan_purpose purpose,
	      struct sbx_error *err)
{
	char prefix[PATH_MAX];

	*plan = (struct plan){ .policy = policy,
			       .purpose = purpose,

			       .egress = plan_egress(policy),
			       .enforced = CONTROL_NAMESPACES | CONTROL_SECCOMP };
	if (plan->egress != EGRESS_DENY)
		plan->enforced |= CONTROL_ALLOWLIST;
	if (choose_id(plan, err) < 0 || paths_prefix(prefix, err) < 0)
		return -1;
	plan->prefix = arena_copy(&plan->arena, prefix, strlen(prefix));
	if (plan_own_files(plan, err) < 0 || plan_landlock(plan, err) < 0 ||
	    plan_limits(plan, err) < 0 || plan_files(plan, err) < 0 || plan_filter(plan, err) < 0)
		return -1;
	plan->cgroup.owner = plan->ns.host_uid;
	plan_environment(plan);
	return plan->env.failed || plan->unexpected.failed ? fail_memory(err) : 0;
}

void plan_free(struct plan *plan)
{
	filter_free(&plan->filter);
	buffer_free(&plan->env);
	buffer_free(&plan->unexpected);
	buffer_free(&plan->untrusted);
	buffer_free(&plan->withheld);
	json_decref(plan->image);
	json_decref(plan->parent);
	if (plan->layers_lock > 0)
		fd_close(&plan->layers_lock);
	buffer_free(&plan->rootfs.programs);
	buffer_free(&plan->rootfs.program_dirs);
	if (plan->audit > 0)
		fd_close(&plan->audit);
	arena_free(&plan->arena);
}

char *plan_read_helper(const struct plan *plan, const char *name, struct sbx_error *err)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/libexec/sbx/%s", plan->prefix, name);

	char *text = file_read(AT_FDCWD, path, 1 << 16);

	if (!text)
		error_set_errno(err, "read %s", path);
	return text;
}
