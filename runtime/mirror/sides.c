/* The system calls of a mirror. A file is written beside the copy, and then renamed into place. */
#include "runtime/mirror/sides.h"

#include <sys/fsuid.h>

#include "base/fd.h"
#include "base/hash.h"
#include "base/path.h"
#include "rootfs/rootfs.h"

#define DRAFT "draft"

enum { LOCK_MODE = 0400 };

struct location side_locate(const struct mirror *mirror, enum side side, const char *path)
{
	const char *root = mirror->sides[side].root;
	const char *suffix = side == COPY && !*path ? ROOTFS_FILE_SUFFIX : "";
	struct location location;

	/* An initializer would clear all of it, for each of a sweep's many paths. */
	*location.path = '\0';
	if (strlen(root) + strlen(path) + strlen(suffix) < PATH_MAX)
		*(stpcpy(stpcpy(stpcpy(location.path, root), path), suffix) - names_dir(path)) =
			'\0';
	return location;
}

static bool is_absence(int error)
{
	return error == ENOENT || error == ENOTDIR || error == ELOOP;
}

/* A file and a directory of one name are two paths, of which one is absent. */
uint64_t side_stamp(const struct mirror *mirror, enum side side, const char *path)
{
	struct stat status;

	if (fstatat(mirror->sides[side].dir, side_locate(mirror, side, path).path, &status,
		    AT_SYMLINK_NOFOLLOW) < 0)
		return is_absence(errno) ? STAMP_ABSENT : 0;
	return S_ISDIR(status.st_mode) == names_dir(path) ? hash_status(&status) : STAMP_ABSENT;
}

int side_open(const struct mirror *mirror, enum side side, const char *path, int flags)
{
	return path_open_direct(mirror->sides[side].dir, side_locate(mirror, side, path).path,
				flags);
}

uint64_t version_hash(mode_t mode, struct buffer bytes)
{
	return hash_bytes(bytes.data, bytes.size, mode & (S_IFMT | S_IXUSR));
}

int mirror_read(const struct mirror *mirror, enum side side, const char *path,
		struct version *version)
{
	auto_fd place = side_open(mirror, side, path, O_PATH | O_NOFOLLOW);
	struct stat *status = &version->status;
	char target[PATH_MAX];

	*version = (struct version){ 0 };
	if (place < 0 || fstat(place, status) < 0)
		return is_absence(errno) ? 0 : -1;
	if (S_ISDIR(status->st_mode) != names_dir(path) ||
	    !(S_ISDIR(status->st_mode) || S_ISREG(status->st_mode) || S_ISLNK(status->st_mode))) {
		*status = (struct stat){ 0 };
		return 0;
	}
	if (S_ISDIR(status->st_mode)) {
		version->hash = HASH_DIR;
		return 0;
	}
	if (status->st_size > GITINDEX_MAX_BYTES)
		return errno = EFBIG, -1;
	if (S_ISLNK(status->st_mode) && path_read_symlink(place, "", target)) {
		buffer_add(&version->bytes, target, strlen(target));
	} else {
		auto_fd file = open(fd_path(place), O_RDONLY | O_CLOEXEC);

		if (file < 0 || fd_read_into(file, (size_t)status->st_size, &version->bytes) < 0)
			return -1;
	}
	version->hash = version_hash(status->st_mode, version->bytes);
	return version->bytes.failed ? -1 : 0;
}

struct side_user side_become(const struct mirror *mirror, enum side side)
{
	const struct mirror_side *place = &mirror->sides[side];

	if ((!place->uid && !place->gid) || geteuid() != 0 || setfsuid((uid_t)-1) != 0)
		return (struct side_user){ false };
	setfsgid(place->gid);
	setfsuid(place->uid);
	return (struct side_user){ true };
}

void side_unbecome(struct side_user *user)
{
	if (user->changed) {
		setfsuid(0);
		setfsgid(getegid());
	}
}

