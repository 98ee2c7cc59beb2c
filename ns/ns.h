/* Namespaces, id maps and capabilities. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"

struct ns_plan {
	uid_t uid, host_uid; /* of commands: as they see it, and as the host does */
	gid_t gid, host_gid;
	bool privileged; /* the caller is root: it writes the maps, and init changes ids */
	bool every_id;   /* the caller's own namespace maps the whole range of ids */
	gid_t *groups;   /* the supplementary groups that a privileged caller hands over */
	size_t group_count;
	const char *hostname;
};

/* Fills in `privileged`, `every_id` and the ids that a sandbox of this caller has by default. */
int ns_probe(struct ns_plan *plan, struct sbx_error *err);

/* Forks into new user, mount, pid, ipc, uts and cgroup namespaces, and into a cgroup unless -1. */
pid_t ns_fork(int cgroup, struct sbx_error *err);

/* Adds the likely cause, and its fix, to an error from making or using a user namespace. */
int ns_explain(struct sbx_error *err);

/* Writes the id maps of a child, for a privileged caller, or with 0 those of this process. */
int ns_map_ids(pid_t pid, const struct ns_plan *plan, struct sbx_error *err);

/* Takes on a user and a group for good. */
int ns_become(uid_t uid, gid_t gid, struct sbx_error *err);

/* A user namespace for an idmapped mount on which this owner's files belong to commands. */
int ns_open_idmap(uid_t owner, gid_t group, const struct ns_plan *plan, struct sbx_error *err);

/* Drops every capability but those in the mask, none of which survives exec; sets no_new_privs. */
int ns_drop_privilege(uint64_t keep, struct sbx_error *err);
