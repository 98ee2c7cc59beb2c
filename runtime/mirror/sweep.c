/* One round of a mirror's work, in an order that leaves each side sound at every moment. */
#include "runtime/mirror/files.h"

#include "base/path.h"
#include "runtime/mirror/objects.h"
#include "runtime/mirror/refs.h"
#include "runtime/mirror/slot.h"

static bool is_ref(const struct job *job)
{
	return job->rule->part == PART_REF && !names_dir(job->entry->path);
}

/* An entry that fails stays due. What the sandbox changed in it is then not on the host yet. */
static void finish(const struct job *job, int status)
{
	struct mirrored *entry = job->entry;

	if (status >= 0)
		return;
	if (!job->mirror->stuck.code &&
	    (job_sees_change(job, COPY) ||
	     (errno != EAGAIN && errno != EACCES && errno != EFBIG && !job->mirror->active)))
		error_set_errno(&job->mirror->stuck, "mirror %s%s", job->mirror->path, entry->path);
	entry->waiting = true;
	memset(entry->facts.stamp, 0, sizeof(entry->facts.stamp));
}

static int reconcile(const struct job *job)
{
	if (job->rule->part == PART_OBJECTS)
		return objects_reconcile(job);
	if (is_ref(job))
		return refs_reconcile(job);

	int status = objects_hold(job) ? objects_restore_alternates(job) : 1;

	return status > 0 ? files_reconcile(job) : status;
}

/* Its class can change: a directory becomes a submodule's once it has a HEAD. */
static bool make_job(struct sweep *sweep, struct mirrored *entry, struct job *job)
{
	struct mirror *mirror = sweep->mirror;
	struct git_path where = table_classify(mirror, entry->path);
	enum git_part part = where.rule->part;

	entry->held = entry->waiting = false;
	entry->facts.part = part;
	if (part == PART_IGNORED || (part == PART_OBJECTS && !names_dir(entry->path))) {
		/* It was a submodule's. If the host has removed that, it goes from the copy too. */
		if (entry->facts.base[REAL] &&
		    side_stamp(mirror, REAL, entry->path) == STAMP_ABSENT)
			side_commit(mirror, COPY, entry->path, &(struct version){ 0 });
		mirror->stale |= entry->facts.synced;
		entry->dropped = true;
		return false;
	}
	struct unit *unit = unit_of(sweep, entry->path, where);

	*job = (struct job){ sweep,
			     mirror,
			     unit,
			     entry,
			     where.rule,
			     unit->crosses && (unit->is_ours || !where.rule->per_worktree) &&
				     (!mirror->doubted || part == PART_REF ||
				      part == PART_OBJECTS) &&
				     !table_is_within(&mirror->terms.frozen, entry->path) };
	return true;
}

enum stage {
	STAGE_BEGINNING, /* a new git directory is known by its HEAD */
	STAGE_OBJECTS,   /* before the refs that name them */
	STAGE_REMOVALS,  /* children first. They make room for a file where a directory was */
	STAGE_REFS,
	STAGE_REST,
	STAGE_INDEX, /* after the submodules that it names */
	STAGE_NONE,
};

static enum stage stage_of(const struct job *job)
{
	const struct mirrored *entry = job->entry;
	const struct mirrored_facts *facts = &entry->facts;

	if (job->rule->part == PART_PACKED_REFS)
		return STAGE_NONE;
	if (job->unit->place.is_new && !strcmp(entry->path + strlen(job->unit->path), "HEAD"))
		return STAGE_BEGINNING;
	if (job->rule->part == PART_OBJECTS)
		return STAGE_OBJECTS;
	for_each_side(side)
		if (facts->base[side] &&
		    (is_ref(job) ? !facts->seen[side]
				 : side_stamp(job->mirror, side, entry->path) == STAMP_ABSENT))
			return STAGE_REMOVALS;
	return job->rule->part == PART_REF     ? STAGE_REFS
	       : job->rule->part == PART_INDEX ? STAGE_INDEX
					       : STAGE_REST;
}

/* These add entries of their own. */
static void prepare(struct sweep *sweep)
{
	struct mirror *mirror = sweep->mirror;
	struct job job;

	for_each_mirrored(at, mirror) {
		struct mirrored *entry = *at;

		if (!entry->due || !mirror->is_git)
			continue;
		if (text_matches("*/packed-refs", entry->path) && make_job(sweep, entry, &job) &&
		    job.rule->part == PART_PACKED_REFS)
			finish(&job, files_look(&job) < 0 ? -1 : refs_compare_packed(&job));
		if (!names_dir(entry->path) || !strstr(entry->path, "/worktrees/"))
			continue;

		struct git_path where = table_classify(mirror, entry->path);
		const char *lock = arena_printf(&sweep->arena, "%slocked", entry->path);

		if (where.unit != UNIT_WORKTREE || entry->path[where.unit_length + 1])
			continue;
		if (table_find(mirror, lock))
			table_find(mirror, lock)->due = true;
		else
			table_add(mirror, lock, PART_STATE);
	}
	table_sort(mirror);
}

