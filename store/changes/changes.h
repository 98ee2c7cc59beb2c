/* The changes of a cow workspace, or of the reviewed paths in any other. */
#pragma once

#include <sys/stat.h>

#include "base/arena.h"
#include "git/layout.h"
#include "store/registry.h"

/* One path that the sandbox has changed, beside the host's directory as it is now. */
struct change {
	const char *path;          /* from the workspace */
	struct stat before, after; /* a mode of 0 where there is nothing */
	size_t gitdir_length;      /* of the git directory that holds it, with its slash; or 0 */
	size_t unit_length;        /* and of the innermost one */
	enum git_part part;
	bool in_gitdir;
	bool is_derived;     /* from the values of refs: the upper layer need have no such file */
	bool is_packed_only; /* a deleted ref that has no loose file */
	bool host_touched;   /* its times say that the host may have changed it */
	/*
	 * The host would run it, or it decides a later run's policy. It is applied only if this
	 * much of its path is named; or 0.
	 */
	size_t withheld;
	bool in_replaced;       /* a directory above it stands in for the host's whole directory */
	bool dropped;           /* it has turned out to be no change of the sandbox's */
	const char *conflict;   /* with what the host has done, in words; or NULL */
	struct buffer contents; /* to write in place of the sandbox's own, if it has data */
	struct buffer
		harmless;   /* of a withheld config: what may be applied unnamed, if it has data */
	bool merged;        /* `contents` has changes of the host's too */
	bool beneath_named; /* it lies in the paths that were asked for, even if it is withheld */
	bool chosen, applied;
};

struct changes {
	struct arena arena;
	struct sandbox_ref ref;
	struct registry_entry entry;
	const char *workspace;
	int upper, host, bases; /* the last may be -1 */
	struct buffer withheld;
	struct change *all; /* in an order in which they can be made */
	size_t count;
	struct change *retouched; /* files that differ at most in their times and attributes */
	size_t retouched_count;
	struct buffer litter;  /* the directories that hold a `temp` which a killed apply left */
	const char *unmoved;   /* the last directory that was found to be in its place */
	const char *unchanged; /* and to have had no entry removed. Each is given by a path in it */
	struct history *history;
	char temp[32]; /* the name of a file that apply is writing */
};

/* However this goes, changes_close is due. */
int changes_open(struct changes *changes, const char *wanted, struct sbx_error *err);
void changes_close(struct changes *changes);

/* Lists the paths where the sandbox's view differs from the host's. Needs ns_run_as_owner. */
int changes_walk(struct changes *changes, struct sbx_error *err);

/* As changes_walk; and then leaves out the host's own changes, and merges with them. */
int changes_find(struct changes *changes, struct sbx_error *err);

/* Marks as `chosen` those at or beneath some paths, or with none all but the withheld ones. */
int changes_choose(struct changes *changes, char **paths, struct sbx_error *err);

size_t changes_withhold(const struct changes *changes, const char *path, mode_t mode);
const char *changes_parent_of(struct changes *changes, const char *path);

/* A file's bytes, or a symlink's target. After a failure, which sets errno, it has no data. */
struct buffer changes_read(int top, const char *path, size_t max);

/* A copy that lasts as long as the changes, and has data even if it is empty. */
struct buffer changes_keep(struct changes *changes, struct buffer bytes);

/* Write the chosen ones to standard output: a patch that `git apply` takes, or its line counts. */
int changes_print_patch(struct changes *changes, bool counts_only, struct sbx_error *err);

struct application {
	char **paths; /* with none, all but the withheld changes, and the sandbox is stopped first
		       */
	bool force;   /* the sandbox's version of each named path wins a conflict */
	/* Called once they are on the disk; each change then says whether it was `applied`. */
	int (*report)(const struct changes *changes, void *context, struct sbx_error *err);
	void *context;
};

int changes_apply(struct changes *changes, const struct application *application,
		  struct sbx_error *err);

#define for_each_change(item, changes) for_each_of(item, (changes)->all, (changes)->count)

const char *change_kind(const struct change *change);
json_t *change_describe(const struct change *change);
