/*
 * A policy, together with the facts of this host. Every decision is made here, and nothing is
 * changed: whatever a start needs done, the supervisor does.
 */
#pragma once

#include "cgroups/groups.h"
#include "runtime/init/plan.h"
#include "runtime/policy/trust.h"
#include "runtime/protocol/result.h"
#include "store/registry.h"

#define PACKAGES_AT "/packages"

struct plan_purpose {
	bool persistent;
	bool dry_run;                    /* it is only planned, and nothing is written */
	const struct sandbox_id *parent; /* that it is a fork of; or NULL */
	const char *stage, *stage_at;    /* for an installer: its one writable directory */
	const char *installs_for;        /* and the id of the sandbox that it serves */
};

struct plan {
	/* Given by the supervisor. */
	struct sbx_policy *policy;
	struct plan_purpose purpose;
	const struct registry_entry *entry; /* its id; the store and its image if needed */
	struct sbx_error scope_failure;     /* why systemd gave no scope, if one was asked for */

	struct arena arena;
	struct ns_plan ns;
	struct rootfs_plan rootfs;
	struct cgroup_plan cgroup;
	struct filter filter;
	enum egress egress;
	const char *user, *home;
	const char *passwd, *group; /* to show in place of the host's files, or NULL */
	bool maps_owners;           /* a root caller's files are shown as the commands' own */
	const char *workspace;      /* on the host; NULL for scratch */
	const char *workspace_at;   /* inside */
	mode_t workspace_mode;
	const char *cwd;
	const json_t *image; /* its record, or NULL */
	const char *image_home;
	bool cow;
	bool packages; /* it has a package directory */
	struct buffer env;
	struct buffer withheld;     /* paths in a cow workspace that `apply` leaves out */
	struct buffer untrusted;    /* host trees that this or an earlier run can write */
	struct buffer unexpected;   /* host paths that are moved aside if they come to exist */
	struct buffer private_dirs; /* sbx's own, to be made before the sandbox can make them */
	uint64_t max_processes;     /* as in init_plan */
	cpu_set_t cores;
	unsigned enforced, unenforced;
};

/* What the supervisor must provide first: the store, and a cgroup of its own from systemd. */
bool plan_needs_store(const struct plan *plan);
bool plan_needs_scope(struct plan *plan);

/*
 * Planning has two halves. The first decides the limits and who commands are. The second looks at
 * the host's files, and must be called with that user's access to them.
 */
int plan_begin(struct plan *plan, struct sbx_error *err);
int plan_finish(struct plan *plan, struct sbx_error *err);
void plan_free(struct plan *plan);

/* A new JSON object, as `sbx-ctl explain` shows it. */
json_t *plan_describe(const struct plan *plan);
