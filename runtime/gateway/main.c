/*
 * sbx-gateway: confines itself, and then serves. It stays in the host's network namespace, with no
 * capabilities, few system calls, and only the host's files that configure name resolution.
 */
#include <libgen.h>
#include <linux/capability.h>
#include <sched.h>
#include <sys/prctl.h>

#include "base/arena.h"
#include "base/fd.h"
#include "base/path.h"
#include "netfilter/gateway/gateway.h"
#include "ns/ns.h"
#include "rootfs/rootfs.h"
#include "seccomp/filter.h"

static bool is_shown(const struct rootfs_plan *view, const char *path)
{
	for_each_op(op, view)
		if (path_below(path, op->target))
			return true;
	return false;
}

static void show(struct rootfs_plan *view, struct arena *arena, struct mount_op op)
{
	if (is_shown(view, op.target))
		return;
	op.target = arena_strdup(arena, op.target);
	op.source = arena_strdup(arena, op.source);
	op.make_target = true;
	op.tree = -1;
	*arena_push(arena, view->ops, view->count) = op;
}

/* Directories, not files, so that a file that the host replaces is seen anew. */
static void show_settings(struct rootfs_plan *view, struct arena *arena, const char *path)
{
	char text[PATH_MAX];
	auto_resolved file;

	if (path_resolve(path, &file) < 0 || !file.status.st_mode)
		return;

	const char *dir = dirname(arena_strdup(arena, file.path));
	/* A top-level directory such as /run or /tmp holds too much else. */
	bool alone = !strchr(dir + 1, '/') && strcmp(dir, "/etc") != 0;

	show(view, arena,
	     alone ? (struct mount_op){ MOUNT_BIND, file.path, file.path, S_IFREG }
		   : (struct mount_op){ MOUNT_BIND, dir, dir, S_IFDIR });
	for_each_string(link, &file.symlinks)
		if (path_read_symlink(AT_FDCWD, link, text))
			show(view, arena, (struct mount_op){ MOUNT_SYMLINK, link, text });
}

static int leave_host(const struct gateway_start *start, bool privileged, struct sbx_error *err)
{
	struct ns_plan ids = {
		.uid = start->uid, .host_uid = start->uid, .gid = start->gid, .host_gid = start->gid
	};

	if (unshare(CLONE_NEWNS | (privileged ? 0 : CLONE_NEWUSER)) < 0)
		return fail_ns(err, "make the gateway's namespaces");
	return privileged ? 0 : ns_map_ids(0, &ids, err);
}

static int confine(const struct gateway_start *start, struct sbx_error *err)
{
	CLEANUP(arena_free) struct arena arena = { 0 };
	struct rootfs_plan view = { .disk_bytes = 4096, .landlock_abi = landlock_probe() };
	bool privileged = geteuid() != start->uid;
	struct rootfs root;
	int ruleset;

	show(&view, &arena, (struct mount_op){ MOUNT_BIND, "/etc", "/etc", S_IFDIR });
	show_settings(&view, &arena, "/etc/resolv.conf");
	show_settings(&view, &arena, "/etc/hosts");
	show_settings(&view, &arena, "/etc/nsswitch.conf");
	if (leave_host(start, privileged, err) < 0 || rootfs_build(&view, &root, err) < 0 ||
	    rootfs_enter(&view, &root, err) < 0)
		return -1;
	close(root.root);
	close(root.backing);
	/* Root loses the last two capabilities as it changes its id. */
	if (ns_drop_privilege(privileged ? CAPS_OVER_IDS : 0, 0, err) < 0 ||
	    landlock_prepare(&view, &ruleset, err) < 0 || landlock_apply(ruleset, err) < 0 ||
	    (privileged && ns_become(start->uid, start->gid, err) < 0))
		return -1;
	if (prctl(PR_SET_DUMPABLE, 0) < 0)
		return fail_errno(err, "make the gateway undumpable");
	return filter_load(&filter_gateway, 0, NULL, err);
}

int main(void)
{
	auto_message first = { 0 };
	struct sbx_error err;

	process_reset_signals();
	signal(SIGPIPE, SIG_IGN);
	prctl(PR_SET_NAME, "sbx-gateway");
	size_t max_fds = fd_raise_limit();

	const struct gateway_start *start = channel_receive(HELPER_CHANNEL, &first) > 0
						    ? message_body(&first, gateway_start)
						    : NULL;

	if (!start || first.type != GATEWAY_START) {
		fputs("sbx-gateway: this is a part of sbx, and is not run by hand\n", stderr);
		return 1;
	}
	if (confine(start, &err) == 0)
		gateway_run(&first, max_fds, &err);
	channel_post(HELPER_CHANNEL, GATEWAY_FAILED, WITH_ERROR(&err));
	return 1;
}
