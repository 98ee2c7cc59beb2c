/* Mirrors a config key by key, and an index path by path. */
#include "runtime/mirror/merge.h"

#include "base/fd.h"

/* The package managers that keep these make hard links beside them. */
#define LOCK_FILES "pnpm-lock.yaml bun.lock bun.lockb uv.lock pixi.lock pdm.lock"

static struct stat status_for(const struct version versions[SIDES], enum side side)
{
	mode_t mode = versions[side].status.st_mode;

	return (struct stat){ .st_mode = S_ISREG(mode) ? mode : S_IFREG | 0644 };
}

static int write_config(const struct job *job, const struct version versions[SIDES], enum side side,
			const struct buffer *text)
{
	struct arena *arena = &job->sweep->arena;
	struct gitconfig old = gitconfig_parse(arena, versions[side].bytes);
	struct gitconfig new = gitconfig_parse(arena, *text);
	json_auto_t *before = gitconfig_map(&old), *after = gitconfig_map(&new);

	if (new.malformed)
		return errno = EBADMSG, -1;
	if (json_equal(before, after) && (versions[side].hash || !versions[other_side(side)].hash))
		return 0;
	return job_write(job, side, status_for(versions, side), *text);
}

static void tell_lost(const struct job *job, json_t *lost)
{
	const char *key;
	json_t *values;

	json_object_foreach(lost, key, values)
		job_tell(job, MIRROR_LEFT_OUT,
			 text_of("its change to %s, which the host changed too", key).text);
}

/* The copy becomes the host's config as a sandbox may see it, with the changes that are held. */
int merge_config(const struct job *job, const struct version versions[SIDES])
{
	struct arena *arena = &job->sweep->arena;
	struct mirrored *entry = job->entry;
	struct gitconfig host = gitconfig_parse(arena, versions[REAL].bytes);
	struct gitconfig base = gitconfig_parse(arena, entry->extra);
	struct gitconfig theirs = gitconfig_parse(arena, versions[COPY].bytes);
	auto_buffer edited = { 0 }, shown = { 0 }, inside = { 0 };

	if (theirs.malformed || versions[COPY].bytes.size > GITCONFIG_MAX_BYTES ||
	    (job_sees_change(job, COPY) && !S_ISREG(versions[COPY].status.st_mode))) {
		entry->held = job->crosses;
		entry->waiting = !job->crosses;
		return 0;
	}
	auto_settings_merge merge = settings_merge(
		&job->unit->place, job->mirror->terms.rules.filter, &host, &base, &theirs);

	if (!job->crosses || host.malformed) {
		json_object_update(merge.held, merge.edits);
		json_object_clear(merge.edits);
	}
	if (json_object_size(merge.edits)) {
		gitconfig_edit(&host, merge.edits, &edited);
		if (write_config(job, versions, REAL, &edited) < 0)
			return -1;
		host = gitconfig_parse(arena, edited);
	}
	settings_show(&host, job->mirror->terms.rules.filter, &shown);
	base = gitconfig_parse(arena, shown);
	gitconfig_edit(&base, merge.held, &inside);
	if (write_config(job, versions, COPY, &inside) < 0)
		return -1;
	tell_lost(job, merge.lost);
	buffer_free(&entry->extra);
	entry->extra = buffer_take(&shown);
	job_agree(job);
	/* A key that is held may cross later, once what it depends on is there. */
	if (json_object_size(merge.held)) {
		entry->held = job->crosses;
		entry->waiting = !job->crosses;
		entry->facts.base[COPY] = entry->facts.stamp[COPY] = 0;
	}
	return 0;
}

/* The host's path of a submodule ends with a slash. It is also there as the index has it. */
static void note_named(const struct job *job, const struct gitindex *index, bool securing)
{
	const char *worktree = job->unit->place.worktree;
	struct buffer *named = &job->entry->extra;
	auto_buffer gitlinks = { 0 }, lock_files = { 0 };

	buffer_free(named);
	gitindex_list_gitlinks(index, &gitlinks);
	if (!worktree || !job->unit->is_ours)
		return buffer_append(named, gitlinks);
	gitindex_list_named(index, LOCK_FILES, "lock", &lock_files);
	for_each_string(path, &gitlinks)
		buffer_printf(named, "%s/%s/%c", worktree, path, 0);
	if (securing)
		for_each_string(path, named)
			job->mirror->secure(job->mirror, path);
	for_each_string(path, &lock_files)
		buffer_printf(named, "%s/%s%c", worktree, path, 0);
	buffer_append(named, gitlinks);
}

