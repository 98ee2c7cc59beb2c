/* Mirrors plain files and directories, and hands the rest to merge.c. */
#include "runtime/mirror/files.h"

#include "base/path.h"
#include "base/tree.h"
#include "runtime/mirror/merge.h"

#define OUT_OF_SIGHT "sbx: this worktree is outside the sandbox\n"

/* git prunes a worktree that it cannot find, unless that is locked. */
static bool needs_lock(const struct job *job)
{
	return job->unit->kind == UNIT_WORKTREE && !job->unit->place.is_new &&
	       !(job->unit->place.worktree &&
		 path_in_any(&job->mirror->terms.in_place, job->unit->place.worktree)) &&
	       !strcmp(job->entry->path + strlen(job->unit->path), "locked") &&
	       side_stamp(job->mirror, REAL, job->unit->path) != STAMP_ABSENT;
}

static int read_side(const struct job *job, enum side side, struct version *version)
{
	if (mirror_read(job->mirror, side, job->entry->path, version) < 0)
		return -1;
	if (side == REAL && !version->hash && needs_lock(job)) {
		buffer_printf(&version->bytes, OUT_OF_SIGHT);
		version->status.st_mode = S_IFREG | 0644;
		version->hash = version_hash(S_IFREG, version->bytes);
	}
	/* A reviewed file is a mount, and so stays as an empty file where there should be none. */
	if (!*job->entry->path && !version->bytes.size && !job->entry->facts.base[side])
		version->hash = version->status.st_mode = 0;
	job->entry->facts.seen[side] = version->hash;
	return 0;
}

/* Returns a bit for each side that it has read. */
static int look(const struct job *job, struct version versions[SIDES])
{
	struct mirrored_facts *facts = &job->entry->facts;
	bool is_dir = names_dir(job->entry->path);
	int read = 0;

	for_each_side(side) {
		uint64_t stamp = side_stamp(job->mirror, side, job->entry->path);

		if (!is_dir && stamp && stamp != STAMP_ABSENT && stamp == facts->stamp[side])
			continue;
		if (read_side(job, side, &versions[side]) < 0)
			return -1;
		/* A directory's stamp is of its listing. */
		facts->stamp[side] = is_dir ? facts->stamp[side] : stamp;
		read |= 1 << side;
	}
	side_recall_write(job->mirror, job->entry);
	return read;
}

static void free_versions(struct version (*versions)[SIDES])
{
	for_each_side(side)
		version_free(&(*versions)[side]);
}

#define auto_versions(name) CLEANUP(free_versions) struct version name[SIDES] = { 0 }

int files_look(const struct job *job)
{
	auto_versions(versions);

	return MIN(look(job, versions), 0);
}

static bool is_reviewed(const struct job *job)
{
	return job->rule->part == PART_UNKNOWN || job->rule->part == PART_PROGRAM;
}

/* A change that does not cross is for review, unless it is to something that is not ours. */
static int hold(const struct job *job)
{
	job->entry->held = !job->mirror->is_git || job->crosses;
	job->entry->waiting = !job->entry->held;
	return 0;
}

/* Without `refs`, git would not take it for a repository. */
static bool must_stay(const struct job *job)
{
	return !job->entry->path[1] ||
	       (job->rule->part != PART_BETWEEN &&
		text_lists("refs/ refs/heads/ refs/tags/",
			   job->entry->path + strlen(job->unit->path), " ") &&
		side_stamp(job->mirror, REAL, job->unit->path) != STAMP_ABSENT);
}

/* The state of a rebase goes whole, or git would take that to be under way for ever. */
static int remove_dir(const struct job *job, enum side side)
{
	if (!job->rule->per_worktree || job->rule->part != PART_STATE)
		return side_commit(job->mirror, side, job->entry->path, &(struct version){ 0 });

	auto_fd unit = side_open_dir(job->mirror, side, job->unit->path);

	return tree_remove(unit, path_name(side_locate(job->mirror, side, job->entry->path).path));
}

/* A directory that cannot go, since one side has more in it, is left to that side. */
static int reconcile_dir(const struct job *job)
{
	uint64_t *seen = job->entry->facts.seen;
	enum side from = job_sees_change(job, REAL) ? REAL : COPY, to = other_side(from);

	/* It is made along with the first git directory that crosses beneath it. */
	if (job->rule->part == PART_BETWEEN && from == COPY && seen[COPY] && !seen[REAL]) {
		job->entry->waiting = true;
		return 0;
	}
	if (seen[REAL] != seen[COPY] && from == COPY &&
	    (!job->crosses ||
	     (is_reviewed(job) && !(seen[COPY] && job->rule->part == PART_PROGRAM))))
		return job->entry->path[1] ? hold(job) : 0;
	if (seen[from] && !seen[to]) {
		if (side_make_dir(job->mirror, to, job->entry->path) < 0)
			return -1;
		seen[to] = HASH_DIR;
	} else if (!seen[from] && seen[to] && !must_stay(job) && remove_dir(job, to) == 0) {
		seen[to] = 0;
	}
	job->entry->facts.stamp[to] = 0;
	job_agree(job);
	return 0;
}

