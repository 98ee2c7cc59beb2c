/* Compares each ref three ways: as it was at the start, as the sandbox has it, and as the host has.
 */
#include "store/changes/refs.h"

#include <sys/xattr.h>

#include "base/fd.h"
#include "base/path.h"
#include "git/refs.h"
#include "store/changes/conflicts.h"

#define NO_ID "0000000000000000000000000000000000000000"

struct unit {
	struct changes *changes;
	const struct packed_refs *start;
	size_t gitdir_length;
	const char *path; /* with its slash */
	struct packed_refs ours, theirs;
	json_t *names;
	struct buffer unpacked; /* those of `ours` that are to go */
};

static const char *id_in(const struct packed_refs *packed, const char *name)
{
	const struct packed_ref *ref = packed_refs_find(packed, name);

	return ref ? ref->id : NULL;
}

static const char *at_start(const struct unit *unit, char kind, const char *name)
{
	return id_in(unit->start,
		     arena_printf(&unit->changes->arena, "%c%s%s", kind, unit->path, name));
}

static const char *read_loose(const struct unit *unit, int top, const char *path)
{
	auto_buffer text = file_load(top, path, PATH_MAX);

	return ref_is_value(text)
		       ? arena_copy(&unit->changes->arena, text.data, strcspn(text.data, "\n"))
		       : NULL;
}

/* Whether the upper layer hides what the host had there: by a whiteout, or an opaque directory. */
static bool is_covered(const struct unit *unit, const char *path)
{
	for (const char *end = path; *end;) {
		end = strchrnul(end + 1, '/');

		auto_fd fd = path_open_direct(
			unit->changes->upper,
			arena_copy(&unit->changes->arena, path, (size_t)(end - path)),
			O_RDONLY | O_DIRECTORY);
		char opaque = 0;

		if (fd < 0)
			return errno != ENOENT;
		if (fgetxattr(fd, "user.overlay.opaque", &opaque, 1) == 1 && opaque == 'y')
			return true;
	}
	return true;
}

static bool are_same(const char *left, const char *right)
{
	return left && right ? !strcmp(left, right) : left == right;
}

static struct change *add_change(const struct unit *unit, const char *path, const char *text)
{
	struct changes *changes = unit->changes;
	struct change change = { path,
				 .gitdir_length = unit->gitdir_length,
				 .in_gitdir = true,
				 .unit_length = strlen(unit->path),
				 .part = PART_REF,
				 .is_derived = true };

	if (fstatat(changes->host, path, &change.before, AT_SYMLINK_NOFOLLOW) < 0 ||
	    !S_ISREG(change.before.st_mode))
		change.before = (struct stat){ 0 };
	if (text) {
		change.contents = buffer_of_text(text);
		change.after =
			(struct stat){ .st_mode = change.before.st_mode ? change.before.st_mode
									: S_IFREG | 0644,
				       .st_size = (off_t)change.contents.size,
				       .st_atim.tv_nsec = UTIME_NOW,
				       .st_mtim.tv_nsec = UTIME_NOW };
	}
	change.withheld = changes_withhold(changes, path, S_IFREG);
	return memcpy(arena_push(&changes->arena, changes->all, changes->count), &change,
		      sizeof(change));
}

static void compare_ref(struct unit *unit, const char *name)
{
	struct changes *changes = unit->changes;
	const char *path = arena_printf(&changes->arena, "%s%s", unit->path, name);
	const char *loose = at_start(unit, 'L', name),
		   *base = loose ? loose : at_start(unit, 'P', name);
	const char *theirs = read_loose(unit, changes->upper, path),
		   *applied = at_start(unit, 'A', name);

	if (applied)
		base = strcmp(applied, NO_ID) ? applied : NULL;
	if (!theirs)
		theirs = loose && !is_covered(unit, path) ? loose
			 : unit->theirs.text.data         ? id_in(&unit->theirs, name)
							  : at_start(unit, 'P', name);
	if (are_same(theirs, base) || !ref_is_name(name))
		return;

	const char *ours = read_loose(unit, changes->host, path);
	const struct packed_ref *packed = packed_refs_find(&unit->ours, name);

	ours = ours || !packed ? ours : packed->id;
	if (are_same(ours, theirs))
		return;

	struct change *change = add_change(
		unit, path, theirs ? arena_printf(&changes->arena, "%s\n", theirs) : NULL);

	change->conflict = are_same(ours, base) ? NULL
			   : ours               ? "both changed it"
						: "the host has deleted it";
	if (!theirs && packed)
		buffer_push(&unit->unpacked, *packed);
	/* It shows as a deleted file, though it may be only a line in packed-refs. */
	change->is_packed_only = !change->before.st_mode && !theirs;
}

static void add_loose_name(const char *path, UNUSED struct buffer value, void *context)
{
	const struct unit *unit = context;

	json_object_set_new_nocheck(unit->names, path + strlen(unit->path), json_true());
}

