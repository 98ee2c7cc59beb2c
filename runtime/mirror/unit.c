/* Decides which git directories in a copy the sandbox may change on the host. */
#include "runtime/mirror/unit.h"

#include <libgen.h>

#include "base/fd.h"
#include "base/hash.h"
#include "base/path.h"
#include "base/tree.h"

static struct buffer load(struct sweep *sweep, enum side side, const char *path)
{
	auto_buffer text = file_load(sweep->mirror->sides[side].dir, path + 1, GITCONFIG_MAX_BYTES);

	return buffer_of(arena_copy(&sweep->arena, text.data ? text.data : "", text.size),
			 text.size);
}

/* The length of the path of the unit that a linked worktree's lies in. */
static int common_length(const struct unit *unit)
{
	size_t length = strlen(unit->path);

	for (int slashes = 0; unit->kind == UNIT_WORKTREE && slashes < 2;)
		slashes += unit->path[--length - 1] == '/';
	return (int)length;
}

struct gitconfig unit_read_config(struct sweep *sweep, const struct unit *unit, enum side side)
{
	const char *path =
		arena_printf(&sweep->arena, "%.*sconfig", common_length(unit), unit->path);

	return gitconfig_parse(&sweep->arena, load(sweep, side, path));
}

static char *join_clean(struct sweep *sweep, const char *dir, const char *path, size_t length)
{
	char *whole =
		arena_printf(&sweep->arena, "%s/%.*s", *path == '/' ? "" : dir, (int)length, path);

	path_clean(whole);
	return whole;
}

const char *unit_find_worktree(struct sweep *sweep, const struct unit *unit, struct buffer text)
{
	size_t length = text.size ? strcspn(text.data, "\n") : 0;
	char *file = length && length + 1 >= text.size
			     ? join_clean(sweep, unit->place.gitdir, text.data, length)
			     : NULL;

	return file && !strcmp(path_name(file), ".git") && !strstr(file, "/.git/") ? dirname(file)
										   : NULL;
}

struct short_text unit_name_snapshot(const struct unit *unit)
{
	return text_of("packed-%jx", (uintmax_t)hash_bytes(unit->path, strlen(unit->path), 0));
}

static void remove_unit(struct sweep *sweep, const struct unit *unit)
{
	const char *name = path_name(unit->place.gitdir);
	auto_fd parent = side_open_dir(
		sweep->mirror, REAL,
		arena_copy(&sweep->arena, unit->path, strlen(unit->path) - strlen(name) - 1));

	if (tree_remove(parent, name) < 0)
		return;
	unlinkat(sweep->mirror->slot, unit_name_snapshot(unit).text, 0);
	/* That was no change of the host's. The sandbox may already be making another there. */
	for_each_mirrored(entry, sweep->mirror)
		if (text_after((*entry)->path, unit->path)) {
			(*entry)->facts = (struct mirrored_facts){ .part = (*entry)->facts.part };
			buffer_free(&(*entry)->extra);
		}
}

/* git's own rule for pruning, as the host sees it. */
static void prune_if_gone(struct sweep *sweep, const struct unit *unit)
{
	const struct mirror *mirror = sweep->mirror;
	const char *file = arena_printf(&sweep->arena, "%s/.git", unit->place.worktree);
	const struct mirrored *known = table_find(mirror, unit->path);
	struct stat status;

	if (!known || !known->facts.base[COPY] || lstat(file, &status) == 0 || errno != ENOENT ||
	    side_stamp(mirror, COPY, unit->path) != STAMP_ABSENT ||
	    side_stamp(mirror, REAL, unit_path(sweep, unit, "locked")) != STAMP_ABSENT)
		return;
	remove_unit(sweep, unit);
}

static void judge_worktree(struct sweep *sweep, struct unit *unit)
{
	struct settings_place *place = &unit->place;
	const char *file = unit_path(sweep, unit, "gitdir");

	place->worktree =
		unit_find_worktree(sweep, unit, load(sweep, place->is_new ? COPY : REAL, file));
	unit->is_ours =
		place->worktree &&
		(place->is_new ? path_in_any(&sweep->mirror->terms.in_place, place->worktree) &&
					 gitdir_is_named_by(place->gitdir, place->worktree)
			       : path_in_any(&sweep->mirror->terms.in_place, place->worktree) ||
					 strings_hold(place->untrusted, place->worktree));
	if (unit->is_ours && !unit->crosses &&
	    !table_is_within(&sweep->mirror->terms.frozen, unit->path))
		prune_if_gone(sweep, unit);
	unit->crosses &= unit->is_ours;
}

/* A clone names its work tree last, so a new submodule crosses only once it is whole. */
static void judge_module(struct sweep *sweep, struct unit *unit)
{
	struct settings_place *place = &unit->place;
	struct gitconfig config = unit_read_config(sweep, unit, place->is_new ? COPY : REAL);
	const char *named = gitconfig_get(&config, "core.worktree");
	json_auto_t *all = place->is_new ? gitconfig_map(&config) : NULL;

	/* With its objects gone, it is of no use to the host, and keeps its name from being used
	 * again. */
	if (!place->is_new && !unit->crosses && !sweep->mirror->terms.rules.is_borrowed &&
	    side_stamp(sweep->mirror, REAL, unit_path(sweep, unit, "objects/")) == STAMP_ABSENT &&
	    side_stamp(sweep->mirror, COPY, unit_path(sweep, unit, "HEAD")) == STAMP_ABSENT)
		remove_unit(sweep, unit);
	place->worktree = named ? join_clean(sweep, place->gitdir, named, strlen(named)) : NULL;
	unit->is_ours = place->is_new ? named && settings_are_harmless(place, all, "core.worktree")
			: named       ? path_in_any(place->untrusted, place->worktree)
				      : !sweep->mirror->terms.rules.is_borrowed;
	unit->crosses &= unit->is_ours;
}

