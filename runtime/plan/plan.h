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
#define STATUS_NAME "status.json"

struct plan_purpose {
	bool persistent;
	bool dry_run;                    /* it is only planned, and nothing is written */
	const struct sandbox_id *parent; /* that it is a fork of; or NULL */
	const struct plan *serves;       /* for an errand: the sandbox that it is run for */
	const char *stage, *stage_at;    /* for an installer: its one writable directory */
	bool reads_credentials;          /* it only prints a tool's settings, for the supervisor */
	struct buffer private_hosts;     /* each HOST:PORT that may have a private address */
	const struct plan *extends;      /* it plans only more paths, for this running sandbox */
};

/* An entry of network.registries, with what the caller's settings say of it. */
struct registry_facts {
	const char *tool, *probe;
	uint64_t fingerprint;     /* of both, and of the tool's settings */
	struct buffer configured; /* each HOST:PORT that those name */
};

/* A git directory that the sandbox has a mirror of. The lists hold paths within it. */
struct repository {
	const char *gitdir, *worktree; /* the second may be NULL */
	bool is_borrowed;              /* the sandbox is in a linked worktree of it */
	struct buffer shared, shown;   /* as in mount_op */
	struct buffer skipped, frozen; /* hidden, and protected */
};

/* A host path that the sandbox may not make or change. Its mounts are dormant while it is missing.
 */
struct watched {
	const char *path;
	const char *copy;      /* for a reviewed path, its name in the backing directory; or NULL */
	struct buffer shared;  /* as in mount_op */
	struct buffer skipped; /* those, and the hidden paths in it */
};

/* A config file in a cow workspace, as "/" and its path there, and the text that takes the place of
 * its credentials. */
struct mask {
	const char *path, *text;
};

/* What may explain a failure. */
struct hint {
	enum reason reason;
	const char *path, *option;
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
	unsigned
		pauses; /* enum filter_pause: each costs a round trip, so only where it is of use */
	bool refuses_setid;
	enum egress egress;
	enum nesting nesting;
	const char *user, *home;
	const char *home_name;      /* if it lasts; or NULL */
	size_t layer_count;         /* of overlays in the store, for toolchains and caches */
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
	struct buffer callers_env; /* the part of that which comes with the caller's tools */
	const char *user_programs; /* a directory to end PATH with; or NULL */
	struct registry_facts *registries;
	size_t registry_count;
	const char *start_dir; /* the caller's current directory */
	const char *gitdir;    /* the workspace's, or that of a repository around it; or NULL */
	const char *enclosing; /* the work tree of the latter; or NULL */
	struct buffer
		git_units;   /* each git directory that shows, also of submodules and worktrees */
	unsigned git_filter; /* enum settings_filter */
	bool signs_commits;  /* outside */
	struct repository *repositories;
	struct watched *watched;
	struct mask *masks;
	struct hint *hints;
	size_t repository_count, watched_count, mask_count, hint_count;
	struct buffer relative_programs[2]; /* that git runs from a work tree: the caller's, and
					       repositories' */
	struct buffer search_dirs;          /* those on the caller's PATH that the sandbox writes */
	struct buffer withheld;             /* host paths that `apply` leaves out */
	struct buffer untrusted;            /* host trees that this or an earlier run can write */
	struct buffer private_dirs; /* sbx's own, to be made before the sandbox can make them */
	uint64_t max_processes;     /* as in init_plan */
	cpu_set_t cores;
	unsigned enforced, unenforced;
};

/* What the supervisor must provide first: the store, and a cgroup of its own from systemd. */
bool plan_needs_store(const struct plan *plan);
bool plan_can_use_store(const struct plan *plan); /* for toolchains to be writable */
bool plan_needs_scope(struct plan *plan);

/*
 * Planning has two halves. The first decides the limits and who commands are. The second looks at
 * the host's files, and must be called with that user's access to them.
 */
int plan_begin(struct plan *plan, struct sbx_error *err);
int plan_finish(struct plan *plan, struct sbx_error *err);

/* In place of both, for the paths that a running sandbox is to be given. */
int plan_more_paths(struct plan *plan, struct sbx_error *err);

/* Adds what such a plan holds to the running sandbox's, which it must then outlive. */
void plan_absorb(struct plan *plan, struct plan *more);
void plan_free(struct plan *plan);

static inline void repository_free(struct repository *repository)
{
	buffer_free(&repository->shared);
	buffer_free(&repository->shown);
	buffer_free(&repository->skipped);
	buffer_free(&repository->frozen);
}

/* The innermost bind through which the sandbox changes a host path directly, or NULL. */
static inline const struct mount_op *plan_find_writer(const struct plan *plan, const char *path)
{
	const struct mount_op *found = NULL;

	for_each_op(op, &plan->rootfs)
		if (op->kind == MOUNT_BIND && op->writable && !op->overlay &&
		    path_below(path, op->source) &&
		    (!found || path_below(op->source, found->source)))
			found = op;
	return found;
}

/* A new JSON object, as `sbx-ctl explain` shows it. */
json_t *plan_describe(const struct plan *plan);