static void run_stages(struct sweep *sweep, struct buffer stages[STAGE_NONE + 1])
{
	struct buffer *removals = &stages[STAGE_REMOVALS];
	auto_buffer deleted_refs = { 0 };

	for_each_item(struct job, job, removals)
		if (is_ref(job))
			buffer_push(&deleted_refs, *job);
	refs_unpack_deleted((void *)deleted_refs.data, deleted_refs.size / sizeof(struct job));
	for (enum stage stage = 0; stage < STAGE_NONE; stage++) {
		const struct job *jobs = (void *)stages[stage].data;
		size_t count = stages[stage].size / sizeof(*jobs);

		for (size_t i = 0; i < count; i++) {
			const struct job *job = &jobs[stage == STAGE_REMOVALS ? count - 1 - i : i];

			finish(job, reconcile(job));
		}
		if (stages[stage].failed)
			error_set(&sweep->mirror->stuck, ENOMEM, "out of memory");
	}
}

int mirror_sweep(struct mirror *mirror, unsigned sides, struct sbx_error *err)
{
	CLEANUP(sweep_free) struct sweep sweep = { mirror };
	struct buffer stages[STAGE_NONE + 1] = { 0 };
	struct job job;

	mirror->stuck.code = 0;
	if (mirror->is_gone)
		return table_clear(mirror), 0;
	if (table_scan(mirror, sides, err) < 0)
		return -1;
	prepare(&sweep);
	for_each_mirrored(at, mirror) {
		struct mirrored *entry = *at;
		bool due = entry->due && entry->facts.part != PART_PACKED_REFS;

		entry->due = false;
		if (!due || !make_job(&sweep, entry, &job))
			continue;
		if (is_ref(&job) && refs_look(&job) < 0)
			finish(&job, -1);
		else
			buffer_push(&stages[stage_of(&job)], job);
	}
	run_stages(&sweep, stages);
	for_each_row(stage, stages)
		buffer_free(stage);
	table_sort(mirror);
	if (slot_save(mirror) < 0 && !mirror->active)
		return fail_errno(err, "write %s/%s", mirror->path, mirror->slot_path);
	return 0;
}

static bool was_applied(const char *applied, const struct mirrored *entry, enum side side)
{
	struct mirror tree = { .sides[REAL] = { AT_FDCWD, applied } };
	auto_version version = { 0 };

	return mirror_read(&tree, REAL, entry->path, &version) == 0 &&
	       version.hash == entry->facts.seen[side];
}

void mirror_note_applied(struct mirror *mirror, const char *applied)
{
	for_each_mirrored(at, mirror) {
		struct mirrored *entry = *at;

		if (entry->held && entry->facts.seen[COPY] && !names_dir(entry->path) &&
		    side_stamp(mirror, REAL, entry->path) != STAMP_ABSENT &&
		    was_applied(applied, entry, COPY)) {
			entry->facts.base[COPY] = entry->facts.seen[COPY];
			entry->due = true;
		}
	}
}

bool mirror_disown(struct mirror *mirror, const char *applied)
{
	struct mirrored **entries = (void *)mirror->entries.data;
	const struct version nothing = { 0 };
	char whole[2 * PATH_MAX];
	bool found = false;

	for (size_t i = table_count(mirror); i-- > 0;) {
		struct mirrored *entry = entries[i];
		uint64_t *seen = entry->facts.seen;

		if (!seen[REAL] || !strcmp(entry->path, "/") || was_applied(applied, entry, REAL))
			continue;
		print_into(whole, "%s%s", mirror->path, entry->path);
		/* One that differs from the sandbox's own comes in under another name. */
		if (seen[REAL] != seen[COPY] && *entry->path
			    ? path_set_aside(whole, &(struct short_text){ "" }) < 0
			    : side_replace(mirror, REAL, entry->path, NULL,
					   (struct expectation){ seen[REAL] }, &nothing) < 0)
			continue;
		entry->facts = (struct mirrored_facts){ .part = entry->facts.part };
		found = true;
	}
	return found;
}
