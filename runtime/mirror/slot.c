/*
 * The copies of a git directory lie in its own `sbx` directory, which the copy's mount hides. There
 * they are on the same file system, have the same owner, and go when the repository does. A copy is
 * kept for the next run, so that a start costs no copying.
 *
 *   sbx/N/        a slot, which its supervisor locks
 *   sbx/N/git/    the copy
 *   sbx/N/state   what the two sides held when they last agreed
 *   sbx/N/writes  what has been written to the host since
 */
#include "runtime/mirror/slot.h"

#include <sys/file.h>

#include "base/fd.h"
#include "base/hash.h"
#include "base/tree.h"
#include "runtime/mirror/table.h"

#define SLOTS "sbx"
#define STATE "state"
#define COPY_DIR "git"

enum { STATE_VERSION = 1, MAX_SLOTS = 1 << 16, KEPT_SLOTS = 8 };

struct state_header {
	uint64_t in_use;
	uint64_t checksum; /* of all that follows the header, with the version as the seed */
	uint64_t size, terms_size; /* the terms come first, and then the records */
	uint64_t boot; /* nothing is flushed, so after a reboot the state and the copy may disagree
			*/
};

struct state_record {
	struct mirrored_facts facts;
	uint32_t path_size, extra_size;
};

static uint64_t boot_hash(void)
{
	auto_free char *id = file_read(AT_FDCWD, "/proc/sys/kernel/random/boot_id", 64);

	return id ? hash_bytes(id, strlen(id), 0) : 0;
}

#define LISTS_OF(terms)                                                                 \
	{                                                                               \
		&(terms)->places, &(terms)->shared, &(terms)->shown, &(terms)->skipped, \
			&(terms)->frozen, &(terms)->untrusted, &(terms)->in_place       \
	}

static void pack_terms(const struct mirror_terms *terms, struct buffer *out)
{
	const struct buffer *lists[] = LISTS_OF(terms);

	buffer_push(out, terms->rules);
	for_each_row(list, lists) {
		buffer_push(out, (*list)->size);
		buffer_append(out, **list);
	}
}

/* Its lists then lie in `packed`. */
static bool unpack_terms(struct mirror_terms *terms, struct buffer packed)
{
	struct buffer *lists[] = LISTS_OF(terms);
	size_t at = sizeof(terms->rules), size;

	if (packed.size < at)
		return false;
	memcpy(&terms->rules, packed.data, at);
	for_each_row(list, lists) {
		if (packed.size - at < sizeof(size))
			return false;
		memcpy(&size, packed.data + at, sizeof(size));
		if (size > packed.size - (at += sizeof(size)))
			return false;
		**list = buffer_of(packed.data + at, size);
		at += size;
	}
	return true;
}

/* In place: one write is whole unless the machine fails, and the checksum shows that. */
static int save(struct mirror *mirror, bool in_use)
{
	struct state_header header = { in_use, .terms_size = mirror->packed_terms.size,
				       boot_hash() };
	auto_buffer state = { 0 };

	buffer_push(&state, header);
	buffer_append(&state, mirror->packed_terms);
	for_each_mirrored(at, mirror) {
		const struct mirrored *entry = *at;
		struct state_record record = { entry->facts, (uint32_t)strlen(entry->path) + 1,
					       (uint32_t)entry->extra.size };

		if (entry->held || entry->waiting)
			record.facts.stamp[COPY] = 0;
		buffer_push(&state, record);
		strings_add(&state, entry->path);
		buffer_append(&state, entry->extra);
	}
	if (state.failed)
		return -1;
	header.size = state.size - sizeof(header);
	header.checksum = hash_bytes(state.data + sizeof(header), header.size, STATE_VERSION);
	memcpy(state.data, &header, sizeof(header));
	mirror->unsaved = pwrite(mirror->state, state.data, state.size, 0) != (ssize_t)state.size;
	if (!mirror->unsaved)
		unlinkat(mirror->slot, WRITES, 0);
	return mirror->unsaved ? -1 : 0;
}

int slot_save(struct mirror *mirror)
{
	return mirror->is_git && mirror->unsaved ? save(mirror, true) : 0;
}

static int mark(const struct mirror *mirror, uint64_t in_use)
{
	return pwrite(mirror->state, &in_use, sizeof(in_use), 0) == sizeof(in_use) ? 0 : -1;
}

