/* Tells those that the filter refuses from those that it only pauses, and names a remedy. */
#include "runtime/supervisor/refusals.h"

#include <poll.h>

#include "runtime/supervisor/nested.h"
#include "runtime/supervisor/paused.h"
#include "runtime/supervisor/trace.h"

static void report(struct sandbox *sandbox, const struct seccomp_notif *call, const char *name)
{
	const struct plan *plan = &sandbox->plan;
	bool makes_namespace = text_lists("clone unshare", name, " ");
	bool for_browser = makes_namespace ? !(call->data.args[0] & CLONE_NEWNS)
					   : filter_nesting_allows(NESTING_NAMESPACES, name);

	if (strings_hold(policy_list(plan->policy, KEY_SYSCALLS_DENY), name))
		sandbox_deny(sandbox, DENIED_SYSCALL_BY_NAME, name, "");
	else if (!strcmp(name, FILTER_FOREIGN))
		sandbox_deny(sandbox, DENIED_FOREIGN_CALL, name, "");
	else if (makes_namespace && plan->nesting == NESTING_MOUNTS)
		sandbox_deny(sandbox, DENIED_CGROUP_NAMESPACE, name, "");
	else if (makes_namespace || filter_nesting_allows(NESTING_MOUNTS, name))
		sandbox_deny(sandbox, DENIED_NESTING, name, for_browser ? "namespaces" : "mounts");
	else if (plan->ns.uid == 0 && !plan->ns.ranged && !strcmp(name, "setgroups"))
		sandbox_deny(sandbox, DENIED_ONE_ID, name, "");
	else
		sandbox_deny(sandbox, DENIED_SYSCALL, name, "");
}

static void take_paused(struct sandbox *sandbox, const struct seccomp_notif *call, const char *name)
{
	int outcome = paused_take(sandbox, call, name);

	if (outcome == FILTER_GO_ON && sandbox->plan.rootfs.mountable && !text_after(name, "link"))
		nested_finish(sandbox, call, name);
	else
		filter_resume(sandbox->refusals.fd, call, outcome);
}

void refusals_hear(struct watch *watch)
{
	struct sandbox *sandbox = CONTAINER_OF(watch, struct sandbox, refusals);
	unsigned pauses = sandbox->plan.filter.pauses;
	struct seccomp_notif call;
	char name[64];

	/* With none, the system call was interrupted, or no process is left under the filter. */
	if (!filter_receive(watch->fd, &call, name)) {
		if (poll(&(struct pollfd){ watch->fd, 0, 0 }, 1, 0) > 0)
			watch_close(watch);
	} else if (pauses & PAUSE_PATHS && text_lists(FILTER_TRACED, name, " ")) {
		trace_take(sandbox, &call, name);
		filter_resume(watch->fd, &call, FILTER_GO_ON);
	} else if (pauses & ~(unsigned)PAUSE_PATHS && text_lists(FILTER_PAUSED, name, " ")) {
		take_paused(sandbox, &call, name);
	} else if (!strcmp(name, "openat2") && sandbox->plan.rootfs.mountable &&
		   !strings_hold(policy_list(sandbox->plan.policy, KEY_SYSCALLS_DENY), name)) {
		nested_delegate(sandbox, &call, name);
	} else if (filter_refuse(watch->fd, &call, name,
				 policy_list(sandbox->plan.policy, KEY_SYSCALLS_DENY))) {
		report(sandbox, &call, name);
	}
}
