/* A sandbox whose root is an image: its layers, its user, and the ids that it has. */
#include "runtime/plan/image.h"

#include "base/user.h"

static int choose_user(struct plan *plan, const char *wanted, struct sbx_error *err)
{
	struct user user;

	if (!strcmp(wanted, plan->user))
		return 0;
	if (user_parse(wanted, NULL, NULL, NS_RANGE - 1, &user, err) < 0)
		return fail(err, EINVAL,
			    "image_user: write '%s' as root, or as UID[:GID] up to 65535", wanted);
	if (user.uid != plan->ns.uid) {
		plan->user = user.uid ? arena_printf(&plan->arena, "%u", user.uid) : "root";
		plan->image_home = user.uid ? "/" : "/root";
	}
	plan->ns.uid = user.uid;
	plan->ns.gid = user.gid;
	return 0;
}

int image_plan_account(struct plan *plan, struct sbx_error *err)
{
	struct ns_plan *ns = &plan->ns;

	if (ns->privileged && !plan->maps_owners)
		return fail(err, ENOTSUP,
			    "identity.user cannot be combined with an image; run sbx as that user");
	ns->uid = (uid_t)json_number_in(plan->image, "uid");
	ns->gid = (gid_t)json_number_in(plan->image, "gid");
	plan->user = json_text_in(plan->image, "user", "root");
	plan->image_home = json_text_in(plan->image, "home", "/");
	if (policy_has(plan->policy, KEY_IMAGE_USER) &&
	    choose_user(plan, policy_text(plan->policy, KEY_IMAGE_USER), err) < 0)
		return -1;
	/* An ordinary caller's id maps to one id inside, which must be that of the image's user. */
	if (json_is_true(json_object_get(plan->image, "ranged")) &&
	    (ns->privileged || ns->uid == 0) && !ns_take_range(ns))
		return fail(
			err, EPERM,
			"the image was imported with a range of ids that this user no longer has; import it again");
	return 0;
}

void image_add_root(struct view *view)
{
	struct plan *plan = view->plan;
	const json_t *layers = json_object_get(plan->image, "layers");
	const char *dir = json_text_in(plan->image, "folder", NULL);
	struct overlay *overlay = arena_alloc(view->arena, sizeof(*overlay));
	struct mount_op *root = arena_alloc(view->arena, sizeof(*root));

	*overlay =
		(struct overlay){ view_copy(view, registry_path(plan->entry, NULL).path),
				  STORE_ROOT, STORE_ROOT ".work", .disposable = true, .tree = -1 };
	/* Topmost first. The kernel refuses a repeated layer, and the lower copy adds nothing. */
	for (size_t i = json_array_size(layers); i-- > 0;) {
		const char *layer = json_string_value(json_array_get(layers, i));

		if (layer && !strings_hold(&overlay->layers, layer))
			strings_add(&overlay->layers, layer);
	}
	if (overlay->layers.failed)
		error_set(&view->failure, ENOMEM, "out of memory");
	*root = (struct mount_op){
		MOUNT_BIND,
		"/",
		view_copy(view, store_path(&plan->entry->store, STORE_LAYERS, NULL, NULL).path),
		S_IFDIR,
		!policy_number(plan->policy, KEY_READ_ONLY_ROOT),
		.overlay = overlay,
		.tree = -1,
		.owner = !plan->ns.privileged ? OWNER_AS_IS
			 : plan->ns.ranged    ? OWNER_MAP_RANGE
					      : OWNER_MAP
	};
	plan->rootfs.image = root;
	view_mount(view, MOUNT_PRIVATE, "/dev", .mode = 0755, .frozen = true);
	if (dir && *dir == '/') {
		const char *clean = plan->cwd = view_clean_copy(view, dir);

		if (clean[1] && !view_binds(view, view->granted, clean))
			view_mount(view, MOUNT_DIR, clean);
	}
}
