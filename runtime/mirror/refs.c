/*
 * A ref's value is in its loose file, or else in packed-refs. `git gc` moves it from one to the
 * other and changes no value, so nothing is mirrored for it, and neither side can see a moment in
 * between. Values that cross are written as loose files.
 *
 * The slot has a snapshot of packed-refs as both sides first had it. That is the base of each ref
 * that has no entry of its own.
 */
#include "runtime/mirror/refs.h"

#include "base/fd.h"
#include "base/path.h"

#define KEPT_REFS "refs/sbx-kept/"

static const char *name_of(const struct job *job)
{
	return job->entry->path + strlen(job->unit->path);
}

/* Reads it again if another file has taken its place. */
static const struct packed_refs *load_packed(struct packed_file *file, int dir, const char *path)
{
	auto_buffer text = { 0 };
	struct stat status;

	if (file->fd >= 0 && file_is_same(file->fd, "", dir, path))
		return &file->refs;
	fd_close(&file->fd);
	packed_refs_free(&file->refs);

	auto_fd fd = path_open_direct(dir, path, O_RDONLY | O_NONBLOCK);

	if (fd < 0)
		return errno == ENOENT ? &file->refs : NULL;
	if (fstat(fd, &status) < 0 || !S_ISREG(status.st_mode) ||
	    status.st_size > GITINDEX_MAX_BYTES ||
	    fd_read_into(fd, (size_t)status.st_size, &text) < 0 ||
	    (file->refs = packed_refs_parse(buffer_take(&text))).malformed)
		return errno = EBADMSG, NULL;
	file->fd = fd_take(&fd);
	return &file->refs;
}

static const struct packed_refs *packed_on(const struct job *job, enum side side)
{
	char path[PATH_MAX];

	print_into(path, "%spacked-refs", job->unit->path + 1);
	return load_packed(&job->unit->packed[side], job->mirror->sides[side].dir, path);
}

static const struct packed_refs *snapshot(const struct job *job)
{
	return load_packed(&job->unit->snapshot, job->mirror->slot,
			   unit_name_snapshot(job->unit).text);
}

static uint64_t packed_hash(const struct packed_refs *packed, const char *name)
{
	const struct packed_ref *ref = packed_refs_find(packed, name);
	struct short_text line = text_of("%s\n", ref ? ref->id : "");

	return ref ? version_hash(S_IFREG, buffer_of_text(line.text)) : 0;
}

/* The loose file first, as git does: packing writes packed-refs before it removes that. */
static int read_value(const struct job *job, enum side side, struct version *value)
{
	if (mirror_read(job->mirror, side, job->entry->path, value) < 0)
		return -1;
	if (value->hash) {
		value->hash = version_hash(value->status.st_mode & S_IFMT, value->bytes);
		return 0;
	}
	const struct packed_refs *packed = packed_on(job, side);
	const struct packed_ref *ref = packed ? packed_refs_find(packed, name_of(job)) : NULL;

	if (ref) {
		buffer_printf(&value->bytes, "%s\n", ref->id);
		value->status.st_mode = S_IFREG | 0644;
		value->hash = version_hash(S_IFREG, value->bytes);
	}
	return packed ? 0 : -1;
}

static void add_differing(const struct job *job, const struct packed_refs *these,
			  const struct packed_refs *those)
{
	char path[PATH_MAX];

	for_each_item(struct packed_ref, ref, &these->refs) {
		const struct packed_ref *other = packed_refs_find(those, ref->name);

		print_into(path, "%s%s", job->unit->path, ref->name);
		if ((!other || strcmp(other->id, ref->id) != 0) && ref_is_name(ref->name) &&
		    !table_find(job->mirror, path) &&
		    !table_is_within(&job->mirror->terms.skipped, path))
			table_add(job->mirror, path, PART_REF);
	}
}

