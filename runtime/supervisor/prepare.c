/* Everything that is done to the host, or to this process, so that a plan can be made. */
#include "runtime/supervisor/sandbox.h"

#include <grp.h>
#include <sys/file.h>
#include <sys/fsuid.h>

#include "base/fd.h"
#include "base/tree.h"
#include "runtime/policy/presets.h"
#include "runtime/supervisor/guarding.h"
#include "runtime/supervisor/init_channel.h"
#include "runtime/supervisor/questions.h"
#include "runtime/supervisor/registries.h"
#include "runtime/supervisor/storage.h"

static int open_audit_log(struct sandbox *sandbox, struct sbx_error *err)
{
	struct sbx_policy *policy = sandbox->plan.policy;
	mode_t mask = umask(077); /* it holds every command line and all code */

	sandbox->audit = trust_open_output(policy, policy_text(policy, KEY_AUDIT), O_APPEND, err);
	umask(mask);
	return sandbox->audit < 0 ? fail_in(err, "audit") : 0;
}

static int open_store(struct sandbox *sandbox, struct plan_purpose purpose, struct sbx_error *err)
{
	struct registry_entry *entry = &sandbox->entry;
	const char *image = policy_text(sandbox->plan.policy, KEY_IMAGE);

	if (store_find(&entry->store, !purpose.dry_run, err) < 0 ||
	    (purpose.parent && registry_inherit(entry, purpose.parent, err) < 0))
		return -1;
	if (image && !purpose.dry_run &&
	    ((sandbox->layers_lock = store_open(&entry->store, STORE_LAYERS)) < 0 ||
	     flock(sandbox->layers_lock, LOCK_SH) < 0))
		return fail_errno(err, "open the images in %s", entry->store.path);
	/* A fork has its parent's, whatever has become of the name. */
	if (!image || entry->record.image ||
	    (!purpose.parent &&
	     (entry->record.image = store_read_image(&entry->store, image, err))))
		return 0;
	return !purpose.parent && err->code != ENOENT
		       ? -1
		       : fail(err, ENOENT,
			      "there is no image %s; get it with `sbx-ctl image pull` or `image import`",
			      image);
}

int sandbox_plan_as_user(struct plan *plan, int (*step)(struct plan *, struct sbx_error *),
			 struct sbx_error *err)
{
	const struct ns_plan *ns = &plan->ns;

	if (!ns->privileged || plan->maps_owners)
		return step(plan, err);
	setfsgid(ns->host_gid);
	setfsuid(ns->host_uid);

	int status = (uid_t)setfsuid((uid_t)-1) == ns->host_uid
			     ? step(plan, err)
			     : fail(err, EPERM, "cannot act as user %u", ns->host_uid);

	setfsuid(geteuid());
	setfsgid(getegid());
	return status;
}

static int finish_plan(struct sandbox *sandbox, struct sbx_error *err)
{
	struct plan *plan = &sandbox->plan;
	const struct ns_plan *ns = &plan->ns;

	/* Init inherits these groups: it cannot set its own, and must not get root's. */
	if (ns->privileged && (ns->group_count || getgroups(0, NULL)) &&
	    setgroups(ns->group_count, ns->groups) < 0)
		return fail_errno(err, "leave root's groups");
	/* Init loads meanwhile, unless its cgroup must wait for the id of an image's user. */
	if (!plan->purpose.dry_run && !(plan->image && plan->cgroup.version == 2) &&
	    sandbox_spawn_init(sandbox, err) < 0)
		return -1;
	return sandbox_plan_as_user(plan, plan_finish, err);
}

int sandbox_prepare(struct sandbox *sandbox, struct sbx_policy *policy, struct plan_purpose purpose,
		    int loop, struct sbx_error *err)
{
	struct record *record = &sandbox->entry.record;
	struct plan *plan = &sandbox->plan;

	*sandbox = (struct sandbox){ .plan = { policy, purpose, &sandbox->entry },
				     .loop = loop,
				     .layers_lock = -1,
				     .audit = -1,
				     .nested.channel = -1,
				     .cgroup = cgroup_none(),
				     .memory.fd = -1,
				     .memory_again.fd = -1,
				     .overmounts = { { -1, -1 }, -1, .notices.fd = -1 },
				     .egress = { .program = -1, .outer = -1, .channel.fd = -1 },
				     .commands = TAILQ_HEAD_INITIALIZER(sandbox->commands) };
	init_channel_open(sandbox);
	guarding_prepare(sandbox);
	storage_prepare(sandbox);
	questions_prepare(sandbox);
	/* A fork's policy is its parent's, which holds what the presets said. */
	policy->resolved |= purpose.parent != NULL;
	if (registry_new(&sandbox->entry, err) < 0 || presets_resolve(policy, err) < 0 ||
	    (policy_has(policy, KEY_AUDIT) && !purpose.dry_run &&
	     open_audit_log(sandbox, err) < 0) ||
	    (plan_needs_store(plan) && open_store(sandbox, purpose, err) < 0))
		return -1;
	if (!plan_needs_store(plan) && plan_can_use_store(plan) &&
	    open_store(sandbox, purpose, NO_ERROR) < 0)
		*sandbox->entry.store.path = '\0';
	if (plan_needs_scope(plan) && cgroup_enter_scope(record->id.text, &plan->arena, err) < 0)
		plan->scope_failure = *err;
	if (plan_begin(plan, err) < 0 || finish_plan(sandbox, err) < 0)
		return -1;
	for_each_string(dir, &plan->private_dirs)
		if (!purpose.dry_run)
			tree_make_dirs(dir, 0700);
	record->workspace = plan->workspace;
	record->cow = plan->cow;
	record->principal = policy_text(policy, KEY_PRINCIPAL);
	record->image_name = policy_text(policy, KEY_IMAGE);
	sandbox_begin_result(sandbox, &sandbox->total);
	return purpose.parent ? 0 : registries_allow(plan, err);
}

char *sandbox_read_helper(const char *name, struct sbx_error *err)
{
	char path[PATH_MAX];

	if (path_of_helper(name, path, err) < 0)
		return NULL;

	char *text = file_read(AT_FDCWD, path, 1 << 16);

	return text ? text : fail_null(fail_errno(err, "read %s", path));
}
