/* A git directory holds others, for submodules and linked worktrees. Each is a unit of its own. */
#pragma once

#include <sys/queue.h>

#include "git/refs.h"
#include "git/settings.h"
#include "runtime/mirror/table.h"

struct packed_file {
	int fd; /* keeps its inode's number from being used again; -1 until it is read */
	struct packed_refs refs;
};

/* What one sweep has found out about it. */
struct unit {
	LIST_ENTRY(unit) siblings;
	enum git_unit kind;
	const char *path; /* in the mirror */
	struct settings_place place;
	bool crosses; /* the sandbox's changes may go out */
	bool is_ours; /* even those that concern its work tree */
	struct packed_file packed[SIDES], snapshot;
};

struct sweep {
	struct mirror *mirror;
	struct arena arena;
	LIST_HEAD(, unit) units;
};

struct unit *unit_of(struct sweep *sweep, const char *path, struct git_path where);
void sweep_free(struct sweep *sweep);

#define unit_path(sweep, unit, name) arena_printf(&(sweep)->arena, "%s%s", (unit)->path, name)

/* The file in the slot that holds its packed-refs as both sides first had it. */
struct short_text unit_name_snapshot(const struct unit *unit);

/* Its config on one side; that of a linked worktree is its repository's. */
struct gitconfig unit_read_config(struct sweep *sweep, const struct unit *unit, enum side side);

/* Where a linked worktree is, by the text of its `gitdir` file; NULL if that makes no sense. */
const char *unit_find_worktree(struct sweep *sweep, const struct unit *unit, struct buffer text);

/* One due entry, with what is known of it. */
struct job {
	struct sweep *sweep;
	struct mirror *mirror;
	struct unit *unit;
	struct mirrored *entry;
	const struct git_rule *rule;
	bool crosses;
};

static inline bool job_sees_change(const struct job *job, enum side side)
{
	return job->entry->facts.seen[side] != job->entry->facts.base[side];
}

static inline void job_tell(const struct job *job, enum mirror_event event, const char *detail)
{
	job->mirror->tell(job->mirror, event, job->entry->path, detail);
}

/* Notes that the sides agree as they were last seen. */
static inline void job_agree(const struct job *job)
{
	memcpy(job->entry->facts.base, job->entry->facts.seen, sizeof(job->entry->facts.base));
	job->entry->facts.synced = true;
}

/* Replaces the entry on one side, unless that has changed since it was seen. Sets errno. */
int job_write(const struct job *job, enum side side, struct stat status, struct buffer bytes);

/* Keeps the sandbox's version beside the host's, and says so. Sets errno. */
int job_keep_both(const struct job *job, const struct version *version);
