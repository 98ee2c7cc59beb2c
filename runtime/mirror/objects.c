/*
 * Objects are many and never change, so the host's directories of them are mounted in the copy. One
 * that is made during a run has no mount, and each side gets hard links to the other's files.
 *
 * In a mounted one the sandbox writes directly. git follows a symlink when it replaces a file
 * there, and runs itself in each repository that `alternates` names, so both are taken back.
 */
#include "runtime/mirror/objects.h"

#include "base/copy.h"
#include "base/fd.h"
#include "base/path.h"

enum { MAX_DEPTH = 4 };

bool objects_hold(const struct job *job)
{
	return table_is_within(&job->mirror->terms.shared, job->entry->path);
}

static int set_aside(const struct job *job, const char *path)
{
	char whole[2 * PATH_MAX];
	struct short_text aside;

	print_into(whole, "%s%s", job->mirror->path, path);
	if (path_set_aside(whole, &aside) < 0)
		return errno == ENOENT ? 0 : -1;
	job->mirror->tell(job->mirror, MIRROR_SET_ASIDE, path, aside.text);
	return 0;
}

static int set_symlinks_aside(const struct job *job)
{
	auto_fd fd = side_open_dir(job->mirror, REAL, job->entry->path);
	auto_dir dir = fd < 0 ? NULL : dir_open(fd, ".");

	for_each_entry(found, dir)
		if (dir_entry_type(dir, found) == DT_LNK && !gitdir_is_set_aside(found->d_name) &&
		    set_aside(job, arena_printf(&job->sweep->arena, "%s%s", job->entry->path,
						found->d_name)) < 0)
			return -1;
	return 0;
}

int objects_restore_alternates(const struct job *job)
{
	auto_version trusted = { 0 }, now = { 0 };

	if (!job->mirror->active)
		return 1;
	/* The copy has the last one that the host wrote, beneath the mount. */
	if (mirror_read(job->mirror, COPY, job->entry->path, &trusted) < 0 ||
	    mirror_read(job->mirror, REAL, job->entry->path, &now) < 0)
		return -1;
	/* An empty one names nothing, and a nested sandbox makes one to mount on. */
	if (!now.hash || now.hash == trusted.hash ||
	    (S_ISREG(now.status.st_mode) && !now.status.st_size && !trusted.bytes.size))
		return 1;
	job->entry->facts.stamp[REAL] = 0;
	return set_aside(job, job->entry->path) < 0
		       ? -1
		       : side_replace(job->mirror, REAL, job->entry->path, NULL,
				      (struct expectation){ 0 }, &trusted);
}

/* Files that are whole. A table of refs is named by the list that comes with it. */
static bool is_object(const char *name)
{
	return text_has_only(name, HEX_DIGITS) || text_matches("pack-* *.ref tables.list", name);
}

static int pass_file(int from, int to, const char *name)
{
	struct stat ours, theirs;

	if (fstatat(from, name, &ours, AT_SYMLINK_NOFOLLOW) < 0)
		return errno == ENOENT ? 0 : -1;
	if (fstatat(to, name, &theirs, AT_SYMLINK_NOFOLLOW) == 0 &&
	    (strcmp(name, "tables.list") != 0 ||
	     NANOSECONDS(theirs.st_mtim) >= NANOSECONDS(ours.st_mtim)))
		return 0;
	/* One that has other names may be another repository's too. */
	if (ours.st_nlink == 1 && linkat(from, name, to, name, 0) == 0)
		return 0;
	return copy_tree(from, name, to, name, 0, NO_ERROR);
}

static int pass_files(int from, int to, int depth)
{
	auto_dir dir = dir_open(from, ".");

	for_each_entry(found, dir) {
		const char *name = found->d_name;
		int type = dir_entry_type(dir, found);

		if (type == DT_REG && is_object(name) && pass_file(from, to, name) < 0)
			return -1;
		if (type != DT_DIR || depth == MAX_DEPTH ||
		    !(text_has_only(name, HEX_DIGITS) ||
		      text_lists("pack objects info", name, " ")))
			continue;
		if (mkdirat(to, name, 0777) < 0 && errno != EEXIST)
			return -1;

		auto_fd source = path_open_direct(from, name, O_PATH | O_DIRECTORY);
		auto_fd destination = path_open_direct(to, name, O_PATH | O_DIRECTORY);

		if (source >= 0 &&
		    (destination < 0 || pass_files(source, destination, depth + 1) < 0))
			return -1;
	}
	return 0;
}

static int pass_objects(const struct job *job, enum side side)
{
	auto_fd from = side_open_dir(job->mirror, side, job->entry->path);

	if (from < 0)
		return 0;
	if (side_make_dir(job->mirror, other_side(side), job->entry->path) < 0)
		return -1;

	auto_fd to = side_open_dir(job->mirror, other_side(side), job->entry->path);
	as_side_user(job->mirror, other_side(side));

	return to < 0 ? -1 : pass_files(from, to, 0);
}

int objects_reconcile(const struct job *job)
{
	struct mirrored *entry = job->entry;
	const char *rest = entry->path + strlen(job->unit->path);

	if (objects_hold(job))
		return job->mirror->active ? set_symlinks_aside(job) : 0;
	if (strchr(rest, '/')[1])
		return 0;
	/* It stays due, since a new object does not show in the times of this directory. */
	entry->waiting = entry->facts.stamp[REAL] != STAMP_ABSENT ||
			 entry->facts.stamp[COPY] != STAMP_ABSENT;
	entry->dropped = !entry->waiting;
	return (job->crosses && pass_objects(job, COPY) < 0) || pass_objects(job, REAL) < 0 ? -1
											    : 0;
}

/* The list is borrowed, so it keeps its size: no path in it starts with a slash. */
void mirror_unshare(struct mirror *mirror, const char *dir)
{
	for_each_string(shared, &mirror->terms.shared)
		if (!strcmp(shared, dir))
			*(char *)shared = '/';
}
