/* Writes to the host's directory. Both it and the upper layer may be changing. */
#include "store/changes/steps.h"

#include <sys/xattr.h>
#include <time.h>

#include "base/copy.h"
#include "base/fd.h"
#include "base/path.h"
#include "store/changes/bases.h"
#include "store/changes/conflicts.h"

#define MEANWHILE "the host changed it during the apply"

struct steps {
	struct changes *changes;
	const struct access_helper *access;
	const struct stat *owner;
	json_t *first_names; /* of files that have hard links, by inode */
	const char *last;    /* a path in the directories that are open */
	int host, upper;
	int64_t shift_ns; /* for the times of what the sandbox wrote */
	uid_t uid;        /* of the files that this process makes */
	gid_t gid;
	bool has_ended; /* the sandbox, so nothing writes its upper layer any more */
	bool may_link;  /* from there into the directory that is open */
};

/* Whether a file that is made in it takes on a group or an ACL. */
static bool passes_on_access(int dir)
{
	struct stat status;

	return fstat(dir, &status) < 0 || status.st_mode & S_ISGID ||
	       getxattr(fd_path(dir), DEFAULT_ACL_ATTRIBUTE, NULL, 0) > 0;
}

static int enter_parent(struct steps *steps, const char *path)
{
	size_t length = (size_t)(path_name(path) - path);

	if (steps->last && !strncmp(path, steps->last, length) &&
	    path_name(steps->last) == steps->last + length)
		return 0;

	const char *parent = changes_parent_of(steps->changes, path);

	fd_close(&steps->host);
	fd_close(&steps->upper);
	steps->upper = path_open_direct(steps->changes->upper, parent, O_PATH | O_DIRECTORY);
	steps->host = path_open_direct(steps->changes->host, parent, O_PATH | O_DIRECTORY);
	steps->last = steps->host < 0 ? NULL : path;
	steps->may_link = steps->has_ended && !steps->shift_ns && !passes_on_access(steps->host);
	return MIN(steps->host, 0);
}

static struct timespec shift_time(const struct steps *steps, struct timespec time)
{
	int64_t ns = NANOSECONDS(time) + steps->shift_ns;

	return steps->shift_ns && time.tv_nsec != UTIME_NOW &&
			       bases_is_recent(&steps->changes->entry.record, time)
		       ? (struct timespec){ ns / 1000000000, ns % 1000000000 }
		       : time;
}

