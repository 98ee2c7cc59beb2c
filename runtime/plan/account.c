/* Who commands are: on the host, and as they see it. */
#include "runtime/plan/account.h"

#include "base/fd.h"
#include "base/user.h"
#include "runtime/plan/image.h"
#include "runtime/plan/system.h"

#define FALLBACK_NAME "sandbox"
#define FALLBACK_HOME "/home/" FALLBACK_NAME

/* On a real file, libc's readers ask the kernel for their position at every line. */
static FILE *open_table(struct plan *plan, const char *path)
{
	auto_free char *text = file_read(AT_FDCWD, path, 64 << 20);

	return text && *text ? fmemopen(arena_strdup(&plan->arena, text), strlen(text), "r") : NULL;
}

static void add_groups(struct plan *plan, const char *user)
{
	struct ns_plan *ns = &plan->ns;
	auto_file file = open_table(plan, "/etc/group");

	for (const struct group *entry; file && (entry = fgetgrent(file));)
		for (char **member = entry->gr_mem; *member; member++)
			if (!strcmp(*member, user) && entry->gr_gid != 0)
				*arena_push(&plan->arena, ns->groups, ns->group_count) =
					entry->gr_gid;
}

/* Takes the ids, and the home directory, of identity.user. */
static int choose_user(struct plan *plan, const char *wanted, struct sbx_error *err)
{
	struct ns_plan *ns = &plan->ns;
	auto_file users = open_table(plan, "/etc/passwd");
	auto_file groups = open_table(plan, "/etc/group");
	struct user user;

	if (user_parse(wanted, users, groups, UINT32_MAX - 1, &user, err) < 0)
		return -1;
	if (!user.entry && !user.has_group)
		user.gid = user.uid;
	if (user.uid == 0 || user.gid == 0)
		return fail(err, EPERM, "commands never run as the host's root user or group");
	if (!ns->privileged)
		return user.uid == ns->host_uid && (!user.has_group || user.gid == ns->host_gid)
			       ? 0
			       : fail(err, EPERM, "only root can run a sandbox as another user");
	ns->uid = ns->host_uid = user.uid;
	ns->gid = ns->host_gid = user.gid;
	plan->home = user.entry ? arena_strdup(&plan->arena, user.entry->pw_dir) : NULL;
	if (user.entry)
		add_groups(plan, user.entry->pw_name);
	return 0;
}

/* The private home goes where the real one is, so that toolchains keep their paths. */
static const char *choose_home(struct plan *plan, const char *home)
{
	auto_resolved place = { 0 };

	if (!home || *home != '/' || strpbrk(home, ":\n") || path_resolve(home, &place) < 0)
		return FALLBACK_HOME;

	const char *path = place.path, *last = strrchr(path, '/');
	bool unfit = !strcmp(path, "/") || path_below(path, "/dev") || path_below(path, "/proc") ||
		     path_below(path, "/sys") || !strcmp(path, "/tmp") || !strcmp(path, "/var") ||
		     !strcmp(path, "/var/tmp");

	/* System accounts have homes such as /usr/sbin, which must not be hidden. */
	if (unfit || (system_contains(path) && (!S_ISDIR(place.status.st_mode) || last == path ||
						place.status.st_uid != plan->ns.host_uid)))
		return FALLBACK_HOME;
	return arena_strdup(&plan->arena, path);
}

static void name_user(struct plan *plan)
{
	const struct ns_plan *ns = &plan->ns;
	bool real = ns->uid == ns->host_uid;
	auto_file users = real ? open_table(plan, "/etc/passwd") : NULL;
	auto_file groups = real ? open_table(plan, "/etc/group") : NULL;
	const struct passwd *user = user_find(users, NULL, ns->uid);
	const char *name = user ? user->pw_name : real && !ns->privileged ? getenv("USER") : NULL;

	if (!name || !*name || strpbrk(name, ":\n") || !strcmp(name, "root"))
		name = FALLBACK_NAME;
	plan->user = arena_strdup(&plan->arena, name);
	if (!user || strcmp(user->pw_dir, plan->home) != 0)
		plan->passwd =
			arena_printf(&plan->arena,
				     "root:x:0:0:root:/root:/bin/sh\n%s:x:%u:%u::%s:/bin/sh\n"
				     "nobody:x:65534:65534:nobody:/nonexistent:/usr/sbin/nologin\n",
				     plan->user, ns->uid, ns->gid, plan->home);
	if (!group_find(groups, NULL, ns->gid))
		plan->group = arena_printf(&plan->arena, "root:x:0:\n%s:x:%u:\nnogroup:x:65534:\n",
					   plan->user, ns->gid);
}

int account_choose_ids(struct plan *plan, struct sbx_error *err)
{
	const char *wanted = policy_text(plan->policy, KEY_USER), *home = getenv("HOME");
	auto_file users = home ? NULL : open_table(plan, "/etc/passwd");
	const struct passwd *caller = user_find(users, NULL, geteuid());

	if (ns_probe(&plan->ns, err) < 0)
		return -1;
	plan->ns.hostname = policy_text(plan->policy, KEY_HOSTNAME);
	plan->home = caller ? arena_strdup(&plan->arena, caller->pw_dir) : home;
	plan->maps_owners = plan->ns.privileged && !wanted;
	return wanted && choose_user(plan, wanted, err) < 0
		       ? fail_in(err, "%s", policy_keys[KEY_USER].name)
		       : 0;
}

int account_describe(struct plan *plan, struct sbx_error *err)
{
	plan->home = choose_home(plan, plan->home);
	if (plan->image)
		return image_plan_account(plan, err);
	name_user(plan);
	return 0;
}