static int copy_packed_in(const struct job *job, const struct version *packed)
{
	as_side_user(job->mirror, COPY);
	auto_fd file = openat(job->mirror->slot, unit_name_snapshot(job->unit).text,
			      O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);

	if (file < 0 || fd_write_all(file, packed->bytes.data, packed->bytes.size) < 0 ||
	    side_replace(job->mirror, COPY, job->entry->path, NULL, (struct expectation){ 0 },
			 packed) < 0)
		return -1;
	job->entry->facts.seen[REAL] = job->entry->facts.seen[COPY] = packed->hash;
	job->entry->facts.stamp[COPY] = 0;
	job_agree(job);
	return 0;
}

int refs_compare_packed(const struct job *job)
{
	struct mirror *mirror = job->mirror;
	const char *refs = unit_path(job->sweep, job->unit, "refs/");
	const struct mirrored *head = table_find(mirror, unit_path(job->sweep, job->unit, "HEAD"));

	if (!job_sees_change(job, REAL) && !job_sees_change(job, COPY))
		return 0;
	if (head && !head->facts.synced && !job->entry->facts.seen[COPY] && !mirror->doubted) {
		auto_version packed = { 0 };

		return mirror_read(mirror, REAL, job->entry->path, &packed) < 0
			       ? -1
			       : copy_packed_in(job, &packed);
	}
	for_each_side(side) {
		/* It may have been written in place. */
		fd_close(&job->unit->packed[side].fd);

		const struct packed_refs *now = packed_on(job, side), *first = snapshot(job);

		if (!now || !first)
			return -1;
		add_differing(job, now, first);
		add_differing(job, first, now);
	}
	for_each_mirrored(entry, mirror)
		if (text_after((*entry)->path, refs) && !names_dir((*entry)->path)) {
			(*entry)->due = true;
			memset((*entry)->facts.stamp, 0, sizeof((*entry)->facts.stamp));
		}
	mirror->stale = true;
	job_agree(job);
	return 0;
}

int refs_look(const struct job *job)
{
	struct mirrored_facts *facts = &job->entry->facts;

	if (!facts->synced) {
		const struct packed_refs *first = snapshot(job);

		if (!first)
			return -1;
		facts->base[REAL] = facts->base[COPY] = packed_hash(first, name_of(job));
	}
	for_each_side(side) {
		uint64_t stamp = side_stamp(job->mirror, side, job->entry->path);
		auto_version value = { 0 };

		if (stamp && stamp != STAMP_ABSENT && stamp == facts->stamp[side])
			continue;
		if (read_value(job, side, &value) < 0)
			return -1;
		facts->stamp[side] = stamp;
		facts->seen[side] = value.hash;
	}
	side_recall_write(job->mirror, job->entry);
	return 0;
}

/* The side that is to be given the other's value, or SIDES if neither. */
static enum side choose_target(const struct job *job)
{
	const uint64_t *seen = job->entry->facts.seen;

	if (seen[REAL] == seen[COPY])
		return SIDES;
	if (job_sees_change(job, REAL) || job->mirror->doubted)
		return COPY;
	return job->crosses && ref_is_name(name_of(job)) ? REAL : SIDES;
}

/* A loose file hides a packed value, so that can go without the ref's own lock. */
static void list_deleted(const struct job *jobs, size_t count, const struct unit *unit,
			 enum side side, struct buffer *doomed)
{
	for_each_of(job, jobs, count) {
		if (job->unit != unit || choose_target(job) != side ||
		    job->entry->facts.seen[other_side(side)])
			continue;

		const struct packed_refs *packed = packed_on(job, side);
		const struct packed_ref *ref =
			packed ? packed_refs_find(packed, name_of(job)) : NULL;
		auto_version value = { 0 };

		if (ref && read_value(job, side, &value) == 0 &&
		    value.hash == job->entry->facts.seen[side])
			buffer_push(doomed, *ref);
	}
}