static bool load_entries(struct mirror *mirror, const char *at, const char *end)
{
	for (struct state_record record; at < end; at += record.path_size + record.extra_size) {
		if ((size_t)(end - at) < sizeof(record))
			return false;
		memcpy(&record, at, sizeof(record));
		at += sizeof(record);
		if ((uint64_t)record.path_size + record.extra_size > (uint64_t)(end - at) ||
		    strnlen(at, record.path_size) + 1 != record.path_size || *at != '/' ||
		    strstr(at, "/../"))
			return false;

		struct mirrored *entry = table_add(mirror, at, record.facts.part);

		entry->facts = record.facts;
		entry->due = false;
		buffer_add(&entry->extra, at + record.path_size, record.extra_size);
	}
	/* They were saved in order. */
	mirror->entries = buffer_take(&mirror->added);
	return true;
}

static void load(struct mirror *mirror)
{
	struct state_header header = { 0 };
	auto_buffer state = { 0 };
	struct stat status;

	if (fstat(mirror->state, &status) == 0 && status.st_size < GITINDEX_MAX_BYTES &&
	    fd_read_into(mirror->state, (size_t)status.st_size, &state) == 0)
		memcpy(&header, state.data, MIN(state.size, sizeof(header)));

	const char *records = state.size >= sizeof(header) ? state.data + sizeof(header) : NULL;
	bool sound = records && header.size <= state.size - sizeof(header) &&
		     header.checksum == hash_bytes(records, header.size, STATE_VERSION) &&
		     header.terms_size <= header.size &&
		     load_entries(mirror, records + header.terms_size, records + header.size);
	struct buffer terms = buffer_of(records, sound ? header.terms_size : 0);
	bool same_terms = sound && terms.size == mirror->packed_terms.size &&
			  !memcmp(terms.data, mirror->packed_terms.data, terms.size);

	if (sound && header.in_use) {
		mirror->writes = file_load(mirror->slot, WRITES, GITINDEX_MAX_BYTES);
		buffer_free(&mirror->packed_terms);
		buffer_append(&mirror->packed_terms, terms);
		sound = unpack_terms(&mirror->terms, mirror->packed_terms);
	}
	if (!sound)
		table_clear(mirror);
	mirror->crashed = header.in_use;
	mirror->doubted = !sound || header.boot != boot_hash();
	mirror->stale = mirror->crashed || mirror->doubted || !same_terms;
}

