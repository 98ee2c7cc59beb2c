/*
 * Copies trees as cp -r does: into a sandbox, out of one, or between two. On the host no symlink
 * below the destination is followed, since the sandbox may have planted it.
 */
#include <libgen.h>

#include "base/fd.h"
#include "base/tree.h"
#include "libsbx/files.h"
#include "runtime/policy/trust.h"

enum { MAX_DEPTH = 256 };

struct copy {
	struct sbx_sandbox *from; /* NULL for the host */
	struct file_batch *to;    /* likewise */
	const char *path;         /* of the entry in hand, in the sandbox */
	struct sbx_error *err;
	int dir; /* on the host, that it goes into */
	int depth;
};

static char *join(const char *dir, const char *name)
{
	char *path;

	return asprintf(&path, "%s/%s", dir, name) < 0 ? NULL : path;
}

static int copy_entry(const struct copy *copy, const struct sbx_entry *entry, int file);

static int copy_listed(const struct sbx_entry *entry, int file, void *context)
{
	struct copy copy = *(struct copy *)context;
	auto_free char *path = join(copy.path, entry->name);

	copy.path = path;
	copy.depth++;
	return path ? copy_entry(&copy, entry, file) : fail_memory(copy.err);
}

static int list_host_dir(int dir, struct copy *copy)
{
	auto_dir listing = dir_open(dir, ".");
	auto_free char *target = malloc(PATH_MAX);

	for (struct dirent *found; listing && target && (found = dir_next(listing));) {
		auto_fd file =
			path_open_direct(dir, found->d_name, O_RDONLY | O_NOCTTY | O_NONBLOCK);
		const char *link = file < 0 && errno == ELOOP
					   ? path_read_symlink(dir, found->d_name, target)
					   : NULL;
		struct stat status = { 0 };

		if (!link && (file < 0 || fstat(file, &status) < 0))
			return fail_errno(copy->err, "read %s", found->d_name);
		if (copy_listed(&(struct sbx_entry){ found->d_name, link, status.st_mode }, file,
				copy) < 0)
			return -1;
	}
	return errno ? fail_errno(copy->err, "list what goes to %s", copy->path) : 0;
}

static int copy_dir(struct copy copy, const struct sbx_entry *entry, int file)
{
	unsigned mode = (entry->mode & 0777) | S_IRWXU;
	int max_depth = copy.from && copy.to ? TREE_MAX_DEPTH : MAX_DEPTH;
	auto_fd made = -1;

	if (copy.depth >= max_depth)
		return fail(copy.err, ELOOP, "%.200s is more than %d directories deep", copy.path,
			    max_depth);
	if (copy.to &&
	    batch_add(copy.to, (struct file_call){ FILE_MAKE_DIR, copy.path, .mode = mode },
		      copy.err) < 0)
		return -1;
	if (!copy.to) {
		mkdirat(copy.dir, entry->name, mode);
		if ((copy.dir = made = openat(copy.dir, entry->name,
					      O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)) < 0)
			return fail_errno(copy.err, "make the directory %s", entry->name);
	}
	return copy.from ? file_list_opened(copy.from, copy.path, copy_listed, &copy, copy.err)
			 : list_host_dir(file, &copy);
}

/* Uses a temporary name, so that a failure keeps the old file and no symlink is followed. */
static int write_to_host(const struct copy *copy, const struct sbx_entry *entry, int file)
{
	struct short_text temp = text_of(".sbx-cp-%d", gettid());
	auto_fd to = entry->link ? -1 : fd_create(copy->dir, temp.text, entry->mode & 0777);
	int status = entry->link ? symlinkat(entry->link, copy->dir, temp.text)
		     : to < 0    ? -1
				 : fd_copy(file, to, entry->size);

	if (status == 0 && renameat(copy->dir, temp.text, copy->dir, entry->name) == 0)
		return 0;
	error_set_errno(copy->err, "write %s", entry->name);
	unlinkat(copy->dir, temp.text, 0);
	return -1;
}

/* `file` is the entry, opened, if it is a regular file or on the host. */
static int copy_entry(const struct copy *copy, const struct sbx_entry *entry, int file)
{
	if (S_ISDIR(entry->mode))
		return copy_dir(*copy, entry, file);
	if (!S_ISREG(entry->mode) && !entry->link && copy->from && copy->to)
		return 0;
	if (!S_ISREG(entry->mode) && !entry->link)
		return fail(copy->err, EINVAL, "%s is not a regular file, a directory or a symlink",
			    copy->path);
	if (!copy->to)
		return write_to_host(copy, entry, file);
	if (entry->link)
		return batch_add(copy->to,
				 (struct file_call){ FILE_MAKE_SYMLINK, copy->path, entry->link },
				 copy->err);
	return batch_upload(copy->to, copy->path, file, entry->mode & 0777, copy->err);
}