/* Makes what is missing. A new directory is shared with whoever shares its parent. */
static int open_or_make_dir(int top, char *path)
{
	int dir = path_open_direct(top, path, O_PATH | O_DIRECTORY);
	char *slash = strrchr(path, '/');
	struct stat above;

	if (dir >= 0 || errno != ENOENT)
		return dir;
	if (slash)
		*slash = '\0';

	auto_fd parent = slash ? open_or_make_dir(top, path) : fd_dup(top);
	const char *name = slash ? slash + 1 : path;

	if (slash)
		*slash = '/';
	if (parent < 0 || fstat(parent, &above) < 0)
		return -1;

	mode_t mask = umask(0);
	int made = mkdirat(parent, name, (above.st_mode & 0777) | S_IRWXU);

	umask(mask);
	return made < 0 && errno != EEXIST ? -1
					   : path_open_direct(parent, name, O_PATH | O_DIRECTORY);
}

int side_make_dir(const struct mirror *mirror, enum side side, const char *path)
{
	as_side_user(mirror, side);
	auto_fd dir =
		open_or_make_dir(mirror->sides[side].dir, side_locate(mirror, side, path).path);

	return MIN(dir, 0);
}

static int open_parent(const struct mirror *mirror, enum side side, struct location *location,
		       bool making, const char **name)
{
	int top = mirror->sides[side].dir;
	char *slash = strrchr(location->path, '/');

	*name = path_name(location->path);
	if (!slash)
		return fd_dup(top);
	*slash = '\0';
	return making ? open_or_make_dir(top, location->path)
		      : path_open_direct(top, location->path, O_PATH | O_DIRECTORY);
}

int side_lock(const struct mirror *mirror, enum side side, const char *path, struct side_lock *lock)
{
	/* Nothing else is at work in the copy, and most files are written as it is made. */
	if (side == COPY && !mirror->active)
		return 0;

	as_side_user(mirror, side);
	struct location location = side_locate(mirror, side, path);
	const char *name;
	auto_fd dir = open_parent(mirror, side, &location, true, &name);

	print_into(lock->name, "%s.lock", name);

	auto_fd file = dir < 0 ? -1 : fd_create(dir, lock->name, LOCK_MODE);

	/* git removes a directory of refs as soon as it is empty. */
	if (file < 0)
		return errno = errno == EEXIST || errno == ENOENT ? EAGAIN : errno, -1;
	lock->dir = fd_take(&dir);
	return 0;
}

void side_unlock(struct side_lock *lock)
{
	int error = errno;

	if (lock->dir >= 0)
		unlinkat(lock->dir, lock->name, 0);
	fd_close(&lock->dir);
	errno = error;
}

/* A supervisor that lives holds one for a moment only. */
void side_break_lock(int dir, const char *name)
{
	struct stat first, again;

	if (fstatat(dir, name, &first, AT_SYMLINK_NOFOLLOW) < 0 ||
	    first.st_mode != (S_IFREG | LOCK_MODE) || first.st_size)
		return;
	usleep(100000);
	if (fstatat(dir, name, &again, AT_SYMLINK_NOFOLLOW) == 0 &&
	    hash_status(&again) == hash_status(&first))
		unlinkat(dir, name, 0);
}

static int draft_dir(const struct mirror *mirror)
{
	return mirror->is_git ? mirror->slot : mirror->sides[COPY].dir;
}

/* git trusts an index's entries by the index's own mtime, so that is kept. */
static int fill(int file, const struct version *version)
{
	const struct stat *status = &version->status;
	struct timespec now = { .tv_nsec = UTIME_NOW };

	if (file < 0 || fd_write_all(file, version->bytes.data, version->bytes.size) < 0 ||
	    fchmod(file, status->st_mode & 0777) < 0)
		return -1;
	return futimens(file, (struct timespec[]){ now, status->st_mtime ? status->st_mtim : now });
}

