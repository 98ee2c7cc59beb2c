/*
 * Git's index, as gitformat-index(5) describes it. libgit2 is kept off the start path, and reads
 * neither a split index nor one with SHA-256 ids.
 */
#pragma once

#include <sys/types.h>

#include "git/config.h"

enum { GITINDEX_MAX_BYTES = 512 << 20 };

struct gitindex_entry {
	size_t at;   /* in the file */
	size_t path; /* in `paths` */
};

struct gitindex {
	struct buffer bytes; /* borrowed */
	size_t id_size, entries_end;
	struct buffer entries, paths;
	bool valid;
	bool split;  /* it lists only how it differs from a shared index */
	bool opaque; /* it needs an extension that is not known here, as a sparse one does */
};

/* The size of an object's id, in a repository that has this config. */
size_t gitindex_id_size(const struct gitconfig *config);

/* An empty buffer is an empty index. */
struct gitindex gitindex_parse(struct buffer bytes, size_t id_size);
void gitindex_free(struct gitindex *index);

#define auto_gitindex CLEANUP(gitindex_free) struct gitindex

/* Of what is staged. `git status` rewrites an index without changing this. */
uint64_t gitindex_digest(const struct gitindex *index);

/* Whether all its entries can be seen, and none would have git write outside the work tree. */
bool gitindex_is_harmless(const struct gitindex *index);

/* Adds the paths of its submodules. */
void gitindex_list_gitlinks(const struct gitindex *index, struct buffer *paths);

/* Adds the paths of the files whose names match some patterns, which all hold `shared`. */
void gitindex_list_named(const struct gitindex *index, const char *patterns, const char *shared,
			 struct buffer *paths);

/* Whether the bytes of an index, of any version and either hash, name a blob with this content. */
bool gitindex_holds_blob(struct buffer index, struct buffer content);

/* What git saw of a file when it last found it to be as it is staged. */
struct gitindex_stamp {
	int64_t ctime_ns, mtime_ns;
	uint32_t size;
};

/* Calls back with each entry other than a submodule. */
typedef void gitindex_visitor(const char *path, const struct gitindex_stamp *stamp, void *context);
void gitindex_walk_files(const struct gitindex *index, gitindex_visitor *visit, void *context);

struct gitindex_owner {
	uid_t uid;
	gid_t gid;
};

/*
 * Returns the index for a git that sees the files of one owner as another's, and would otherwise
 * read them all again. Leaves out extensions that would have git read other bytes than we did.
 * The result borrows from the index if nothing differs, and otherwise from `out`.
 */
struct buffer gitindex_export(const struct gitindex *index, struct gitindex_owner from,
			      struct gitindex_owner to, struct buffer *out);

/*
 * Appends an index that has the changes of both sides. Where both changed a path, ours is taken.
 * Returns how many such paths there are, or -1 if they cannot be merged.
 */
int gitindex_merge(const struct gitindex *base, const struct gitindex *ours,
		   const struct gitindex *theirs, struct buffer *out);