int file_copy_between(struct sbx_sandbox *from, struct sbx_sandbox *to, const char *path,
		      struct sbx_error *err)
{
	struct file_batch batch = { to };
	int status = file_list_opened(from, path, copy_listed,
				      &(struct copy){ from, &batch, path, err }, err);

	return batch_flush(&batch, err) < 0 ? -1 : status;
}

/* Such as /dev/null or /dev/fd/63, which are used as they are. */
static bool is_device(const char *path)
{
	return text_after(path, "/dev/") && !text_after(path, "/dev/shm/");
}

static int resolve(struct sbx_sandbox *sandbox, const char *path, struct resolved *out,
		   struct sbx_error *err)
{
	auto_sbx(policy) policy = sbx_sandbox_policy(sandbox, err);
	return policy ? trust_resolve_own(policy, path, out, err) : -1;
}

/* The name under which a source goes into a directory. For "dir/." that is the directory itself. */
static const char *last_name(const char *path, char copy[PATH_MAX])
{
	snprintf(copy, PATH_MAX, "./%s", path);

	const char *name = basename(copy);

	return strcmp(name, "..") ? name : ".";
}

static bool is_dir(struct sbx_sandbox *sandbox, const char *path)
{
	auto_free char *inside = join(path, ".");

	return inside && sbx_file_stat(sandbox, inside, &(struct sbx_entry){ 0 }, NO_ERROR) == 0;
}

int sbx_file_copy_in(struct sbx_sandbox *sandbox, const char *from, const char *to,
		     struct sbx_error *err)
{
	struct file_batch batch = { sandbox };
	char name[PATH_MAX];
	auto_free char *within = join(to, last_name(from, name));
	auto_resolved place = { 0 };
	struct stat status;

	if (!within)
		return fail_memory(err);
	if (!is_device(from) && resolve(sandbox, from, &place, err) < 0)
		return -1;

	auto_fd file = is_device(from)
			       ? open(from, O_RDONLY | O_NOCTTY | O_CLOEXEC)
			       : path_open_direct(AT_FDCWD, place.path, O_RDONLY | O_NOCTTY);

	if (file < 0 || fstat(file, &status) < 0)
		return fail_errno(err, "read %s", from);

	/* What the caller named may be a pipe, which is copied as a file with the default mode. */
	struct sbx_entry entry = { .mode = S_ISDIR(status.st_mode) || S_ISREG(status.st_mode)
						   ? status.st_mode
						   : S_IFREG };
	bool into = (*to && to[strlen(to) - 1] == '/') || is_dir(sandbox, to);
	int copied =
		copy_entry(&(struct copy){ NULL, &batch, into ? within : to, err }, &entry, file);

	return batch_flush(&batch, err) < 0 ? -1 : copied;
}

int sbx_file_copy_out(struct sbx_sandbox *sandbox, const char *from, const char *to,
		      struct sbx_error *err)
{
	auto_resolved place = { 0 };
	struct sbx_entry entry;
	struct stat status;
	char name[PATH_MAX];

	if (is_device(to)) {
		auto_fd device = open(to, O_WRONLY | O_APPEND | O_NOCTTY | O_CLOEXEC);

		return device < 0 ? fail_errno(err, "open %s", to)
				  : sbx_file_download(sandbox, from, device, err);
	}
	if (sbx_file_stat(sandbox, from, &entry, err) < 0 || resolve(sandbox, to, &place, err) < 0)
		return -1;
	if (S_ISLNK(entry.mode))
		entry.mode = is_dir(sandbox, from) ? S_IFDIR | 0755 : S_IFREG | 0644;
	entry.name = last_name(S_ISDIR(place.status.st_mode) ? from : place.path, name);

	auto_fd file =
		S_ISREG(entry.mode) ? file_open_typed(sandbox, from, S_IFREG, &status, err) : -1;
	auto_fd dir = path_open_direct(
		AT_FDCWD, S_ISDIR(place.status.st_mode) ? place.path : dirname(place.path),
		O_PATH | O_DIRECTORY);

	if (dir < 0 || (S_ISREG(entry.mode) && file < 0))
		return dir < 0 ? fail_errno(err, "write %s", to) : -1;
	entry.size = file < 0 ? 0 : (uint64_t)status.st_size;
	return copy_entry(&(struct copy){ sandbox, NULL, from, err, dir }, &entry, file);
}
