/* Init has given up the rights that this takes, so helpers do it, from outside the pid namespace.
 */
#include "runtime/supervisor/widen.h"

#include <sys/pidfd.h>

#include "base/tree.h"
#include "runtime/init/listeners.h"
#include "runtime/supervisor/ports.h"
#include "runtime/supervisor/trees.h"

#define DETOUR "/run/granted"

struct connection {
	const struct sandbox *sandbox;
	bool with_egress;
	struct buffer ports;
	int channel;
};

static int connect_inside(void *context, struct sbx_error *err)
{
	const struct connection *wanted = context;
	auto_fd init = pidfd_open(wanted->sandbox->init, 0);
	struct link link;

	if (overmounts_enter_users(wanted->sandbox, err) < 0)
		return -1;
	if (setns(init, CLONE_NEWNET) < 0)
		return fail_errno(err, "enter the sandbox's network namespace");
	if (link_begin(&link, wanted->with_egress, err) < 0 || link_finish(&link, err) < 0)
		return -1;
	return listeners_send(wanted->channel, &link, &wanted->ports, err);
}

int widen_network(struct sandbox *sandbox, struct sbx_error *err)
{
	struct plan *plan = &sandbox->plan;
	bool with_egress =
		plan->egress == EGRESS_DENY && policy_egress(plan->policy) != EGRESS_DENY;
	auto_buffer ports = { 0 };
	struct helper helper;
	auto_pair(ends);
	int status = 0;

	for_each_string(port, policy_list(plan->policy, KEY_HOST_PORTS))
		if (!ports_lead_to_host(sandbox, (uint16_t)strtoul(port, NULL, 10)))
			strings_add(&ports, port);
	if (!with_egress && !ports.size)
		return 0;
	if (channel_pair(ends) < 0)
		return fail_errno(err, "make a channel");
	if (helper_start(&helper, 0, connect_inside,
			 &(struct connection){ sandbox, with_egress, ports, ends[1] }, err) < 0)
		return -1;
	fd_close(&ends[1]);
	for (bool more = true; more;) {
		auto_message message = { 0 };

		if ((more = channel_receive(ends[0], &message) > 0))
			status |= ports_take(sandbox, &message, err);
	}
	if (helper_finish(&helper, err) < 0)
		return -1;
	if (with_egress) {
		plan->egress = policy_egress(plan->policy);
		sandbox->total.summary.enforced = plan->enforced |= CONTROL_ALLOWLIST;
	}
	return status;
}

/* Landlock's rules cannot grow, so a mount is of use only beneath a directory that has one. */
static bool has_rule_above(const struct plan *plan, const char *target, bool writable)
{
	if (plan->rootfs.mountable || !plan->rootfs.landlock_abi ||
	    (plan->image && (!writable || plan->rootfs.image->writable)))
		return true;
	for_each_op(op, &plan->rootfs)
		if (path_below(target, op->target) &&
		    (op->kind == MOUNT_PRIVATE ? !op->frozen : op->lasts))
			return true;
	return false;
}

static int check_place(const struct plan *plan, const char *target, struct sbx_error *err)
{
	/* A running command would stay in the old mount, and see two workspaces. */
	for_each_op(op, &plan->rootfs)
		if (!strcmp(op->target, plan->workspace_at) &&
		    (op->overlay ? path_below(target, op->target) != NULL
				 : !strcmp(target, op->target)))
			return fail(
				err, EBUSY,
				"%s is the workspace's, whose mode cannot change while the sandbox runs",
				target);
	for_each_op(op, &plan->rootfs) {
		bool is_same = !strcmp(op->target, target);

		if (path_below(op->target, target) && !is_same && op->kind != MOUNT_FILE &&
		    op->kind != MOUNT_DIR && op->kind != MOUNT_SYMLINK)
			return fail(
				err, EBUSY,
				"%s holds %s, which is mounted already; name a path within it or beside it",
				target, op->target);
		if (path_below(target, op->target) &&
		    (op->kind == MOUNT_HIDE ||
		     (op->kind == MOUNT_BIND && op->writable && !op->lasts && !op->overlay)))
			return fail(err, EBUSY,
				    "%s is %s, which cannot change while the sandbox runs", target,
				    op->kind == MOUNT_HIDE ? "hidden" : "writable already");
	}
	return 0;
}

/* Whether a mount there would cover what a command has saved in a private directory. */
static bool covers_work(const struct sandbox *sandbox, const char *target)
{
	const struct mount_op *holder = NULL;

	for_each_op(op, &sandbox->plan.rootfs) {
		if (path_below(op->target, target))
			return false;
		if (path_below(target, op->target) &&
		    (!holder || path_below(op->target, holder->target)))
			holder = op;
	}
	return holder && holder->kind == MOUNT_PRIVATE && overmounts_has_content(sandbox, target);
}

/* `detours` gets each path that must be a symlink to its mount. */
static int add_grant(const struct sandbox *sandbox, struct sbx_policy *more, enum key key,
		     struct value grant, struct buffer *detours, struct sbx_error *err)
{
	const struct plan *plan = &sandbox->plan;
	char target[PATH_MAX], detour[2 * PATH_MAX];
	auto_resolved source = { 0 };

