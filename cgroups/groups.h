/*
 * Limits and accounting. A sandbox has one group, which carries its limits, and may give each
 * command a group beneath it. cgroup v2 and v1 serve the same interface.
 */
#pragma once

#include <sys/types.h>

#include "base/arena.h"

enum controller { CGROUP_MEMORY, CGROUP_CPU, CGROUP_PIDS, CGROUP_CONTROLLERS };

extern const char *const cgroup_controllers[CGROUP_CONTROLLERS]; /* their names */

struct cgroup_plan {
	uint64_t limits[CGROUP_CONTROLLERS]; /* bytes, thousandths of a core, tasks; 0 for none */
	int version;                         /* 1 or 2, or 0 when no cgroup is used */
	/* Where groups go: one directory for each limited v1 controller, or the first for v2. */
	const char *parents[CGROUP_CONTROLLERS];
	bool leave_parent; /* it is our own v2 cgroup, so this process must first move to a leaf */
	uid_t owner;       /* init's user on the host */
};

struct cgroup {
	int version;
	int parents[CGROUP_CONTROLLERS], dirs[CGROUP_CONTROLLERS]; /* for v2, the first */
	int top;          /* v2: holds `init` and the limited group */
	int init;         /* v2: where init goes, outside the limits; else -1 */
	bool left_parent; /* v2: this process moved to a leaf, and goes back at the end */
	char name[40];
};

struct cgroup_usage {
	uint64_t cpu_us, peak_bytes; /* 0 where the cgroup does not count them */
	uint64_t oom_kills, refused_forks;
};

/* Finds where the limits can be enforced: beneath `wanted` if that is not NULL. */
int cgroup_probe(struct cgroup_plan *plan, const char *wanted, struct arena *arena,
		 struct sbx_error *err);

/* Whether a command that mounted its own cgroup could lift its limits, or harm other processes. */
bool cgroup_is_exposed(const struct cgroup_plan *plan, uid_t user, struct arena *arena);

/* Moves this process, which must be one of sbx's own, into a new delegated scope. */
bool cgroup_has_systemd(void);
int cgroup_enter_scope(const char *id, struct arena *arena, struct sbx_error *err);

/* The directory that will hold a limit, or NULL if that limit has none. */
const char *cgroup_dir(const struct cgroup_plan *plan, const char *id, enum controller controller,
		       struct arena *arena);

/* A group that is none: every function below takes it, and does nothing. */
struct cgroup cgroup_none(void);

int cgroup_create(const struct cgroup_plan *plan, const char *id, struct cgroup *group,
		  struct sbx_error *err);

/* A group for one command. It counts that command's usage, under the sandbox's limits. */
int cgroup_create_child(const struct cgroup_plan *plan, const struct cgroup *sandbox, uint32_t id,
			struct cgroup *group, struct sbx_error *err);

/*
 * What a new process needs to enter a group: for v2 its directory, for CLONE_INTO_CGROUP; for v1
 * the files to write "0" to. Controllers that the group lacks come from the sandbox's. Returns how
 * many descriptors it opened.
 */
int cgroup_open_entries(const struct cgroup *group, const struct cgroup *sandbox, int *fds,
			struct sbx_error *err);

/*
 * On v1, which kills only one process, an eventfd that says memory ran out. -1 with 0 on v2. It
 * also turns that killing on, so it comes before any command's group is made.
 */
int cgroup_watch_memory(const struct cgroup *sandbox, int *event, struct sbx_error *err);

struct cgroup_usage cgroup_read_usage(const struct cgroup *group);

/* Freezes or thaws a v2 group. False if there is none. */
bool cgroup_freeze(const struct cgroup *group, bool frozen);

/* Removes a group and those beneath it. False, with nothing closed, while one is still in use. */
bool cgroup_remove(struct cgroup *group);

/* Lets go of a group, and leaves it to be swept. */
void cgroup_close(struct cgroup *group);

/* Removes what supervisors that died have left beside this sandbox's group. */
void cgroup_sweep(const struct cgroup *sandbox);

/* Removes one such group by its path, once the last of its processes has gone. */
void cgroup_remove_stale(const char *path);
