/*
 * Gets a cgroup from systemd, where the one that we were started in cannot hand limits down. The
 * request goes through busctl, since libsystemd cannot be linked into a static program.
 */
#include "cgroups/groups.h"

#include "base/fd.h"
#include "base/loop.h"
#include "base/process.h"

/* Never from PATH, nor with the caller's environment: a sandbox may have written to both. */
#define BUSCTL "/usr/bin/busctl"

enum { MAX_WAIT_US = 25000000, LOOK_EVERY_US = 200 };

static int request(const char *unit, struct arena *arena, struct sbx_error *err)
{
	const char *env[] = { arena_printf(arena, "XDG_RUNTIME_DIR=/run/user/%u", geteuid()),
			      NULL };
	const char **argv =
		WORDS(BUSCTL, geteuid() ? "--user" : "--system", "--quiet",
		      "--allow-interactive-authorization=no", "call", "org.freedesktop.systemd1",
		      "/org/freedesktop/systemd1", "org.freedesktop.systemd1.Manager",
		      "StartTransientUnit", "ssa(sv)a(sa(sv))", unit, "fail", "3", "PIDs", "au",
		      "1", arena_printf(arena, "%d", getpid()), "Delegate", "b", "true",
		      "CollectMode", "s", "inactive-or-failed", "0");
	struct complaint complaint;
	int status = process_run(argv, env, -1, &complaint);

	if (status <= 0)
		return status < 0 ? fail_errno(err, "run " BUSCTL) : 0;
	error_set(err, ENOTSUP, "systemd gave no scope (%s)", complaint.text);
	return geteuid()
		       ? fail_advise(
				 err,
				 "install dbus-user-session, and outside a login run `loginctl enable-linger` for this user")
		       : fail_advise(err, "install dbus, or set limits.cgroup_parent");
}

bool cgroup_has_systemd(void)
{
	return access("/run/systemd/system", F_OK) == 0 &&
	       access("/sys/fs/cgroup/cgroup.controllers", F_OK) == 0;
}

int cgroup_enter_scope(const char *id, struct arena *arena, struct sbx_error *err)
{
	const char *unit = arena_printf(arena, "sbx-%s.scope", id);

	if (request(unit, arena, err) < 0)
		return -1;
	/* The answer says only that the job is queued. */
	for (uint64_t began = clock_now_us(); clock_now_us() - began < MAX_WAIT_US;
	     usleep(LOOK_EVERY_US)) {
		auto_free char *own = file_read(AT_FDCWD, "/proc/self/cgroup", 1 << 16);

		if (own && strstr(own, unit))
			return 0;
	}
	return fail(err, ETIMEDOUT, "systemd did not move sbx into %s; its journal says why", unit);
}