/* Both have appended to it, so the sandbox's lines go after the host's. */
static int merge_log(const struct job *job, const struct version versions[SIDES])
{
	auto_buffer merged = { 0 };

	gitdir_merge_log(versions[REAL].bytes, versions[COPY].bytes, &merged);
	for_each_side(side)
		if (job_write(job, side, versions[versions[REAL].hash ? REAL : COPY].status,
			      merged) < 0)
			return -1;
	job_agree(job);
	return 0;
}

/* The host's git writes to a worktree that it knows of, and may remove it. */
static bool names_own_worktree(const struct job *job, struct buffer text)
{
	const char *worktree = unit_find_worktree(job->sweep, job->unit, text);

	return worktree && path_in_any(&job->mirror->terms.in_place, worktree) &&
	       gitdir_is_named_by(job->unit->place.gitdir, worktree);
}

/* A rebase's list keeps the commands that the host's own has. */
static bool passes_check(const struct job *job, struct version versions[SIDES])
{
	struct buffer *text = &versions[COPY].bytes;
	auto_buffer whole = { 0 }, known = { 0 }, all = { 0 };

	buffer_append(&whole, *text);
	if (!job->rule->check(text))
		return false;
	if (text->size == whole.size)
		return true;
	gitdir_merge_log(*text, versions[REAL].bytes, &known);
	gitdir_merge_log(known, whole, &all);
	if (all.size == known.size && !all.failed) {
		buffer_free(text);
		*text = buffer_take(&whole);
	}
	return true;
}

/* May shorten the sandbox's version. */
static bool may_cross(const struct job *job, struct version versions[SIDES])
{
	struct version *theirs = &versions[COPY];

	if (!job->crosses || S_ISLNK(versions[REAL].status.st_mode) ||
	    S_ISLNK(theirs->status.st_mode))
		return false;
	if (job->rule->part == PART_WORKTREE_PATH)
		return names_own_worktree(job, theirs->bytes);
	/* A file left in the state of a rebase would keep it from ending. */
	if (!theirs->hash)
		return (!is_reviewed(job) || job->rule->per_worktree) &&
		       !text_matches("*/commondir", job->entry->path);
	return !is_reviewed(job) && (!job->rule->check || passes_check(job, versions));
}

static bool ends_with_commit(struct buffer log)
{
	const char *last = log.size > 1 ? memrchr(log.data, '\n', log.size - 1) : NULL;

	return log.size && strstr(last ? last : log.data, "\tcommit");
}

static int reconcile_file(const struct job *job, struct version versions[SIDES])
{
	const uint64_t *seen = job->entry->facts.seen;
	size_t whole_size = versions[COPY].bytes.size;
	bool theirs_changed = job_sees_change(job, COPY) && seen[REAL] != seen[COPY];
	bool crosses = theirs_changed && !needs_lock(job) && may_cross(job, versions);

	if (theirs_changed && !crosses &&
	    (!job_sees_change(job, REAL) || job->crosses || !job->mirror->is_git))
		return needs_lock(job) ? (job->entry->waiting = true, 0) : hold(job);
	if (crosses && !job_sees_change(job, REAL)) {
		if (job_write(job, REAL, versions[COPY].status, versions[COPY].bytes) < 0)
			return -1;
		job->mirror->committed |=
			job->rule->part == PART_LOG && ends_with_commit(versions[COPY].bytes);
		if (versions[COPY].bytes.size < whole_size &&
		    !text_matches("*.backup", job->entry->path))
			job_tell(job, MIRROR_LEFT_OUT,
				 "its exec lines, which the host's git would run");
	} else if (crosses && job->rule->part == PART_LOG && seen[COPY]) {
		return merge_log(job, versions);
	} else if (seen[REAL] != seen[COPY]) {
		if ((crosses && job->rule->part != PART_SCRATCH &&
		     job_keep_both(job, &versions[COPY]) < 0) ||
		    job_write(job, COPY, versions[REAL].status, versions[REAL].bytes) < 0)
			return -1;
	}
	job_agree(job);
	return 0;
}

int files_reconcile(const struct job *job)
{
	struct mirrored *entry = job->entry;
	auto_versions(versions);
	int read = look(job, versions);

	if (read < 0)
		return -1;
	if (!entry->facts.seen[REAL] && !entry->facts.seen[COPY]) {
		job_agree(job);
		entry->dropped = strlen(entry->path) > 1 && !text_matches("*/locked", entry->path);
		return 0;
	}
	if (!job_sees_change(job, REAL) && !job_sees_change(job, COPY))
		return 0;
	if (names_dir(entry->path))
		return reconcile_dir(job);
	for_each_side(side)
		if (!(read >> side & 1) &&
		    (job_sees_change(job, side) || job->rule->part != PART_INDEX) &&
		    read_side(job, side, &versions[side]) < 0)
			return -1;
	if (S_ISLNK(versions[REAL].status.st_mode) ||
	    (!versions[REAL].hash && !job_sees_change(job, COPY)))
		return reconcile_file(job, versions);
	return job->rule->part == PART_CONFIG  ? merge_config(job, versions)
	       : job->rule->part == PART_INDEX ? merge_index(job, versions)
					       : reconcile_file(job, versions);
}
