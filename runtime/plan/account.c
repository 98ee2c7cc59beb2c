/*
 * Who commands are. Reads /etc/passwd and /etc/group itself: the name service would load modules
 * and may talk to a server, neither of which belongs on the start path.
 */
#include "runtime/plan/view.h"

#include <grp.h>
#include <pwd.h>
#include <sys/fsuid.h>

#include "base/fd.h"
#include "base/text.h"

#define FALLBACK_NAME "sandbox"
#define FALLBACK_HOME "/home/" FALLBACK_NAME

/* On a real file, libc's readers ask the kernel for their position at every line. */
static FILE *open_table(const char *path, char **text)
{
	*text = file_read(AT_FDCWD, path, 64 << 20);
	return *text && **text ? fmemopen(*text, strlen(*text), "r") : NULL;
}

/* By name, or without one by id. The entry lasts until the next call. */
static const struct passwd *find_user(const char *name, uid_t uid)
{
	auto_free char *text = NULL;
	auto_file file = open_table("/etc/passwd", &text);
	const struct passwd *entry;

	while (file && (entry = fgetpwent(file)))
		if (name ? !strcmp(entry->pw_name, name) : entry->pw_uid == uid)
			return entry;
	return NULL;
}

static const struct group *find_group(const char *name, gid_t gid)
{
	auto_free char *text = NULL;
	auto_file file = open_table("/etc/group", &text);
	const struct group *entry;

	while (file && (entry = fgetgrent(file)))
		if (name ? !strcmp(entry->gr_name, name) : entry->gr_gid == gid)
			return entry;
	return NULL;
}

static void add_groups(struct view *view, const char *user)
{
	struct ns_plan *ns = &view->plan->ns;
	auto_free char *text = NULL;
	auto_file file = open_table("/etc/group", &text);

	for (const struct group *entry; file && (entry = fgetgrent(file));)
		for (char **member = entry->gr_mem; *member; member++)
			if (!strcmp(*member, user) && entry->gr_gid != 0)
				*arena_push(view->arena, ns->groups, ns->group_count) =
					entry->gr_gid;
}

static bool to_id(const char *text, uint64_t *id)
{
	return text_to_count(text, strlen(text), UINT32_MAX - 1, id);
}

/* Takes the ids, and the home, of identity.user. */
static int choose_user(struct view *view, const char *wanted, const char **home,
		       struct sbx_error *err)
{
	struct ns_plan *ns = &view->plan->ns;
	char *group = arena_copy(view->arena, wanted, strlen(wanted)), *name = strsep(&group, ":");
	uint64_t uid = 0, gid;
	bool numeric = to_id(name, &uid);
	const struct passwd *user = find_user(numeric ? NULL : name, (uid_t)uid);
	const struct group *named = group ? find_group(group, 0) : NULL;

	if (!user && !numeric)
		return fail(err, ENOENT, "no user '%s' is in /etc/passwd; give UID:GID instead",
			    name);
	uid = user ? user->pw_uid : uid;
	gid = named ? named->gr_gid : user ? user->pw_gid : uid;
	if (group && !named && !to_id(group, &gid))
		return fail(err, ENOENT, "no group '%s' is in /etc/group", group);
	if (uid == 0 || gid == 0)
		return fail(err, EPERM, "commands never run as the host's root user or group");
	if (!ns->privileged)
		return uid == ns->host_uid && (!group || gid == ns->host_gid)
			       ? 0
			       : fail(err, EPERM, "only root can run a sandbox as another user");
	ns->uid = ns->host_uid = (uid_t)uid;
	ns->gid = ns->host_gid = (gid_t)gid;
	*home = user ? arena_printf(view->arena, "%s", user->pw_dir) : NULL;
	if (user)
		add_groups(view, user->pw_name);
	return 0;
}

/* From here until plan_make returns, this process sees files as that user does. */
static int take_file_access(const struct ns_plan *ns, struct sbx_error *err)
{
	setfsgid(ns->host_gid);
	setfsuid(ns->host_uid);
	if ((uid_t)setfsuid((uid_t)-1) != ns->host_uid)
		return fail(err, EPERM, "cannot act as user %u", ns->host_uid);
	return 0;
}

/* The private home goes where the real one is, so that toolchains keep their paths. */
static const char *choose_home(struct view *view, const char *home)
{
	auto_resolved place = { 0 };

	if (!home || *home != '/' || strpbrk(home, ":\n") || path_resolve(home, &place) < 0)
		return FALLBACK_HOME;

	const char *path = place.path, *last = strrchr(path, '/');
	bool unfit = !strcmp(path, "/") || path_below(path, "/dev") || path_below(path, "/proc") ||
		     path_below(path, "/sys") || !strcmp(path, "/tmp") || !strcmp(path, "/var") ||
		     !strcmp(path, "/var/tmp");

	/* System accounts have homes such as /usr/sbin, which must not be covered. */
	if (unfit || (layout_is_system(path) && (!S_ISDIR(place.status.st_mode) || last == path ||
						 place.status.st_uid != view->plan->ns.host_uid)))
		return FALLBACK_HOME;
	return arena_printf(view->arena, "%s", path);
}

static void name_user(struct view *view)
{
	struct plan *plan = view->plan;
	const struct ns_plan *ns = &plan->ns;
	bool real = ns->uid == ns->host_uid;
	const struct passwd *user = real ? find_user(NULL, ns->uid) : NULL;
	const char *name = user ? user->pw_name : real && !ns->privileged ? getenv("USER") : NULL;

	if (!name || !*name || strpbrk(name, ":\n") || !strcmp(name, "root"))
		name = FALLBACK_NAME;
	plan->user = arena_printf(view->arena, "%s", name);
	if (!user || strcmp(user->pw_dir, plan->home) != 0)
		view->passwd =
			arena_printf(view->arena,
				     "root:x:0:0:root:/root:/bin/sh\n%s:x:%u:%u::%s:/bin/sh\n"
				     "nobody:x:65534:65534:nobody:/nonexistent:/usr/sbin/nologin\n",
				     plan->user, ns->uid, ns->gid, plan->home);
	if (!real || !find_group(NULL, ns->gid))
		view->group = arena_printf(view->arena, "root:x:0:\n%s:x:%u:\nnogroup:x:65534:\n",
					   plan->user, ns->gid);
}

int plan_account(struct view *view, struct sbx_error *err)
{
	struct plan *plan = view->plan;
	const char *wanted = policy_text(plan->policy, KEY_USER), *home = getenv("HOME");

	if (ns_probe(&plan->ns, err) < 0)
		return -1;
	plan->ns.hostname = policy_text(plan->policy, KEY_HOSTNAME);
	if (!home) {
		const struct passwd *caller = find_user(NULL, geteuid());

		home = caller ? arena_printf(view->arena, "%s", caller->pw_dir) : NULL;
	}
	if (wanted && choose_user(view, wanted, &home, err) < 0)
		return fail_in(err, "%s", policy_keys[KEY_USER].name);
	/* Init inherits these: it may not set its own, and root's must not reach it. */
	if (plan->ns.privileged && (plan->ns.group_count || getgroups(0, NULL)) &&
	    setgroups(plan->ns.group_count, plan->ns.groups) < 0)
		return fail_errno(err, "leave root's groups");
	plan->maps_owners = plan->ns.privileged && !wanted;
	if (plan->ns.privileged && wanted && take_file_access(&plan->ns, err) < 0)
		return -1;
	plan->home = choose_home(view, home);
	if (plan->image)
		return image_plan_account(plan, err);
	name_user(view);
	return 0;
}
