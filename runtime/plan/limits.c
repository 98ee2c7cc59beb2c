/* Plans the cgroup, and the limits that need none. */
#include "runtime/plan/limits.h"

#include <sys/sysinfo.h>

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

static bool probe_all_limits(struct plan *plan, struct sbx_error *err)
{
	const struct sbx_policy *policy = plan->policy;
	uint64_t *limits = plan->cgroup.limits;

	limits[CGROUP_MEMORY] = policy_number(policy, KEY_MEMORY);
	limits[CGROUP_CPU] = policy_number(policy, KEY_CPUS);
	limits[CGROUP_PIDS] = policy_has(policy, KEY_PIDS) ? policy_number(policy, KEY_PIDS) : 0;
	return probe_cgroup(plan, err);
}

bool plan_needs_scope(struct plan *plan)
{
	return (policy_number(plan->policy, KEY_MEMORY) || policy_number(plan->policy, KEY_CPUS)) &&
	       !policy_has(plan->policy, KEY_CGROUP_PARENT) && cgroup_has_systemd() &&
	       !probe_all_limits(plan, NO_ERROR);
}

/* Gives up limits one at a time until the rest can be had. RLIMIT_NPROC can stand in for pids. */
static int plan_cgroup(struct plan *plan, struct sbx_error *err)
{
	const struct sbx_policy *policy = plan->policy;
	uint64_t *limits = plan->cgroup.limits;
	uint64_t memory = policy_number(policy, KEY_MEMORY), cpus = policy_number(policy, KEY_CPUS);

	if (probe_all_limits(plan, err))
		return 0;
	limits[CGROUP_PIDS] = 0;
	if (probe_cgroup(plan, err))
		return 0;
	if (plan->scope_failure.code)
		*err = plan->scope_failure;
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

int plan_limits(struct plan *plan, struct sbx_error *err)
{
	const struct sbx_policy *policy = plan->policy;
	const uint64_t *limits = plan->cgroup.limits;
	struct sysinfo host;

	if ((plan->cow || plan->image) && policy_number(policy, KEY_DISK)) {
		error_set(
			err, ENOTSUP,
			"limits.disk cannot bound a cow workspace or an image's root, which are on disk");
		if (plan_do_without(plan, CONTROL_DISK, err) < 0)
			return -1;
	}
	if ((plan->home_name || policy_has(policy, KEY_CACHE)) && policy_number(policy, KEY_DISK)) {
		error_set(
			err, ENOTSUP,
			"limits.disk cannot bound a home or a cache that lasts, which is on disk");
		if (plan_do_without(plan, CONTROL_DISK, err) < 0)
			return -1;
	}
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
