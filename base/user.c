/* Reads the files itself: the name service would load modules, and may talk to a server. */
#include "base/user.h"

#include <string.h>

#include "base/text.h"

const struct passwd *user_find(FILE *users, const char *name, uid_t uid)
{
	/* A line for NIS starts with a sign, and glibc reads it as uid 0 with no home. */
	for (const struct passwd *entry; users && (entry = fgetpwent(users));)
		if (!strspn(entry->pw_name, "+-") &&
		    (name ? !strcmp(entry->pw_name, name) : entry->pw_uid == uid))
			return entry;
	return NULL;
}

const struct group *group_find(FILE *groups, const char *name, gid_t gid)
{
	for (const struct group *entry; groups && (entry = fgetgrent(groups));)
		if (name ? !strcmp(entry->gr_name, name) : entry->gr_gid == gid)
			return entry;
	return NULL;
}

static bool to_id(const char *text, uint64_t *id)
{
	*id = 0;
	return !*text || !strcmp(text, "root") || text_to_count(text, strlen(text), UINT32_MAX, id);
}

int user_parse(const char *text, FILE *users, FILE *groups, uint32_t max_id, struct user *user,
	       struct sbx_error *err)
{
	const char *colon = strchrnul(text, ':'), *group = colon + (*colon == ':');
	auto_free char *name = strndup(text, (size_t)(colon - text));
	uint64_t uid, gid;

	if (!name)
		return fail_memory(err);

	bool numeric = to_id(name, &uid);
	const struct passwd *entry = user_find(users, numeric ? NULL : name, (uid_t)uid);
	const struct group *named = *group ? group_find(groups, group, 0) : NULL;

	if (!entry && !numeric)
		return fail(err, ENOENT, "no user '%.100s' is in /etc/passwd; give UID:GID instead",
			    name);
	if (!named && !to_id(group, &gid))
		return fail(err, ENOENT, "no group '%.100s' is in /etc/group", group);
	*user = (struct user){ entry ? entry->pw_uid : (uid_t)uid,
			       named              ? named->gr_gid
			       : entry && !*group ? entry->pw_gid
						  : (gid_t)gid,
			       *group, entry };
	if (user->uid > max_id || user->gid > max_id)
		return fail(err, EINVAL, "'%.100s' has an id above %u", text, max_id);
	return 0;
}