static int open_copy(struct mirror *mirror)
{
	if (mkdirat(mirror->slot, COPY_DIR, 0755) < 0 && errno != EEXIST)
		return -1;
	mirror->sides[COPY].dir =
		openat(mirror->slot, COPY_DIR, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	return mirror->sides[COPY].dir;
}

/* Returns 1 if it has taken that slot, and 0 if it is another sandbox's, or another user's. */
static int try_slot(struct mirror *mirror, int slots, const char *name, bool crashed_only)
{
	const int flags = O_NOFOLLOW | O_CLOEXEC;
	auto_fd slot = openat(slots, name, O_RDONLY | O_DIRECTORY | flags);
	uint64_t in_use = 0;
	struct stat status;

	if (slot < 0 && errno == ENOENT && !crashed_only &&
	    (mkdirat(slots, name, 0700) == 0 || errno == EEXIST))
		slot = openat(slots, name, O_RDONLY | O_DIRECTORY | flags);
	if (slot < 0)
		return faccessat(slots, name, F_OK, AT_SYMLINK_NOFOLLOW) == 0 ? 0 : -1;
	if (flock(slot, LOCK_EX | LOCK_NB) < 0)
		return errno == EWOULDBLOCK ? 0 : -1;
	/* Its last owner may have removed it meanwhile. */
	if (fstat(slot, &status) < 0 || !status.st_nlink)
		return 0;

	auto_fd state = openat(slot, STATE, O_RDWR | O_CREAT | flags, 0600);

	if (state < 0 || pread(state, &in_use, sizeof(in_use), 0) < 0)
		return -1;
	if (crashed_only != (in_use != 0))
		return 0;
	mirror->slot = fd_take(&slot);
	mirror->state = fd_take(&state);
	print_into(mirror->slot_path, SLOTS "/%s/" COPY_DIR, name);
	load(mirror);
	return open_copy(mirror) < 0 ? -1 : 1;
}

int mirror_open_crashed(struct mirror *mirror, struct buffer *tried)
{
	as_side_user(mirror, REAL);
	auto_dir slots = dir_open(mirror->sides[REAL].dir, SLOTS);

	for_each_entry(entry, slots) {
		const char *name = entry->d_name;

		if (!text_has_only(name, DIGITS) || strlen(name) > 8 || strings_hold(tried, name) ||
		    try_slot(mirror, dirfd(slots), name, true) <= 0)
			continue;
		strings_add(tried, name);
		return !tried->failed;
	}
	return 0;
}

/* The state goes first, so that half a copy is never taken for the sandbox's deletions. */
static int clear(struct mirror *mirror)
{
	auto_dir slot = dir_open(mirror->slot, ".");

	table_clear(mirror);
	fd_close(&mirror->sides[COPY].dir);
	if (!slot || ftruncate(mirror->state, 0) < 0)
		return -1;
	for_each_entry(entry, slot)
		if (strcmp(entry->d_name, STATE) != 0 &&
		    tree_remove(mirror->slot, entry->d_name) < 0)
			return -1;
	mirror->stale = mirror->crashed = mirror->doubted = false;
	return 0;
}

/* After the host's `git gc`, it is quicker to start again than to compare every ref. */
static bool were_refs_repacked(const struct mirror *mirror)
{
	for_each_mirrored(at, mirror) {
		const struct mirrored *entry = *at;
		auto_version now = { 0 };

		if (entry->facts.part == PART_PACKED_REFS &&
		    (!entry->facts.stamp[REAL] ||
		     side_stamp(mirror, REAL, entry->path) != entry->facts.stamp[REAL]) &&
		    (mirror_read(mirror, REAL, entry->path, &now) < 0 ||
		     now.hash != entry->facts.base[REAL]))
			return true;
	}
	return false;
}

static int make_mount_points(const struct mirror *mirror)
{
	const struct buffer *lists[] = { &mirror->terms.shared, &mirror->terms.shown };
	char path[PATH_MAX];

	for_each_row(list, lists)
		for_each_string(dir, *list)
			if (print_into(path, "/%s/", dir) < 0 ||
			    side_make_dir(mirror, COPY, path) < 0)
				return -1;
	return 0;
}

/* Until it is first filled, a new copy holds nothing of a sandbox's, and so is not marked. */
static int claim(struct mirror *mirror)
{
	if (!(mirror->is_new = mirror->stale || were_refs_repacked(mirror)))
		return mark(mirror, true);
	return clear(mirror) < 0 || open_copy(mirror) < 0 ? -1 : make_mount_points(mirror);
}

int mirror_open_slot(struct mirror *mirror, struct sbx_error *err)
{
	as_side_user(mirror, REAL);
	auto_dir slots = dir_open(mirror->sides[REAL].dir, SLOTS);
	int found = 0;

	if (!slots && side_make_dir(mirror, REAL, "/" SLOTS "/") == 0)
		slots = dir_open(mirror->sides[REAL].dir, SLOTS);
	pack_terms(&mirror->terms, &mirror->packed_terms);

	/* Sandboxes with other terms, such as those of two worktrees, mostly keep to other slots.
	 */
	uint64_t first = hash_bytes(mirror->packed_terms.data, mirror->packed_terms.size, 0) >> 1;

	for (unsigned turn = 0; slots && !found && turn < MAX_SLOTS; turn++)
		found = try_slot(mirror, dirfd(slots),
				 text_of("%u", turn < KEPT_SLOTS
						       ? (unsigned)(first + turn) % KEPT_SLOTS
						       : turn)
					 .text,
				 false);
	if (found > 0 && claim(mirror) == 0)
		return 0;
	mirror->stale = true;
	return fail_errno(err, "make the sandbox's copy of %s, in its sbx directory", mirror->path);
}

void mirror_leave_slot(struct mirror *mirror)
{
	unsigned long number = strtoul(mirror->slot_path + strlen(SLOTS "/"), NULL, 10);
	bool stale = mirror->stale || mirror->littered || number >= KEPT_SLOTS;

	for_each_mirrored(entry, mirror)
		stale |= (*entry)->held || (*entry)->waiting;
	if (mirror->stuck.code)
		slot_save(mirror);
	else if (!stale && mirror->unsaved)
		save(mirror, false);
	else if (!stale)
		mark(mirror, false);
	else if (clear(mirror) == 0 && number >= KEPT_SLOTS)
		tree_remove(mirror->sides[REAL].dir, text_of(SLOTS "/%lu", number).text);
}

void mirror_free(struct mirror *mirror)
{
	table_clear(mirror);
	if (mirror->is_git)
		fd_close(&mirror->sides[COPY].dir);
	buffer_free(&mirror->packed_terms);
	buffer_free(&mirror->writes);
	fd_close(&mirror->state);
	fd_close(&mirror->slot);
}
