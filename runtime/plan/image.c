/* A sandbox whose root is an image: its layers, its user, and the ids that it has. */
#include "runtime/plan/view.h"

#include <sys/file.h>

#include "base/json.h"
#include "base/text.h"
#include "store/store.h"

/* Until the sandbox's own record names the layers, this lock keeps `image rm` from them. */
int image_read(struct plan *plan, struct sbx_error *err)
{
	const char *name = policy_text(plan->policy, KEY_IMAGE);
	const char *file = store_image_file(name, &plan->arena, err);
	auto_fd images = file ? store_open(plan->store, "images") : -1;

	if (!file)
		return -1;
	plan->layers_lock = store_open(plan->store, "layers");
	if (images < 0 || plan->layers_lock < 0 || flock(plan->layers_lock, LOCK_SH) < 0)
		return fail_errno(err, "open the images in %s", plan->store);
	/* A fork has its parent's, whatever has become of the name. */
	plan->image = plan->parent ? json_incref(json_object_get(plan->parent, "image"))
				   : store_read(images, file, err);
	if (!plan->image && (plan->parent || err->code == ENOENT))
		return fail(
			err, ENOENT,
			"there is no image %s; get it with `sbx-ctl image pull` or `image import`",
			name);
	return plan->image ? 0 : -1;
}

static int choose_user(struct plan *plan, const char *wanted, struct sbx_error *err)
{
	const char *colon = strchrnul(wanted, ':');
	uint64_t uid = 0, gid = 0;

	if (!strcmp(wanted, plan->user))
		return 0;
	if (!text_lists("root root:root", wanted, " ") &&
	    (!text_to_count(wanted, (size_t)(colon - wanted), NS_RANGE - 1, &uid) ||
	     (*colon && !text_to_count(colon + 1, strlen(colon + 1), NS_RANGE - 1, &gid))))
		return fail(err, EINVAL,
			    "image_user: write '%s' as root, or as UID[:GID] up to 65535", wanted);
	if (uid != plan->ns.uid) {
		plan->user = uid ? arena_printf(&plan->arena, "%u", (unsigned)uid) : "root";
		plan->image_home = uid ? "/" : "/root";
	}
	plan->ns.uid = (uid_t)uid;
	plan->ns.gid = (gid_t)gid;
	return 0;
}

int image_plan_account(struct plan *plan, struct sbx_error *err)
{
	struct ns_plan *ns = &plan->ns;

	if (ns->privileged && !plan->maps_owners)
		return fail(err, ENOTSUP,
			    "identity.user cannot be combined with an image; run sbx as that user");
	ns->uid = (uid_t)json_integer_value(json_object_get(plan->image, "uid"));
	ns->gid = (gid_t)json_integer_value(json_object_get(plan->image, "gid"));
	plan->user = json_text_in(plan->image, "user", "root");
	plan->image_home = json_text_in(plan->image, "home", "/");
	if (policy_has(plan->policy, KEY_IMAGE_USER) &&
	    choose_user(plan, policy_text(plan->policy, KEY_IMAGE_USER), err) < 0)
		return -1;
	/* An ordinary caller's own id can be but one inside, and the workspace needs it to be the
	 * user's. */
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
	auto_buffer seen = { 0 };

	*overlay = (struct overlay){ plan->dir, STORE_ROOT, .disposable = true, .tree = -1 };
	/* Topmost first. The kernel refuses a layer twice, and the lower of the two adds nothing.
	 */
	for (size_t i = json_array_size(layers); i-- > 0;) {
		const char *layer = json_string_value(json_array_get(layers, i));

		if (layer && !strings_hold(&seen, layer)) {
			strings_add(&seen, layer);
			*arena_push(view->arena, overlay->layers, overlay->layer_count) = layer;
		}
	}
	*root = (struct mount_op){ MOUNT_BIND,
				   "/",
				   arena_printf(view->arena, "%s/layers", plan->store),
				   S_IFDIR,
				   !policy_number(plan->policy, KEY_READ_ONLY_ROOT),
				   .overlay = overlay,
				   .tree = -1,
				   .owner = !plan->ns.privileged ? OWNER_AS_IS
					    : plan->ns.ranged    ? OWNER_MAP_RANGE
								 : OWNER_MAP };
	plan->rootfs.image = root;
	view_add(view, (struct mount_op){ MOUNT_PRIVATE, "/dev", .mode = 0755, .frozen = true });
	if (dir && *dir == '/') {
		char *clean = arena_printf(view->arena, "%s", dir);

		path_clean(clean);
		plan->cwd = clean;
		if (clean[1] && !view_binds(view, view->granted, clean))
			view_add(view, (struct mount_op){ MOUNT_DIR, clean });
	}
}
