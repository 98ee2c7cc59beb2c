/* Users and groups, from files in the form of /etc/passwd and /etc/group. A file may be NULL. */
#pragma once

#include <grp.h>
#include <pwd.h>

#include "base/error.h"
#include "base/scope.h"

/* By name, or with NULL by id. The entry lasts until the next call. */
const struct passwd *user_find(FILE *users, const char *name, uid_t uid);
const struct group *group_find(FILE *groups, const char *name, gid_t gid);

struct user {
	uid_t uid;
	gid_t gid;                  /* the group that was given, or else the entry's, or else 0 */
	bool has_group;             /* a group was given */
	const struct passwd *entry; /* or NULL */
};

/* Reads "USER[:GROUP]". Each part is a name or a number up to `max_id`. An empty user is root. */
int user_parse(const char *text, FILE *users, FILE *groups, uint32_t max_id, struct user *user,
	       struct sbx_error *err);
