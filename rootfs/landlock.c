/*
 * Repeats the mounts' grants in Landlock, so that a fault in one is caught by the other. Landlock
 * cannot take a path away from a grant, so overmounts are the mounts' job alone. It adds what
 * mounts cannot do: from ABI 9 it refuses a host's socket that lies inside a bind.
 */
#include "rootfs/rootfs.h"

#include <sys/syscall.h>

#include "base/fd.h"
#include "base/path.h"

/* From the kernel's linux/landlock.h, which is older than the kernel on many hosts. */
enum {
	EXECUTE = 1 << 0,
	WRITE_FILE = 1 << 1,
	READ_FILE = 1 << 2,
	READ_DIR = 1 << 3,
	MAKE_CHAR = 1 << 6,
	MAKE_BLOCK = 1 << 11,
	REFER = 1 << 13,
	TRUNCATE = 1 << 14,
	IOCTL_DEV = 1 << 15,
	RESOLVE_UNIX = 1 << 16,
	SCOPE_ABSTRACT_SOCKETS = 1 << 0,
	SCOPE_SIGNALS = 1 << 1,
	ASK_VERSION = 1,
	RULE_PATH_BENEATH = 1,
};

enum {
	READ = EXECUTE | READ_FILE | READ_DIR,
	WRITE = (IOCTL_DEV - 1) & ~(MAKE_CHAR | MAKE_BLOCK),
	USE_DEVICE = READ_FILE | WRITE_FILE | TRUNCATE | IOCTL_DEV,
	ON_FILES = EXECUTE | USE_DEVICE | RESOLVE_UNIX,
};

struct ruleset {
	uint64_t handled_fs, handled_net, scoped;
};

struct __attribute__((packed)) path_rule {
	uint64_t allowed;
	int32_t parent;
};

int landlock_probe(void)
{
	long abi = syscall(SYS_landlock_create_ruleset, NULL, 0, ASK_VERSION);

	/* ABI 1 refuses every rename across directories, which breaks ordinary programs. */
	return abi >= 2 ? (int)abi : 0;
}

static uint64_t handled_rights(int abi)
{
	return (TRUNCATE - 1) | (abi >= 3 ? TRUNCATE : 0) | (abi >= 5 ? IOCTL_DEV : 0) |
	       (abi >= 9 ? RESOLVE_UNIX : 0);
}

static uint64_t granted_rights(const struct mount_op *op)
{
	switch (op->kind) {
	case MOUNT_BIND:
		/* A socket is reachable only if the policy names that very socket. */
		if (S_ISSOCK(op->mode))
			return op->writable ? RESOLVE_UNIX : 0;
		return (op->writable ? WRITE : READ) & (S_ISDIR(op->mode) ? ~0U : ON_FILES);
	case MOUNT_PRIVATE:
		return op->frozen ? 0 : WRITE;
	case MOUNT_DEVICE:
	case MOUNT_TERMINALS:
		return USE_DEVICE;
	case MOUNT_QUEUES:
	case MOUNT_PROC:
		return READ_FILE | WRITE_FILE | TRUNCATE;
	case MOUNT_LOADER:
		return READ_FILE | EXECUTE;
	case MOUNT_TEXT:
		return op->make_target ? READ_FILE : 0;
	default:
		return 0;
	}
}

static int grant(int ruleset, const char *path, uint64_t rights, struct sbx_error *err)
{
	if (!rights)
		return 0;

	auto_fd fd = open(path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	struct path_rule rule = { rights, fd };

	if (fd < 0 || syscall(SYS_landlock_add_rule, ruleset, RULE_PATH_BENEATH, &rule, 0) < 0)
		return fail_errno(err, "add a Landlock rule for %s", path);
	return 0;
}

/* Landlock cannot exclude a directory, so this grants each sibling along the path to it. */
static int grant_around(int ruleset, const char *path, const struct buffer *left_out,
			struct sbx_error *err)
{
	bool leads_on = false;

	for_each_string(dir, left_out) {
		if (!strcmp(dir, path))
			return 0;
		leads_on |= path_below(dir, path) != NULL;
	}
	if (!leads_on)
		return grant(ruleset, path, READ_FILE, err);

	auto_dir dir = dir_open(AT_FDCWD, path);
	char below[PATH_MAX];

	for_each_entry(entry, dir) {
		print_into(below, "%s/%s", path, entry->d_name);
		if (entry->d_type != DT_LNK && grant_around(ruleset, below, left_out, err) < 0)
			return -1;
	}
	return 0;
}

static int grant_mount(int ruleset, const struct rootfs_plan *plan, const struct mount_op *op,
		       uint64_t handled, struct sbx_error *err)
{
	uint64_t rights = granted_rights(op) & handled;

	/* An image's root has these rights already, and need not have the paths. */
	if (!plan->image &&
	    (op->kind == MOUNT_INTERFACES || (op->kind == MOUNT_FILE && op->in_root)))
		rights = READ_FILE;
	/* A rule is for an inode, so it would not hold for the file that replaces this one. */
	if (op->follows && op->in_root && !plan->lists_programs && strchr(op->target + 1, '/')) {
		char parent[PATH_MAX];

		print_into(parent, "%.*s", (int)(path_name(op->target) - op->target), op->target);
		return grant(ruleset, parent, rights, err);
	}
	if (!plan->lists_programs || op->kind == MOUNT_LOADER)
		return grant(ruleset, op->target, rights, err);
	if (op->kind == MOUNT_BIND && !op->writable && rights)
		return grant_around(ruleset, op->target, &plan->program_dirs, err);
	return grant(ruleset, op->target, rights & ~(uint64_t)EXECUTE, err);
}

int landlock_prepare(const struct rootfs_plan *plan, int *prepared, struct sbx_error *err)
{
	*prepared = -1;
	if (!plan->landlock_abi || (plan->mountable && plan->landlock_abi < 6))
		return 0;

	struct ruleset rules = {
		.handled_fs = plan->mountable ? 0 : handled_rights(plan->landlock_abi),
		.scoped = plan->landlock_abi >= 6 ? SCOPE_ABSTRACT_SOCKETS | SCOPE_SIGNALS : 0,
	};
	auto_fd ruleset = (int)syscall(SYS_landlock_create_ruleset, &rules, sizeof(rules), 0);

	if (ruleset < 0)
		return fail_errno(err, "make a Landlock ruleset");
	if (plan->mountable)
		return *prepared = fd_take(&ruleset), 0;
	if (grant(ruleset, "/",
		  plan->image ? granted_rights(plan->image) & rules.handled_fs : READ_DIR, err) < 0)
		return -1;
	for_each_op(op, plan)
		if (grant_mount(ruleset, plan, op, rules.handled_fs, err) < 0)
			return -1;
	/* One that is also hidden may not be there to name. */
	for_each_string(program, &plan->programs)
		if (grant(ruleset, program, READ_FILE | EXECUTE, err) < 0 && err->code != EACCES &&
		    err->code != ENOENT)
			return -1;
	*prepared = fd_take(&ruleset);
	return 0;
}

int landlock_apply(int prepared, struct sbx_error *err)
{
	auto_fd ruleset = prepared;

	if (ruleset >= 0 && syscall(SYS_landlock_restrict_self, ruleset, 0) < 0)
		return fail_errno(err, "apply Landlock");
	return 0;
}