/* A shared index is named by its checksum, so it must stay as it is. */
static struct buffer export_to(const struct job *job, const struct gitindex *index, enum side side,
			       struct buffer *room)
{
	const struct gitindex_owner *owners = job->mirror->terms.rules.owners;
	enum side from = strstr(job->entry->path, "/sharedindex.") ? side : other_side(side);

	return gitindex_export(index, owners[from], owners[side], room);
}

static int pass_index(const struct job *job, const struct gitindex *index, struct stat status,
		      enum side side)
{
	auto_buffer room = { 0 };

	note_named(job, index, side == REAL);
	if (job_write(job, side, status, export_to(job, index, side, &room)) < 0)
		return -1;
	fd_close(&job->entry->base_index);
	job->entry->facts.digest = gitindex_digest(index);
	job_agree(job);
	return 0;
}

/* Returns 1 if it has written a merge to the host, in `merged`, and 0 if they cannot be merged. */
static int write_merge(const struct job *job, const struct gitindex indexes[SIDES],
		       struct stat status, struct buffer *merged, int *conflicts)
{
	size_t id_size = indexes->id_size;
	auto_buffer old = { 0 }, room = { 0 };
	struct buffer exported = export_to(job, &indexes[COPY], REAL, &room);
	struct stat kept;

	if (fstat(job->entry->base_index, &kept) == 0 &&
	    lseek(job->entry->base_index, 0, SEEK_SET) == 0)
		fd_read_into(job->entry->base_index, (size_t)kept.st_size, &old);

	auto_gitindex base = gitindex_parse(old, id_size),
		      theirs = gitindex_parse(exported, id_size);

	if (job->entry->facts.synced && gitindex_digest(&base) != job->entry->facts.digest)
		return 0;
	if ((*conflicts = gitindex_merge(&base, &indexes[REAL], &theirs, merged)) < 0)
		return 0;
	note_named(job, &theirs, true);
	return job_write(job, REAL, status, *merged) < 0 ? -1 : 1;
}

static int merge_both(const struct job *job, const struct version versions[SIDES],
		      const struct gitindex indexes[SIDES])
{
	/* git rereads each file that is not older than the index, so the older time is the safe
	 * one. */
	enum side older =
		!versions[REAL].hash || (versions[COPY].hash &&
					 NANOSECONDS(versions[COPY].status.st_mtim) <
						 NANOSECONDS(versions[REAL].status.st_mtim))
			? COPY
			: REAL;
	auto_buffer merged = { 0 };
	int conflicts = -1,
	    status = write_merge(job, indexes, versions[older].status, &merged, &conflicts);

	if (status < 0 || (conflicts && job_keep_both(job, &versions[COPY]) < 0))
		return -1;
	if (!status)
		return pass_index(job, &indexes[REAL], versions[REAL].status, COPY);

	auto_gitindex index = gitindex_parse(merged, indexes->id_size);

	return pass_index(job, &index, versions[older].status, COPY);
}

int merge_index(const struct job *job, const struct version versions[SIDES])
{
	struct mirrored *entry = job->entry;
	struct gitconfig config = unit_read_config(
		job->sweep, job->unit,
		job->unit->place.is_new && job->unit->place.is_module ? COPY : REAL);
	size_t id_size = gitindex_id_size(&config);
	auto_gitindex real = gitindex_parse(versions[REAL].bytes, id_size);
	auto_gitindex copy = gitindex_parse(versions[COPY].bytes, id_size);

	if (!job_sees_change(job, COPY) || (job_sees_change(job, REAL) && !job->crosses))
		return pass_index(job, &real, versions[REAL].status, COPY);
	if (!job->crosses || S_ISLNK(versions[COPY].status.st_mode) ||
	    !gitindex_is_harmless(&copy)) {
		entry->held = job->crosses;
		entry->waiting = !job->crosses;
		return 0;
	}
	uint64_t theirs = gitindex_digest(&copy);
	bool only_refreshed = entry->facts.synced && theirs == entry->facts.digest;

	if (job_sees_change(job, REAL)) {
		uint64_t ours = gitindex_digest(&real);

		if (only_refreshed || ours == theirs)
			return pass_index(job, &real, versions[REAL].status, COPY);
		if (ours != entry->facts.digest)
			return merge_both(job, versions, (struct gitindex[]){ real, copy });
	}
	if (pass_index(job, &copy, versions[COPY].status, REAL) == 0)
		return 0;
	/* What `git status` wrote is not worth waiting for the host's lock. */
	entry->waiting = only_refreshed;
	return only_refreshed ? 0 : -1;
}