static void unpack_on(const struct job *jobs, size_t count, struct unit *unit, enum side side)
{
	const char *path = unit_path(jobs->sweep, unit, "packed-refs");
	auto_version rest = { 0 };
	auto_buffer doomed = { 0 };
	auto_side_lock(lock);

	list_deleted(jobs, count, unit, side, &doomed);
	if (!doomed.size || side_lock(jobs->mirror, side, path, &lock) < 0)
		return;
	doomed.size = 0;
	list_deleted(jobs, count, unit, side, &doomed);
	packed_refs_without(&unit->packed[side].refs, &doomed, &rest.bytes);
	if (!rest.bytes.failed && fstat(unit->packed[side].fd, &rest.status) == 0) {
		rest.status.st_mtime = 0;
		if (side_draft(jobs->mirror, side, &rest) == 0)
			side_commit(jobs->mirror, side, path, &rest);
	}
}

void refs_unpack_deleted(const struct job *jobs, size_t count)
{
	if (count)
		for_each_listed(unit, &jobs->sweep->units)
			for_each_side(side)
				unpack_on(jobs, count, unit, side);
}

/* Under a name that says which ref it was, and that no later conflict takes again. */
static int keep_aside(const struct job *job, const struct version *value)
{
	char *name = arena_printf(&job->sweep->arena, KEPT_REFS "%s-%.8s",
				  name_of(job) + strlen("refs/"), value->bytes.data);

	if (!S_ISREG(value->status.st_mode) || !ref_is_value(value->bytes) || !ref_is_name(name) ||
	    !job->crosses)
		return 0;
	if (side_draft(job->mirror, REAL, value) < 0 ||
	    side_commit(job->mirror, REAL, unit_path(job->sweep, job->unit, name), value) < 0)
		return -1;
	job_tell(job, MIRROR_KEPT_BOTH, name);
	return 0;
}

static int give(const struct job *job, enum side side, const struct version *value)
{
	const char *path = job->entry->path;
	auto_version found = { 0 };
	auto_side_lock(lock);

	if (side_draft(job->mirror, side, value) < 0 ||
	    side_lock(job->mirror, side, path, &lock) < 0 || read_value(job, side, &found) < 0)
		return -1;

	const struct packed_refs *packed = value->hash ? NULL : packed_on(job, side);

	/* A deleted ref must have left packed-refs first, or its old value would show again. */
	if ((found.hash != job->entry->facts.seen[side] && found.hash != value->hash) ||
	    (!value->hash && (!packed || packed_refs_find(packed, name_of(job)))))
		return errno = EAGAIN, -1;
	return side_commit(job->mirror, side, path, value);
}

int refs_reconcile(const struct job *job)
{
	struct mirrored *entry = job->entry;
	enum side side = choose_target(job);
	auto_version value = { 0 }, lost = { 0 };

	if (side == SIDES && entry->facts.seen[REAL] != entry->facts.seen[COPY]) {
		entry->waiting = true;
		return 0;
	}
	if (side != SIDES) {
		if (read_value(job, other_side(side), &value) < 0)
			return -1;
		if (side == REAL && value.hash &&
		    (!S_ISREG(value.status.st_mode) || !ref_is_value(value.bytes))) {
			entry->waiting = true;
			return 0;
		}
		if (value.hash != entry->facts.seen[other_side(side)])
			return errno = EAGAIN, -1;
		if (side == COPY && (job_sees_change(job, COPY) || job->mirror->doubted) &&
		    (read_value(job, COPY, &lost) < 0 || keep_aside(job, &lost) < 0))
			return -1;
		if (give(job, side, &value) < 0)
			return -1;
		entry->facts.seen[side] = value.hash;
		entry->facts.stamp[side] = 0;
	}
	job_agree(job);

	const struct packed_refs *first = entry->facts.seen[REAL] ? NULL : snapshot(job);

	entry->dropped = first && !packed_refs_find(first, name_of(job));
	return 0;
}