static void compare_unit(struct unit *unit)
{
	struct changes *changes = unit->changes;
	const char *file = arena_printf(&changes->arena, "%spacked-refs", unit->path), *name;
	size_t first = changes->count;
	auto_buffer rest = { 0 };
	json_t *value;

	unit->ours = packed_refs_parse(file_load(changes->host, file, MAX_MERGED_BYTES));
	unit->theirs = packed_refs_parse(file_load(changes->upper, file, MAX_MERGED_BYTES));
	refs_walk_loose(changes->upper, arena_printf(&changes->arena, "%srefs", unit->path),
			add_loose_name, unit);
	for_each_item(struct packed_ref, ref, &unit->theirs.refs)
		json_object_set_new_nocheck(unit->names, ref->name, json_true());
	for_each_item(struct packed_ref, ref, &unit->start->refs)
		if ((name = text_after(ref->name + 1, unit->path)) && text_after(name, "refs/"))
			json_object_set_new_nocheck(unit->names, name, json_true());
	json_object_foreach(unit->names, name, value)
		compare_ref(unit, name);
	if (!unit->unpacked.size)
		return;
	packed_refs_without(&unit->ours, &unit->unpacked, &rest);

	struct change *change = add_change(unit, file, changes_keep(changes, rest).data);

	change->part = PART_PACKED_REFS;
	for (const struct change *ref = changes->all + first; ref < change; ref++)
		change->conflict =
			ref->after.st_mode || !ref->conflict ? change->conflict : ref->conflict;
}

/* A ref that names another is never packed, and a new repository's have nothing to differ from. */
static bool holds_value(struct changes *changes, const struct change *change)
{
	if (!change->in_gitdir || change->withheld || change->dropped ||
	    (change->part != PART_REF && change->part != PART_PACKED_REFS))
		return false;

	auto_buffer ours = change->after.st_mode
				   ? (struct buffer){ 0 }
				   : changes_read(changes->host, change->path, PATH_MAX);

	return !(ours.data && text_after(ours.data, "ref: ")) &&
	       faccessat(changes->host,
			 arena_printf(&changes->arena, "%.*sHEAD", (int)change->unit_length,
				      change->path),
			 F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

void refs_compare(struct changes *changes)
{
	auto_packed_refs start =
		packed_refs_parse(file_load(changes->entry.dir, STORE_REFS, MAX_MERGED_BYTES));
	json_auto_t *units = json_object();

	if (!start.text.data)
		return;
	/* The git directories that had refs at the start. */
	for_each_item(struct packed_ref, ref, &start.refs) {
		const char *end = strstr(ref->name, "/refs/");

		if (end && !json_object_getn(units, ref->name + 1, (size_t)(end - ref->name)))
			json_object_setn_new_nocheck(units, ref->name + 1,
						     (size_t)(end - ref->name), json_true());
	}
	for_each_change(change, changes) {
		if (holds_value(changes, change) &&
		    json_object_getn(units, change->path, change->unit_length))
			change->dropped = true;
	}
	const char *path;
	json_t *value;

	json_object_foreach(units, path, value) {
		const char *top = strstr(path, ".git/");
		struct unit unit = { changes, &start,
				     top ? (size_t)(top - path) + strlen(".git/") : 0, path,
				     .names = json_object() };

		/* A git directory that is deleted or replaced goes as a whole, and only if it is
		 * named. */
		if (!is_covered(&unit, arena_printf(&changes->arena, "%sno such file", path)) &&
		    faccessat(changes->upper, path, F_OK, AT_SYMLINK_NOFOLLOW) == 0)
			compare_unit(&unit);
		packed_refs_free(&unit.ours);
		packed_refs_free(&unit.theirs);
		buffer_free(&unit.unpacked);
		json_decref(unit.names);
	}
}

/* A name that starts with "A" has the value that was applied. */
void refs_note_applied(const struct changes *changes)
{
	auto_packed_refs start =
		packed_refs_parse(file_load(changes->entry.dir, STORE_REFS, MAX_MERGED_BYTES));
	auto_buffer older = { 0 }, added = { 0 }, text = { 0 };
	char name[PATH_MAX + 1];

	for_each_change(change, changes) {
		if (!change->is_derived || !change->applied || change->part != PART_REF)
			continue;
		print_into(name, "A%s", change->path);
		if (packed_refs_find(&start, name))
			buffer_push(&older, *packed_refs_find(&start, name));
		buffer_printf(&added, "%.*s %s\n",
			      change->contents.data ? (int)change->contents.size - 1
						    : (int)strlen(NO_ID),
			      change->contents.data ? change->contents.data : NO_ID, name);
	}
	if (!added.size)
		return;
	packed_refs_without(&start, &older, &text);
	buffer_append(&text, added);
	unlinkat(changes->entry.dir, changes->temp, 0);
	if (!text.failed && file_create(changes->entry.dir, changes->temp, text.data, 0600) == 0)
		renameat(changes->entry.dir, changes->temp, changes->entry.dir, STORE_REFS);
}
