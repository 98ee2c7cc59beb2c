/*
 * Finds a cow workspace's changes, by walking the overlay's upper layer beside the host's
 * directory. The host's side is read only where the upper layer has something, so the cost follows
 * the changes. The upper layer is hostile, and may still be changing: no symlink in either is
 * followed.
 */
#include "store/changes/changes.h"

#include <libgen.h>
#include <sys/xattr.h>

#include "base/fd.h"
#include "base/path.h"
#include "base/tree.h"
#include "git/layout.h"
#include "store/changes/history.h"

enum { BLOCK_BYTES = 64 << 10 };

struct place {
	int upper, host; /* directories; -1 where there is none */
	const char *path;
	bool replaced;
	int depth;
	bool in_gitdir;
	size_t gitdir_length;
};

int changes_open(struct changes *changes, const char *wanted, struct sbx_error *err)
{
	const char *id = changes->ref.id.text;

	*changes = (struct changes){ .entry = { .dir = -1, .rundir = -1, .lock = -1 },
				     .upper = -1,
				     .host = -1,
				     .bases = -1 };
	if (registry_find(wanted, true, &changes->ref, err) < 0 ||
	    registry_open(&changes->entry, &changes->ref, err) < 0)
		return -1;
	if (!changes->entry.record.cow)
		return fail(
			err, SBX_ERROR_UNKNOWN,
			"the sandbox %s has no changes; only --workspace-mode cow and reviewed paths keep them, until apply or discard",
			id);
	changes->workspace = arena_strdup(&changes->arena, changes->entry.record.workspace);
	print_into(changes->temp, ".sbx-apply-%s", id);
	return 0;
}

const char *changes_parent_of(struct changes *changes, const char *path)
{
	return dirname(arena_strdup(&changes->arena, path));
}

void changes_close(struct changes *changes)
{
	history_close(changes);
	registry_close(&changes->entry);
	fd_close(&changes->upper);
	fd_close(&changes->host);
	fd_close(&changes->bases);
	buffer_free(&changes->withheld);
	buffer_free(&changes->litter);
	arena_free(&changes->arena);
}

size_t changes_withhold(const struct changes *changes, const char *path, mode_t mode)
{
	size_t length = 0;

	/* A directory above it can change its mode, but not become a symlink. */
	for_each_string(withheld, &changes->withheld)
		if (path_below(path, withheld))
			length = MAX(length, strlen(withheld));
		else if (path_below(withheld, path) && !S_ISDIR(mode))
			length = strlen(path);
	return length;
}

struct buffer changes_keep(struct changes *changes, struct buffer bytes)
{
	return buffer_of(arena_copy(&changes->arena, bytes.data ? bytes.data : "", bytes.size),
			 bytes.size);
}

static int open_entry(int dir, const char *name, mode_t mode)
{
	return openat(dir, name,
		      O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC |
			      (S_ISDIR(mode) ? O_DIRECTORY : 0));
}

static bool have_same_contents(const struct place *place, const char *name,
			       const struct change *change)
{
	static char ours[BLOCK_BYTES], theirs[BLOCK_BYTES];
	ssize_t size;

	if (change->before.st_size != change->after.st_size)
		return false;
	if (S_ISLNK(change->after.st_mode))
		return (size = readlinkat(place->upper, name, ours, BLOCK_BYTES)) >= 0 &&
		       readlinkat(place->host, name, theirs, BLOCK_BYTES) == size &&
		       !memcmp(ours, theirs, (size_t)size);

	auto_fd upper = open_entry(place->upper, name, 0);
	auto_fd host = open_entry(place->host, name, 0);

	for (off_t left = change->after.st_size; left > 0; left -= size)
		if ((size = read(upper, ours, BLOCK_BYTES)) <= 0 ||
		    read(host, theirs, (size_t)size) != size ||
		    memcmp(ours, theirs, (size_t)size) != 0)
			return false;
	return true;
}

/* As it would be applied: a file is never set-id, and whiteouts and sockets are nothing. */
static void drop_unsafe_modes(struct stat *status)
{
	mode_t mode = status->st_mode;

	if (S_ISREG(mode))
		status->st_mode &= ~(mode_t)(S_ISUID | S_ISGID);
	else if (!S_ISDIR(mode) && !S_ISLNK(mode) && !S_ISFIFO(mode))
		*status = (struct stat){ 0 };
}