static void note_if_later(const struct changes *changes, int dir, const char *name,
			  int64_t *latest_ns)
{
	struct stat status;

	if (fstatat(dir, name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
	    bases_is_recent(&changes->entry.record, status.st_mtim))
		*latest_ns = MAX(*latest_ns, NANOSECONDS(status.st_mtim));
}

/*
 * If the host has built since the sandbox edited a source, make would take that build for the
 * newer. The sandbox's times then all move to the present, in their order. A build shows at the top
 * of the workspace, or in the directory of a changed file.
 */
static int64_t choose_shift(struct changes *changes)
{
	int64_t host_ns = 0, first_ns = INT64_MAX, last_ns = 0;
	auto_dir top = dir_open(changes->host, ".");
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	for_each_entry(entry, top)
		if (strcmp(entry->d_name, ".git") != 0)
			note_if_later(changes, dirfd(top), entry->d_name, &host_ns);
	for_each_change(change, changes) {
		int64_t ns = NANOSECONDS(change->after.st_mtim);

		if (!S_ISREG(change->after.st_mode) || change->in_gitdir || ns > NANOSECONDS(now) ||
		    !bases_is_recent(&changes->entry.record, change->after.st_mtim))
			continue;
		last_ns = MAX(last_ns, ns);
		if (change->chosen && change->before.st_mode) {
			first_ns = MIN(first_ns, ns);
			note_if_later(changes, changes->host,
				      changes_parent_of(changes, change->path), &host_ns);
		}
	}
	for_each_of(change, changes->retouched, changes->retouched_count)
		if (NANOSECONDS(change->after.st_mtim) < NANOSECONDS(now))
			last_ns = MAX(last_ns, NANOSECONDS(change->after.st_mtim));
	return host_ns >= first_ns ? MAX(NANOSECONDS(now) - last_ns, host_ns - first_ns + 1) : 0;
}

static int open_regular(int dir, const char *name)
{
	return openat(dir, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
}

static bool link_to_earlier(struct steps *steps, const struct change *change)
{
	if (!S_ISREG(change->after.st_mode) || change->after.st_nlink < 2 || change->withheld ||
	    change->in_gitdir || change->contents.data)
		return false;

	struct short_text inode = text_of("%ju", (uintmax_t)change->after.st_ino);
	const char *first = json_string_in(steps->first_names, inode.text);
	auto_fd from = first ? path_open_direct(steps->changes->host,
						changes_parent_of(steps->changes, first),
						O_PATH | O_DIRECTORY)
			     : -1;

	return from >= 0 &&
	       linkat(from, path_name(first), steps->host, steps->changes->temp, 0) == 0;
}

/* A new file that a copy would not differ from is linked instead, on the same file system. */
static bool link_new_file(struct steps *steps, const struct change *change)
{
	if (!steps->may_link || change->before.st_mode || !S_ISREG(change->after.st_mode) ||
	    change->after.st_nlink != 1 || change->in_gitdir || change->withheld)
		return false;

	const char *name = path_name(change->path);
	auto_fd theirs = open_regular(steps->upper, name);
	struct stat status;

	if (theirs < 0 || fstat(theirs, &status) < 0 || status.st_mode != change->after.st_mode ||
	    status.st_uid != steps->uid || status.st_gid != steps->gid ||
	    flistxattr(theirs, NULL, 0) != 0)
		return false;
	if (linkat(steps->upper, name, steps->host, name, 0) == 0)
		return true;
	steps->may_link = false;
	return false;
}

static bool has_acl(int file)
{
	return fgetxattr(file, ACL_ATTRIBUTE, NULL, 0) > 0;
}

/* The group and the ACL are the old file's, or for a new one those that it had in the sandbox. */
static int keep_access(struct steps *steps, const struct change *change, int old, int theirs,
		       bool any_attributes)
{
	if (old < 0 && (!any_attributes || !has_acl(theirs)))
		return 0;

	auto_fd made = open_regular(steps->host, steps->changes->temp);
	struct stat status;

	if (made < 0 || fstat(made, &status) < 0)
		return -1;
	if (old >= 0 && status.st_gid == change->before.st_gid && !has_acl(old) && !has_acl(made))
		return 0;
	return fchmod(made, change->after.st_mode & 01777) < 0
		       ? -1
		       : access_copy(steps->access, old < 0 ? theirs : old, made);
}

/* Of two values of one attribute, the later wins. */
static int read_attributes(int file, struct buffer *attributes)
{
	return file < 0 ? 0 : copy_read_attributes(file, attributes);
}

static int write_regular(struct steps *steps, const struct change *change, struct buffer contents)
{
	const char *name = path_name(change->path);
	auto_fd theirs = open_regular(steps->upper, name);
	auto_fd old = S_ISREG(change->before.st_mode) ? open_regular(steps->host, name) : -1;
	auto_fd text = contents.data ? fd_of_memory(contents.data, contents.size) : -1;
	struct copy_item item = { name, change->after, .file = contents.data ? text : theirs };
	auto_buffer attributes = { 0 };

	if ((theirs < 0 && !change->is_derived) || item.file < 0 ||
	    read_attributes(change->host_touched ? theirs : old, &attributes) < 0 ||
	    read_attributes(change->host_touched ? old : theirs, &attributes) < 0)
		return -1;
	item.attributes = attributes;
	item.status.st_mtim = shift_time(steps, item.status.st_mtim);
	/* It differs from what either side has built from. */
	if (change->merged)
		item.status.st_mtim.tv_nsec = UTIME_NOW;
	return copy_make(steps->host, steps->changes->temp, &item, 0) < 0
		       ? -1
		       : keep_access(steps, change, old, theirs, attributes.size);
}

/* What root applies belongs to whoever had that path, or the workspace. */
static int hand_over(const struct steps *steps, const struct change *change, const char *name)
{
	const struct stat *owner = change->before.st_mode ? &change->before : steps->owner;

	if (steps->access->channel >= 0 || (!owner->st_uid && !owner->st_gid) ||
	    fchownat(steps->host, name, owner->st_uid, owner->st_gid, AT_SYMLINK_NOFOLLOW) == 0)
		return 0;
	return errno == EINVAL || errno == EPERM ? 0 : -1;
}

static int write_temp(struct steps *steps, const struct change *change, struct buffer contents)
{
	const char *temp = steps->changes->temp;
	char target[PATH_MAX];
	struct copy_item item = { .status = change->after, .target = target };

	if (link_to_earlier(steps, change))
		return 0;
	if (S_ISLNK(item.status.st_mode) &&
	    !path_read_symlink(steps->upper, path_name(change->path), target))
		return -1;
	return (S_ISREG(item.status.st_mode) ? write_regular(steps, change, contents)
					     : copy_make(steps->host, temp, &item, 0)) < 0
		       ? -1
		       : hand_over(steps, change, temp);
}

/* A rename changes the ctime, and so does a change to another name of the same file. */
static bool is_as_seen(const struct steps *steps, const char *name, const struct stat *seen,
		       bool renamed)
{
	struct stat now;

	return fstatat(steps->host, name, &now, AT_SYMLINK_NOFOLLOW) == 0 &&
	       now.st_ino == seen->st_ino && now.st_size == seen->st_size &&
	       now.st_mode == seen->st_mode &&
	       NANOSECONDS(now.st_mtim) == NANOSECONDS(seen->st_mtim) &&
	       (renamed || seen->st_nlink > 1 ||
		NANOSECONDS(now.st_ctim) == NANOSECONDS(seen->st_ctim));
}

/*
 * The old file is swapped out, and looked at once more: the host may have written it in between.
 * ESTALE if it has. A file system that cannot swap gets only the first look.
 */
static int swap_in(struct steps *steps, const struct change *change)
{
	const char *temp = steps->changes->temp, *name = path_name(change->path);
	bool replaces = change->before.st_mode && !S_ISDIR(change->before.st_mode);
	bool deletes = !change->after.st_mode || S_ISDIR(change->after.st_mode);
	int dir = steps->host;

	if (replaces && !is_as_seen(steps, name, &change->before, false))
		return errno = ESTALE, -1;
	if ((deletes ? renameat(dir, name, dir, temp)
		     : renameat2(dir, temp, dir, name,
				 replaces ? RENAME_EXCHANGE : RENAME_NOREPLACE)) < 0)
		return errno == EINVAL                      ? renameat(dir, temp, dir, name)
		       : errno == EEXIST || errno == ENOENT ? (errno = ESTALE, -1)
							    : -1;
	if (!replaces || is_as_seen(steps, temp, &change->before, true))
		return replaces ? unlinkat(dir, temp, 0) : 0;
	if (renameat2(dir, temp, dir, name, deletes ? RENAME_NOREPLACE : RENAME_EXCHANGE) < 0)
		renameat(dir, temp, dir,
			 text_of("%.200s" KEPT_MARK "%s", name, steps->changes->ref.id.text).text);
	return errno = ESTALE, -1;
}

/* git makes the directories of refs as it needs them. */
static int make_parents(struct steps *steps, const char *path)
{
	for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
		const char *dir = arena_copy(&steps->changes->arena, path, (size_t)(slash - path));
		struct stat above;

		if (enter_parent(steps, dir) < 0 || fstat(steps->host, &above) < 0)
			return -1;
		if (mkdirat(steps->host, path_name(dir), above.st_mode & 0777) == 0)
			hand_over(steps, &(struct change){ 0 }, path_name(dir));
	}
	/* An empty one may be left where a ref is to go. */
	return enter_parent(steps, path) < 0
		       ? -1
		       : (unlinkat(steps->host, path_name(path), AT_REMOVEDIR), 0);
}

static int make_change(struct steps *steps, const struct change *change, struct buffer contents)
{
	const char *name = path_name(change->path);
	mode_t before = change->before.st_mode, after = change->after.st_mode;

	if (change->is_packed_only)
		return 0;
	if ((change->is_derived && make_parents(steps, change->path) < 0) ||
	    enter_parent(steps, change->path) < 0)
		return errno = errno == ENOENT || errno == ENOTDIR || errno == ELOOP ? ESTALE
										     : errno,
		       -1;
	/* The host's git would write its own version over ours. */
	if (change->in_gitdir &&
	    faccessat(steps->host, text_of("%.250s.lock", name).text, F_OK, 0) == 0)
		return errno = ESTALE, -1;
	if (S_ISDIR(before) && !S_ISDIR(after) && unlinkat(steps->host, name, AT_REMOVEDIR) < 0)
		return errno = errno == ENOTEMPTY ? ESTALE : errno, -1;
	if (!contents.data && link_new_file(steps, change))
		return hand_over(steps, change, name);
	if (after && !S_ISDIR(after))
		return write_temp(steps, change, contents) < 0 ? -1 : swap_in(steps, change);
	if (before && !S_ISDIR(before) && swap_in(steps, change) < 0)
		return -1;
	if (!S_ISDIR(after) || S_ISDIR(before))
		return 0;
	return mkdirat(steps->host, name, (after & 0777) | S_IRWXU) == 0
		       ? hand_over(steps, change, name)
	       : errno == EEXIST ? 0
				 : -1;
}

static int take_step(struct steps *steps, struct change *change, struct sbx_error *err)
{
	struct buffer contents = change->chosen ? change->contents : change->harmless;

	if (make_change(steps, change, contents) == 0) {
		change->applied = change->chosen;
		if (S_ISREG(change->after.st_mode) && change->after.st_nlink > 1 &&
		    !contents.data && !change->withheld)
			json_object_set_new(steps->first_names,
					    text_of("%ju", (uintmax_t)change->after.st_ino).text,
					    json_string_nocheck(change->path));
		return 0;
	}
	int error = errno;

	unlinkat(steps->host, steps->changes->temp, 0);
	change->conflict = MEANWHILE;
	errno = error;
	return error == ESTALE
		       ? 0
		       : fail_errno_advise(err, "nothing is lost: mend that, and apply again",
					   "apply %s", change->path);
}

/* Gives a file or a directory that is there the sandbox's times and attributes. */
static int retouch(struct steps *steps, const struct change *change)
{
	const char *name = path_name(change->path);
	auto_fd theirs =
		enter_parent(steps, change->path) < 0 ? -1 : open_regular(steps->upper, name);
	auto_fd ours = theirs < 0 ? -1 : open_regular(steps->host, name);
	struct copy_item item = { name, change->after };
	auto_buffer attributes = { 0 };

	if (ours < 0 || copy_read_attributes(theirs, &attributes) < 0)
		return -1;
	item.attributes = attributes;
	item.status.st_mtim = shift_time(steps, item.status.st_mtim);
	if (has_acl(theirs) && !has_acl(ours) && access_copy(steps->access, theirs, ours) < 0)
		return -1;
	if (S_ISDIR(change->before.st_mode))
		item.status.st_mtim.tv_nsec = UTIME_OMIT;
	return copy_metadata(ours, &item, COPY_KEEP_MODE);
}

enum { STAGES = 5 };

/* Wherever it is cut short, git finds what its refs name, and the branch that HEAD does. */
static int stage_of(const struct change *change)
{
	if (!change->in_gitdir || (!change->is_derived && !S_ISREG(change->after.st_mode)) ||
	    S_ISDIR(change->before.st_mode))
		return 0;
	if (change->part == PART_PACKED_REFS)
		return 1;
	if (change->part == PART_REF)
		return change->after.st_mode ? 3 : 2;
	return change->part == PART_INDEX || !strcmp(change->path + change->unit_length, "HEAD")
		       ? 4
		       : 0;
}

static int take_steps(struct steps *steps, struct sbx_error *err)
{
	struct changes *changes = steps->changes;

	for_each_string(path, &changes->litter) {
		auto_fd dir = path_open_direct(changes->host, path, O_PATH | O_DIRECTORY);

		unlinkat(dir, changes->temp, 0);
	}
	for (int stage = 0; stage < STAGES; stage++)
		for_each_change(change, changes)
			if (stage_of(change) == stage &&
			    (change->chosen || (change->harmless.data && change->beneath_named)) &&
			    take_step(steps, change, err) < 0)
				return -1;
	/* make goes by these times. One with other names would change for those too. */
	for_each_of(change, changes->retouched, changes->retouched_count)
		if (change->chosen && change->before.st_nlink == 1 &&
		    !conflicts_are_possible(changes, change) &&
		    enter_parent(steps, change->path) == 0 &&
		    is_as_seen(steps, path_name(change->path), &change->before, false))
			retouch(steps, change);
	for (const struct change *change = changes->all + changes->count;
	     change-- > changes->all;) {
		if (!change->applied || !S_ISDIR(change->after.st_mode))
			continue;
		retouch(steps, change);

		auto_fd dir = path_open_direct(changes->host, change->path, O_RDONLY | O_DIRECTORY);

		if (dir < 0 || fchmod(dir, change->after.st_mode & 07777) < 0)
			return fail_errno(err, "set the mode of %s", change->path);
	}
	return syncfs(changes->host) < 0 ? fail_errno(err, "write the workspace to the disk") : 0;
}

int steps_take(struct changes *changes, const struct access_helper *access,
	       const struct stat *owner, bool has_ended, struct sbx_error *err)
{
	json_auto_t *first_names = json_object();
	struct steps steps = { changes,
			       access,
			       owner,
			       first_names,
			       .host = -1,
			       .upper = -1,
			       choose_shift(changes),
			       geteuid(),
			       getegid(),
			       has_ended };

	umask(0);

	int status = take_steps(&steps, err);

	fd_close(&steps.host);
	fd_close(&steps.upper);
	return status;
}
