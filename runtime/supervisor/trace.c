/* Compares what each path leads to inside and outside. The command learns nothing from that. */
#include "runtime/supervisor/trace.h"

#include <sys/statvfs.h>

#include "runtime/plan/toolchains.h"
#include "runtime/policy/paths.h"
#include "runtime/supervisor/paused.h"

static bool means_to_write(const struct seccomp_notif *call, const char *name)
{
	if (!text_lists("open openat", name, " "))
		return text_after(name, "mkdir");
	return call->data.args[strcmp(name, "open") ? 2 : 1] & (O_WRONLY | O_RDWR | O_CREAT);
}

static bool is_read_only(int fd)
{
	struct statvfs status;

	return fstatvfs(fd, &status) == 0 && status.f_flag & ST_RDONLY;
}

/* Whether to tell of it. Cuts the path of a new file to its directory. */
static bool is_withheld(const struct sandbox *sandbox, char path[2 * PATH_MAX], bool writes,
			bool is_mkdir)
{
	char inside[2 * PATH_MAX];
	bool exists = access(path, F_OK) == 0;

	if (!exists && (!writes || path_name(path) == path + 1))
		return false;
	if (!exists)
		*strrchr(path, '/') = '\0';
	print_into(inside, "%s", path);

	auto_fd seen = paused_resolve(sandbox, inside, 0);

	if (seen < 0)
		return errno == ENOENT && access(path, writes ? W_OK : F_OK) == 0;
	return writes && !(exists && is_mkdir) && is_read_only(seen) && access(path, W_OK) == 0;
}

void trace_take(struct sandbox *sandbox, const struct seccomp_notif *call, const char *name)
{
	const struct plan *plan = &sandbox->plan;
	bool has_dirs =
		text_matches("*at *at2 statx", name) && !text_lists("stat lstat", name, " ");
	bool writes = means_to_write(call, name), is_mkdir = text_after(name, "mkdir");
	char path[2 * PATH_MAX];

	if (!paused_read_path(call, has_dirs, 0, path))
		return;
	path_clean(path);
	/* Python tries to write its bytecode beside each module, and does without. */
	if (text_matches("/proc* /sys* /dev*", path) || strstr(path, "/__pycache__") ||
	    path_in_any(&plan->untrusted, path) || !is_withheld(sandbox, path, writes, is_mkdir) ||
	    policy_hides(plan->policy, path))
		return;
	if (toolchains_is_secret(plan, path))
		sandbox_deny(sandbox, DENIED_SECRET, path, "");
	else if (strlen(path) < DESTINATION_ROOM)
		sandbox_deny(sandbox, writes ? DENIED_WRITE : DENIED_READ, path, "");
}