static int look(int dir, const char *name, struct stat *status)
{
	*status = (struct stat){ 0 };
	return dir < 0 || fstatat(dir, name, status, AT_SYMLINK_NOFOLLOW) == 0 || errno == ENOENT
		       ? 0
		       : -1;
}

static int compare_dirs(struct changes *changes, const struct place *place, struct sbx_error *err);

static int descend(struct changes *changes, const struct place *place, const char *name,
		   const struct change *change, struct sbx_error *err)
{
	bool in_upper = S_ISDIR(change->after.st_mode), in_host = S_ISDIR(change->before.st_mode);
	auto_fd upper = in_upper ? open_entry(place->upper, name, S_IFDIR) : -1;
	auto_fd host = in_host ? open_entry(place->host, name, S_IFDIR) : -1;
	struct statx facts;
	char opaque = 0;

	if (place->depth == TREE_MAX_DEPTH || strlen(change->path) >= PATH_MAX - NAME_MAX)
		return fail(err, ELOOP,
			    "%.200s… is more than %d directories deep, or too long a path",
			    change->path, TREE_MAX_DEPTH);
	if ((in_upper && upper < 0) || (in_host && host < 0))
		return fail_errno(err, "open %s", change->path);
	/* The sandbox never saw what is mounted there, so it cannot have meant to change it. */
	if (in_host && (statx(host, "", AT_EMPTY_PATH, 0, &facts) < 0 ||
			facts.stx_attributes & STATX_ATTR_MOUNT_ROOT))
		return fail(err, EXDEV, "something is mounted on %s; unmount it first",
			    change->path);
	if (in_upper && fgetxattr(upper, "user.overlay.opaque", &opaque, 1) < 0 && errno != ENODATA)
		return fail_errno(err, "read the marks of %s", change->path);

	bool is_gitdir = !place->in_gitdir &&
			 (!strcasecmp(name, ".git") || (in_host && gitdir_is_one(host, ".")));
	/* To delete a repository is to lose its history, which no patch shows. */
	bool is_doomed = is_gitdir && in_host && (place->replaced || !in_upper || opaque == 'y');

	if (is_doomed)
		strings_add(&changes->withheld, change->path);
	is_gitdir &= in_upper;

	return compare_dirs(
		changes,
		&(struct place){ upper, host, change->path,
				 place->replaced || !in_upper || opaque == 'y', place->depth + 1,
				 place->in_gitdir || is_gitdir,
				 is_gitdir ? strlen(change->path) + 1 : place->gitdir_length },
		err);
}

/* A directory's removed entries are listed before it, and its new entries after it. */
static int compare_entries(struct changes *changes, const struct place *place, const char *name,
			   struct sbx_error *err)
{
	struct change change = { arena_printf(&changes->arena, "%s%s%s", place->path,
					      *place->path ? "/" : "", name),
				 .gitdir_length = place->gitdir_length,
				 .in_gitdir = place->in_gitdir, .in_replaced = place->replaced };

	if (look(place->upper, name, &change.after) < 0 ||
	    look(place->host, name, &change.before) < 0)
		return fail_errno(err, "look at %s", change.path);
	drop_unsafe_modes(&change.after);

	mode_t before = change.before.st_mode, after = change.after.st_mode;
	bool differs =
		(S_ISREG(before) ? before & ~(mode_t)(S_ISUID | S_ISGID) : before) != after ||
		((S_ISREG(after) || S_ISLNK(after)) && !have_same_contents(place, name, &change));

	if (S_ISDIR(before) && !S_ISDIR(after) && descend(changes, place, name, &change, err) < 0)
		return -1;
	if (differs)
		*arena_push(&changes->arena, changes->all, changes->count) = change;
	else if (S_ISREG(after) && !place->in_gitdir)
		*arena_push(&changes->arena, changes->retouched, changes->retouched_count) = change;
	return S_ISDIR(after) ? descend(changes, place, name, &change, err) : 0;
}

