/* Namespaces, id maps and capabilities. */
#pragma once

#include <sys/stat.h>

#include "base/process.h"

#define CAPS_OVER_FILES (1 << CAP_CHOWN | 1 << CAP_DAC_OVERRIDE | 1 << CAP_FOWNER | 1 << CAP_FSETID)
#define CAPS_OVER_IDS (1 << CAP_SETUID | 1 << CAP_SETGID)

enum { NS_RANGE = 65536 };

struct ns_plan {
	uid_t uid, host_uid; /* of commands: as they see it, and as the host does */
	gid_t gid, host_gid;
	bool privileged; /* the caller is root: it writes the maps, and init changes ids */
	bool every_id;   /* the caller's own namespace maps the whole range of ids */
	gid_t *groups;   /* the supplementary groups that a privileged caller hands over */
	size_t group_count;
	bool drops_groups; /* the caller has group 0, so init leaves all its supplementary groups */
	bool ranged;       /* it has every id below NS_RANGE */
	uint32_t first_uid, first_gid; /* on the host: of 0 if privileged, and otherwise of 1 */
	const char *hostname;
};

/* Fills in `privileged`, `every_id` and the ids that a sandbox of this caller has by default. */
int ns_probe(struct ns_plan *plan, struct sbx_error *err);

/* Widens a probed plan to a whole range of ids, where the caller can have one. */
bool ns_take_range(struct ns_plan *plan);

/* For ns_take_range and ns_map_ids: the subordinate ids of subuid(5). */
bool ns_find_subordinates(struct ns_plan *plan);
int ns_map_subordinates(pid_t pid, const struct ns_plan *plan, struct sbx_error *err);

/*
 * Does some work with every right over the files of the caller's ids, whatever their modes. For any
 * caller but root, that is in a child, in a user namespace.
 */
int ns_run_as_owner(helper_work *work, void *context, struct sbx_error *err);

/* Whether the supervisor writes init's id maps. Otherwise init does. */
static inline bool ns_is_mapped_by_parent(const struct ns_plan *plan)
{
	return plan->privileged || plan->ranged || plan->drops_groups;
}

/*
 * As process_vfork, into new user, pid, ipc, uts and cgroup namespaces, and into a cgroup
 * unless that is -1. To take its capabilities there through an exec, the child calls the second.
 */
pid_t ns_spawn(int (*function)(void *), void *argument, int cgroup, struct sbx_error *err);
int ns_keep_capabilities(void);

/* Adds the likely cause, and its fix, to an error from making or using a user namespace. */
int ns_explain(struct sbx_error *err);

#define fail_ns(err, ...) (error_set_errno(err, __VA_ARGS__), ns_explain(err))

/* Writes the id maps of a child, for a privileged caller, or with 0 those of this process. */
int ns_map_ids(pid_t pid, const struct ns_plan *plan, struct sbx_error *err);

/* Takes on a user and a group for good. */
int ns_become(uid_t uid, gid_t gid, struct sbx_error *err);

/*
 * A user namespace for an idmapped mount on which what this file's owner has belongs to commands.
 * With no file, one on which each id of a range is that id of the sandbox's.
 */
int ns_open_idmap(const struct stat *owned, const struct ns_plan *plan, struct sbx_error *err);

/* Keeps only the capabilities in `keep`, and `bound` in the bounding set. Sets no_new_privs. */
int ns_drop_privilege(uint64_t keep, uint64_t bound, struct sbx_error *err);
