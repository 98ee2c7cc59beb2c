/* The changes of a cow workspace. */
#pragma once

#include <sys/stat.h>

#include "base/arena.h"
#include "store/registry.h"

/* One path where the sandbox's view differs from the host's directory as it is now. */
struct change {
	const char *path;          /* from the workspace */
	struct stat before, after; /* a mode of 0 where there is nothing */
	const char *same_as; /* an earlier path that is a hard link to the same file, or NULL */
	bool withheld;       /* the host would run it, or it decides a later run's policy */
	bool in_replaced;    /* a directory above it stands in for the host's whole directory */
	bool chosen;
};

struct changes {
	struct arena arena;
	struct sandbox_ref ref;
	struct registry_entry entry;
	const char *workspace;
	int upper, host;
	struct change *all; /* in an order in which they can be made */
	size_t count;
	json_t *first_names; /* of files that have hard links, by inode */
	const char *unmoved; /* the last directory that was found to be in its place */
	char temp[32];       /* the name of a file that apply is writing */
};

/* However this goes, changes_close is due. */
int changes_open(struct changes *changes, const char *wanted, struct sbx_error *err);
int changes_find(struct changes *changes, struct sbx_error *err); /* needs ns_run_as_owner */
void changes_close(struct changes *changes);
bool changes_withhold(struct changes *changes, const struct change *change);
const char *changes_parent_of(struct changes *changes, const char *path);

/* A file's bytes, or a symlink's target, for the caller to free. */
char *changes_read(int top, const char *path, const struct stat *status, size_t max, size_t *size,
		   struct sbx_error *err);

/* Writes a patch that `git apply` takes to standard output. */
int changes_print_patch(const struct changes *changes, struct sbx_error *err);

/*
 * Stops the sandbox, and applies the changes at these paths, or with none all but the withheld
 * ones. `report` is called once they are on the disk; each change then says whether it was
 * `chosen`.
 */
typedef int changes_reporter(const struct changes *changes, void *context, struct sbx_error *err);
int changes_apply(struct changes *changes, char **paths, changes_reporter *report, void *context,
		  struct sbx_error *err);

#define for_each_change(item, changes) for_each_of(item, (changes)->all, (changes)->count)

const char *change_kind(const struct change *change);
json_t *change_describe(const struct change *change);