	if (trust_resolve(&plan->untrusted, grant.fields[BIND_PATH], &source, err) < 0)
		return -1;
	print_into(target, "%s", *grant.fields[BIND_AT] ? grant.fields[BIND_AT] : source.path);
	path_clean(target);
	if (check_place(plan, target, err) < 0)
		return -1;
	if (covers_work(sandbox, target))
		return fail(err, EBUSY,
			    "the sandbox has saved work of its own at %s; have it moved away first",
			    target);
	if (plan->rootfs.lists_programs ||
	    (key == KEY_WRITE && plan->maps_owners && !plan->refuses_setid))
		return fail(err, ENOTSUP, "%s must be granted when the sandbox starts, since %s",
			    target,
			    plan->rootfs.lists_programs ? "it has programs.allow"
							: "root began it with nothing writable");
	if (!has_rule_above(plan, target, key == KEY_WRITE)) {
		print_into(detour, DETOUR "%s", target);
		if (!has_rule_above(plan, detour, true) || check_place(plan, detour, err) < 0 ||
		    faccessat(sandbox->overmounts.root.root, target + 1, F_OK,
			      AT_SYMLINK_NOFOLLOW) == 0)
			return fail(err, ENOTSUP,
				    "Landlock lets %s be granted only when the sandbox starts",
				    target);
		strings_add(detours, target);
		grant.fields[BIND_AT] = detour;
	}
	return policy_add_value(more, key, grant, NULL, err);
}

static int list_new_grants(const struct sandbox *sandbox, const struct sbx_policy *old,
			   struct sbx_policy *more, struct buffer *detours, struct sbx_error *err)
{
	const struct plan *plan = &sandbox->plan;

	for (enum key key = KEY_READ; key <= KEY_WRITE; key++) {
		for_each_value(grant, old, key)
			if (!policy_holds(plan->policy, key, grant))
				return fail(err, ENOTSUP,
					    "%s cannot be taken back while the sandbox runs",
					    grant.fields[BIND_PATH]);
		for_each_value(grant, plan->policy, key)
			if (!policy_holds(old, key, grant) &&
			    add_grant(sandbox, more, key, grant, detours, err) < 0)
				return fail_in(err, "%s", policy_keys[key].name);
	}
	return 0;
}

struct extension {
	struct sandbox *sandbox;
	struct plan plan;
};

static int make_targets(void *context, struct sbx_error *err)
{
	struct extension *extension = context;
	const struct rootfs_plan *added = &extension->plan.rootfs;

	return trees_bring_inside(extension->sandbox, added->ops, added->count, err) < 0
		       ? -1
		       : rootfs_make_targets(added, &extension->sandbox->overmounts.root, err);
}

static int mount_inside(void *context, struct sbx_error *err)
{
	struct extension *extension = context;
	const struct rootfs_plan *whole = &extension->sandbox->plan.rootfs;
	size_t count = extension->plan.rootfs.count, first = whole->count - count;

	return trees_bring_inside(extension->sandbox, whole->ops + first, count, err) < 0
		       ? -1
		       : rootfs_extend(whole, first, &extension->sandbox->overmounts.root, err);
}

/* No command may see a grant before its overmounts are there, nor go on if they cannot be. */
static int put_in_place(struct extension *extension, struct sbx_error *err)
{
	struct sandbox *sandbox = extension->sandbox;
	struct plan *plan = &sandbox->plan;
	size_t repositories = plan->repository_count, watched = plan->watched_count,
	       first = plan->rootfs.count;
	bool was_paused = sandbox->paused, pauses = false;

	for_each_op(op, &extension->plan.rootfs)
		pauses |= op->kind >= MOUNT_MIRROR && !op->dormant;
	if (pauses && sandbox_pause(sandbox, true, err) < 0)
		return -1;
	guard_settle(&sandbox->guard, false);
	plan_absorb(plan, &extension->plan);

	int status = guard_extend(&sandbox->guard, repositories, watched, err) < 0 ||
				     helper_run(0, mount_inside, extension, err) < 0
			     ? -1
			     : 0;

	trees_close(plan->rootfs.ops + first, plan->rootfs.count - first);
	if (status < 0 || overmounts_restore(sandbox, err) < 0) {
		sandbox_lose_later(sandbox, err);
		return -1;
	}
	return sandbox_pause(sandbox, was_paused, err);
}

static int extend(struct extension *extension, const struct buffer *detours, struct sbx_error *err)
{
	struct plan *plan = &extension->plan;
	struct rootfs_plan *added = &plan->rootfs;

	if (sandbox_plan_as_user(plan, plan_more_paths, err) < 0)
		return -1;
	for_each_string(path, detours)
		*arena_push(&plan->arena, added->ops, added->count) =
			(struct mount_op){ MOUNT_SYMLINK, arena_strdup(&plan->arena, path),
					   arena_printf(&plan->arena, DETOUR "%s", path),
					   .make_target = true, .tree = -1 };
	for_each_string(dir, &plan->private_dirs)
		tree_make_dirs(dir, 0700);
	if (trees_open(plan, added->ops, added->count, err) == 0 &&
	    helper_run(0, make_targets, extension, err) == 0)
		return put_in_place(extension, err);
	trees_close(added->ops, added->count);
	return -1;
}

int widen_paths(struct sandbox *sandbox, const struct sbx_policy *old, struct sbx_error *err)
{
	const struct plan *plan = &sandbox->plan;
	auto_buffer detours = { 0 };
	auto_policy more = { 0 };

	if (policy_copy(plan->policy, &more, err) < 0)
		return -1;
	policy_unset(&more, KEY_READ);
	policy_unset(&more, KEY_WRITE);
	if (list_new_grants(sandbox, old, &more, &detours, err) < 0)
		return -1;
	if (!policy_has(&more, KEY_READ) && !policy_has(&more, KEY_WRITE))
		return 0;

	struct extension extension = { sandbox, { &more, { .extends = plan }, plan->entry } };
	int status = extend(&extension, &detours, err);

	buffer_push(&sandbox->extensions, extension.plan);
	return status;
}