struct unit *unit_of(struct sweep *sweep, const char *path, struct git_path where)
{
	const struct mirror *mirror = sweep->mirror;
	size_t length = where.unit_length + 1;

	for_each_listed(unit, &sweep->units)
		if (!where.unit_length ? !unit->path[1]
				       : !strncmp(unit->path, path, length) && !unit->path[length])
			return unit;

	struct unit *unit = arena_alloc(&sweep->arena, sizeof(*unit));

	*unit = (struct unit){
		.kind = where.unit,
		.path = where.unit_length ? arena_copy(&sweep->arena, path, length) : "/",
		.place = { join_clean(sweep, mirror->path, path + !!*path, where.unit_length),
			   strings_next(&mirror->terms.places,
					strings_next(&mirror->terms.places, NULL)),
			   &mirror->terms.untrusted, mirror->protected,
			   .is_module = where.unit == UNIT_MODULE },
		.is_ours = !mirror->terms.rules.is_borrowed,
		.packed = { { -1 }, { -1 } },
		.snapshot.fd = -1
	};
	LIST_INSERT_HEAD(&sweep->units, unit, siblings);
	if (!mirror->is_git)
		return unit;

	const char *head = unit_path(sweep, unit, "HEAD");
	const struct mirrored *known = table_find(mirror, head);
	bool on_host = side_stamp(mirror, REAL, head) != STAMP_ABSENT;

	/* Without a HEAD it is no repository: the sandbox has broken it, or the host removed it. */
	unit->place.is_new =
		!on_host && where.unit != UNIT_TOP && !(known && known->facts.base[REAL]);
	unit->crosses = (on_host || unit->place.is_new) && ref_is_value(load(sweep, COPY, head));
	if (where.unit == UNIT_WORKTREE)
		judge_worktree(sweep, unit);
	else if (where.unit == UNIT_MODULE)
		judge_module(sweep, unit);
	return unit;
}

static void close_packed(struct packed_file *file)
{
	fd_close(&file->fd);
	packed_refs_free(&file->refs);
}

void sweep_free(struct sweep *sweep)
{
	for_each_listed(unit, &sweep->units) {
		for_each_side(side)
			close_packed(&unit->packed[side]);
		close_packed(&unit->snapshot);
	}
	arena_free(&sweep->arena);
}

void mirror_list_named(struct mirror *mirror, struct buffer *submodules, struct buffer *lock_files)
{
	for_each_mirrored(entry, mirror)
		if ((*entry)->facts.part == PART_INDEX)
			for_each_string(path, &(*entry)->extra)
				if (*path == '/')
					strings_add(names_dir(path) ? submodules : lock_files,
						    path);
}

void mirror_list_gitlinks(const struct mirror *mirror, const char *unit, struct buffer *gitlinks)
{
	char path[PATH_MAX];

	print_into(path, "%s/index", unit);

	const struct mirrored *index = table_find(mirror, path);

	if (index)
		for_each_string(named, &index->extra)
			if (*named != '/')
				strings_add(gitlinks, named);
}

int job_write(const struct job *job, enum side side, struct stat status, struct buffer bytes)
{
	struct mirrored *entry = job->entry;
	const char *log =
		entry->facts.part == PART_LOG ? entry->path + strlen(job->unit->path) : NULL;
	bool lockable = entry->facts.part == PART_INDEX || entry->facts.part == PART_CONFIG ||
			text_matches("*/HEAD */shallow", entry->path);
	/* A reflog is appended to under its ref's lock. */
	const char *locked = log        ? unit_path(job->sweep, job->unit, log + strlen("logs/"))
			     : lockable ? entry->path
					: NULL;

	if (bytes.failed)
		return errno = ENOMEM, -1;
	if (side_replace(job->mirror, side, entry->path, job->mirror->is_git ? locked : NULL,
			 (struct expectation){ entry->facts.seen[side], entry->facts.stamp[side] },
			 &(struct version){ status, bytes }) < 0)
		return -1;
	entry->facts.seen[side] = status.st_mode ? version_hash(status.st_mode, bytes) : 0;
	entry->facts.stamp[side] = 0;
	return 0;
}

int job_keep_both(const struct job *job, const struct version *version)
{
	const char *path = arena_printf(&job->sweep->arena, "%s" KEPT_MARK "%08x", job->entry->path,
					(uint32_t)version->hash);

	if (!version->status.st_mode)
		return 0;
	if (side_draft(job->mirror, REAL, version) < 0 ||
	    side_commit(job->mirror, REAL, path, version) < 0)
		return -1;
	job_tell(job, MIRROR_KEPT_BOTH, path_name(path));
	return 0;
}