static int compare_names(const void *left, const void *right)
{
	return strcmp(*(const char *const *)left, *(const char *const *)right);
}

static int list_names(int dir, struct buffer *names)
{
	auto_dir listing = dir_open(dir, ".");

	for_each_entry(entry, listing)
		strings_add(names, entry->d_name);
	return !listing || errno || names->failed ? -1 : 0;
}

static int compare_dirs(struct changes *changes, const struct place *place, struct sbx_error *err)
{
	auto_buffer names = { 0 };

	if ((place->upper >= 0 && list_names(place->upper, &names) < 0) ||
	    (place->replaced && place->host >= 0 && list_names(place->host, &names) < 0))
		return fail_errno(err, "list %s/", place->path);

	if (place->host >= 0 &&
	    faccessat(place->host, changes->temp, F_OK, AT_SYMLINK_NOFOLLOW) == 0)
		strings_add(&changes->litter, *place->path ? place->path : ".");

	auto_free const char **sorted = strings_vector(&names);

	if (!sorted)
		return fail_memory(err);
	qsort(sorted, strings_count(&names), sizeof(*sorted), compare_names);
	for (const char **name = sorted; *name; name++)
		if ((name == sorted || strcmp(*name, name[-1]) != 0) &&
		    strcmp(*name, changes->temp) != 0 &&
		    compare_entries(changes, place, *name, err) < 0)
			return -1;
	return 0;
}

int changes_walk(struct changes *changes, struct sbx_error *err)
{
	changes->upper = open_entry(changes->entry.dir, STORE_CHANGES, S_IFDIR);
	if (changes->upper < 0 && errno != ENOENT)
		return fail_errno(err, "open the changes of %s", changes->ref.id.text);
	changes->host = path_open_direct(AT_FDCWD, changes->workspace, O_RDONLY | O_DIRECTORY);
	if (changes->host < 0)
		return fail_errno(err, "open the workspace %s", changes->workspace);
	changes->bases = open_entry(changes->entry.dir, STORE_BASES, S_IFDIR);
	for_each_json(entry, changes->entry.record.withheld) {
		auto_free char *path = store_decode(entry);

		if (!path)
			return fail(err, EBADMSG, "the record of %s is damaged",
				    changes->ref.id.text);
		strings_add(&changes->withheld, path);
	}
	if (changes->withheld.failed)
		return fail_memory(err);
	return compare_dirs(changes,
			    &(struct place){ changes->upper, changes->host, "",
					     .in_gitdir = gitdir_is_one(changes->host, ".") },
			    err);
}

const char *change_kind(const struct change *change)
{
	mode_t before = change->before.st_mode, after = change->after.st_mode;

	return change->is_packed_only      ? "deleted"
	       : !before                   ? "added"
	       : !after                    ? "deleted"
	       : (before ^ after) & S_IFMT ? "replaced"
					   : "modified";
}

static json_t *describe_side(const struct stat *status)
{
	mode_t mode = status->st_mode;

	return !mode ? json_null()
		     : json_pack("{ss ss sI}", "type",
				 S_ISDIR(mode)   ? "folder"
				 : S_ISLNK(mode) ? "link"
				 : S_ISREG(mode) ? "file"
						 : "special",
				 "mode", text_of("%04o", mode & 07777).text, "size",
				 (json_int_t)(S_ISDIR(mode) ? 0 : status->st_size));
}

json_t *change_describe(const struct change *change)
{
	return json_pack("{so ss so so sb ss?}", "path", json_of_text(change->path), "change",
			 change_kind(change), "before", describe_side(&change->before), "after",
			 describe_side(&change->after), "protected", change->withheld != 0,
			 "conflict", change->conflict);
}

struct buffer changes_read(int top, const char *path, size_t max)
{
	struct buffer bytes = file_load(top, path, max);
	auto_fd link = !bytes.data && errno == ELOOP
			       ? path_open_direct(top, path, O_PATH | O_NOFOLLOW)
			       : -1;
	char target[PATH_MAX];

	if (link >= 0 && path_read_symlink(link, "", target))
		buffer_printf(&bytes, "%s", target);
	return bytes;
}
