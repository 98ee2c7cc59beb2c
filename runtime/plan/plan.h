/* A policy, together with what this host can do. Every decision is made here; nothing is started.
 */
#pragma once

#include <sched.h>

#include "base/arena.h"
#include "base/path.h"
#include "cgroups/groups.h"
#include "netfilter/rules.h"
#include "ns/ns.h"
#include "rootfs/rootfs.h"
#include "runtime/policy/policy.h"
#include "runtime/protocol/control.h"
#include "seccomp/filter.h"

/* Bits of `enforced` and `unenforced`, in the order of control_names. */
enum control {
	CONTROL_NAMESPACES = 1 << 0,
	CONTROL_SECCOMP = 1 << 1,
	CONTROL_LANDLOCK = 1 << 2,
	CONTROL_CGROUP2 = 1 << 3,
	CONTROL_CGROUP1 = 1 << 4,
	CONTROL_ALLOWLIST = 1 << 5,
	CONTROL_MEMORY = 1 << 6,
	CONTROL_CPUS = 1 << 7,
	CONTROL_PROGRAMS = 1 << 8,
	CONTROL_DISK = 1 << 9,
};

#define PACKAGES_AT "/packages"

struct plan_purpose {
	bool persistent;
	bool dry;                     /* it is only to be described */
	const char *stage, *stage_at; /* for an installer: its one writable directory */
	const char *installs_for;     /* and the id of the sandbox that it serves */
	const char *name, *parent; /* what it is called, and the id that it is a fork of; or NULL */
};

struct plan {
	struct arena arena;
	struct plan_purpose purpose;
	struct policy *policy;
	char id[SANDBOX_ID_LENGTH + 1];
	const char *prefix; /* of sbx's own files */

	struct ns_plan ns;
	struct rootfs_plan rootfs;
	struct cgroup_plan cgroup;
	struct filter filter;
	enum egress egress;

	const char *user, *home;
	bool maps_owners;         /* a root caller's files are shown as the commands' own */
	const char *workspace;    /* on the host; NULL for scratch */
	const char *workspace_at; /* inside */
	mode_t workspace_mode;
	const char *cwd;
	const char *store,
		*dir; /* if it keeps anything on disk: the store, and its directory there */
	struct json_t *image, *parent; /* their records in the store, or NULL */
	const char *image_home;
	int layers_lock; /* or 0 */
	bool cow;
	struct buffer withheld; /* paths in a cow workspace that `apply` leaves out */
	bool packages;          /* it has a package directory */
	int audit;              /* the log, or 0 */
	struct buffer env;
	struct buffer
		untrusted; /* host trees that a sandbox can write, or could in an earlier run */
	struct buffer unexpected; /* host paths that are set aside if they come to exist */

	uint64_t max_processes; /* RLIMIT_NPROC; 0 where a cgroup counts them, or nothing does */
	cpu_set_t cores;        /* empty without a CPU limit */
	unsigned enforced, unenforced;
};

/* The policy must outlive the plan. */
int plan_make(struct plan *plan, struct policy *policy, struct plan_purpose purpose,
	      struct sbx_error *err);
void plan_free(struct plan *plan);

#define auto_plan CLEANUP(plan_free) struct plan

/* The egress that a policy asks for. */
enum egress plan_egress(const struct policy *policy);

/*
 * Opens a file that sbx is to write for the caller, and adds it to the policy's own files, which no
 * sandbox can change. Follows no link that a sandbox could have planted.
 */
int plan_open_output(struct policy *policy, const char *path, int flags, struct sbx_error *err);

/* Whether no sandbox of this plan can have had a hand in where a path leads. */
bool plan_trusts(const struct plan *plan, const char *path);

/* The text of a file in libexec/sbx, for the caller to free. */
char *plan_read_helper(const struct plan *plan, const char *name, struct sbx_error *err);

/* Resolves a path of the caller's, and refuses it if a sandbox could have led it astray. */
int plan_resolve_own(const struct policy *policy, const char *path, struct resolved *out,
		     struct sbx_error *err);