int side_draft(const struct mirror *mirror, enum side side, const struct version *version)
{
	if (!version->status.st_mode)
		return 0;

	as_side_user(mirror, side);

	unlinkat(draft_dir(mirror), DRAFT, 0);
	if (S_ISLNK(version->status.st_mode))
		return symlinkat(version->bytes.data, draft_dir(mirror), DRAFT);

	auto_fd file = fd_create(draft_dir(mirror), DRAFT, 0600);

	return fill(file, version);
}

static uint64_t hash_write(const char *path, uint64_t contents)
{
	return hash_bytes(path, strlen(path), contents);
}

/* The state is saved only after a sweep. Until then, this tells our writes from the host's. */
static int note_write(const struct mirror *mirror, const char *path, const struct version *version)
{
	auto_fd log = openat(mirror->slot, WRITES,
			     O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | O_CLOEXEC, 0600);
	uint64_t hash =
		hash_write(path, version->status.st_mode
					 ? version_hash(version->status.st_mode, version->bytes)
					 : 0);

	return log < 0 ? -1 : fd_write_all(log, &hash, sizeof(hash));
}

void side_recall_write(const struct mirror *mirror, struct mirrored *entry)
{
	struct mirrored_facts *facts = &entry->facts;

	for_each_item(uint64_t, written, &mirror->writes)
		if (facts->seen[REAL] != facts->base[REAL] &&
		    *written == hash_write(entry->path, facts->seen[REAL])) {
			facts->base[REAL] = facts->seen[REAL];
			facts->base[COPY] = ~facts->seen[COPY];
			facts->digest = 0;
		}
}

int side_commit(const struct mirror *mirror, enum side side, const char *path,
		const struct version *version)
{
	as_side_user(mirror, side);
	struct location location = side_locate(mirror, side, path);
	bool exists = version->status.st_mode;
	const char *name;
	auto_fd dir = open_parent(mirror, side, &location, exists, &name);

	if (dir < 0)
		return exists || !is_absence(errno) ? -1 : 0;
	if (side == REAL && mirror->is_git && note_write(mirror, path, version) < 0)
		return -1;
	/* A reviewed file is itself mounted, so it must stay the same file. */
	if (!*path) {
		auto_fd file = openat(
			dir, name,
			O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);

		return exists ? fill(file, version) : MIN(file, 0);
	}
	if (!exists)
		return unlinkat(dir, name, names_dir(path) ? AT_REMOVEDIR : 0) < 0 &&
				       errno != ENOENT && errno != EISDIR
			       ? -1
			       : 0;
	if (renameat(draft_dir(mirror), DRAFT, dir, name) == 0)
		return 0;
	/* An empty directory may be left where a ref is to go. */
	return errno != EISDIR || unlinkat(dir, name, AT_REMOVEDIR) < 0
		       ? -1
		       : renameat(draft_dir(mirror), DRAFT, dir, name);
}

int side_replace(const struct mirror *mirror, enum side side, const char *path, const char *locked,
		 struct expectation expected, const struct version *version)
{
	auto_side_lock(lock);
	auto_version found = { .hash = expected.hash };
	uint64_t stamp = side_stamp(mirror, side, path);
	bool is_known = *path && stamp && stamp != STAMP_ABSENT && stamp == expected.stamp;

	/* The lock is held briefly, lest it fail somebody's git: what takes time is done first. */
	if (side_draft(mirror, side, version) < 0 ||
	    (!is_known && mirror_read(mirror, side, path, &found) < 0) ||
	    (locked && side_lock(mirror, side, locked, &lock) < 0))
		return -1;
	if (!stamp || stamp != side_stamp(mirror, side, path)) {
		version_free(&found);
		if (mirror_read(mirror, side, path, &found) < 0)
			return -1;
	}
	/* A reviewed file is a mount, and so is an empty file where there should be none. */
	return found.hash == expected.hash || (!*path && !expected.hash && !found.bytes.size)
		       ? side_commit(mirror, side, path, version)
		       : (errno = EAGAIN, -1);
}
