/*
 * `cp`, as cp -r does it: links are copied as links. On the host nothing below the destination is
 * followed, since the names come from the sandbox and the directory may be its workspace.
 */
#include <libgen.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/text.h"
#include "runtime/plan/plan.h"
#include "tools/common/verbs.h"

enum {
	MAX_DEPTH = 256
};

struct copy {
	struct sbx_sandbox *sandbox;
	struct sbx_error *err;
	int dir;          /* on the host */
	const char *path; /* in the sandbox */
	int depth;
	struct file_batch *batch; /* on the way in */
};

static char *join(const char *dir, const char *name)
{
	struct buffer path = { 0 };

	buffer_printf(&path, "%s/%s", dir, name);
	if (path.failed)
		abort();
	return path.data;
}

/* Such as /dev/null or /dev/fd/63, which are used as they are. */
static bool is_device(const char *path)
{
	return text_after(path, "/dev/") && !text_after(path, "/dev/shm/");
}

static int resolve(struct call *call, const char *path, struct resolved *out)
{
	struct sbx_policy *policy = sbx_sandbox_policy(call->sandbox, &call->err);
	int status = policy ? plan_resolve_own(&policy->policy, path, out, &call->err) : -1;

	sbx_policy_free(policy);
	return status;
}

static int refuse_odd(const struct copy *copy, const char *path)
{
	if (copy->depth >= MAX_DEPTH)
		return fail(copy->err, ELOOP, "%s is more than %d directories deep", path,
			    MAX_DEPTH);
	return fail(copy->err, EINVAL, "%s is not a regular file, a directory or a link", path);
}

static int send_entry(const struct copy *copy, const char *name, bool top);

static int send_dir(const struct copy *copy, int *fd, mode_t mode)
{
	auto_dir dir = fdopendir(*fd);

	if (!dir)
		return fail_memory(copy->err);
	fd_take(fd);
	if (batch_make_dir(copy->batch, copy->path, mode | S_IRWXU, copy->err) < 0)
		return -1;
	for (struct dirent *entry; (entry = dir_next(dir));) {
		auto_free char *path = join(copy->path, entry->d_name);

		if (send_entry(&(struct copy){ copy->sandbox, copy->err, dirfd(dir), path,
					       copy->depth + 1, copy->batch },
			       entry->d_name, false) < 0)
			return -1;
	}
	return errno ? fail_errno(copy->err, "list what goes to %s", copy->path) : 0;
}

/* What the user named has been resolved already, and may be a pipe. */
static int send_entry(const struct copy *copy, const char *name, bool top)
{
	auto_fd fd = is_device(name)
			     ? open(name, O_RDONLY | O_NOCTTY | O_CLOEXEC)
			     : path_open_direct(copy->dir, name,
						O_RDONLY | O_NOCTTY | (top ? 0 : O_NONBLOCK));
	char link[PATH_MAX] = "";
	struct stat status;

	if (fd < 0 && errno == ELOOP && !top &&
	    readlinkat(copy->dir, name, link, sizeof(link) - 1) > 0)
		return batch_make_symlink(copy->batch, copy->path, link, copy->err);
	if (fd < 0 || fstat(fd, &status) < 0)
		return fail_errno(copy->err, "read %s", name);
	if (S_ISDIR(status.st_mode) && copy->depth < MAX_DEPTH)
		return send_dir(copy, &fd, status.st_mode & 0777);
	if (!S_ISREG(status.st_mode) && !top)
		return refuse_odd(copy, name);
	return batch_upload(copy->batch, copy->path, fd,
			    S_ISREG(status.st_mode) ? status.st_mode & 0777 : 0, copy->err);
}

static int fetch_contents(const struct copy *copy, const struct sbx_entry *entry, int file, int to)
{
	if (file < 0)
		return sbx_file_download(copy->sandbox, copy->path, to, copy->err);
	return fd_copy(file, to, entry->size) < 0 ? fail_errno(copy->err, "copy %s", copy->path)
						  : 0;
}

/* Beside its place first, so that a failure leaves the old file, and no link there is followed. */
static int fetch_file(const struct copy *copy, const struct sbx_entry *entry, int file,
		      const char *name)
{
	char temp[32];
	int status;

	snprintf(temp, sizeof(temp), ".sbx-cp-%d", getpid());
	if (entry->link) {
		status = symlinkat(entry->link, copy->dir, temp) < 0
				 ? fail_errno(copy->err, "write %s", name)
				 : 0;
	} else {
		auto_fd fd = openat(copy->dir, temp, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
				    entry->mode & 0777);

		status = fd < 0 ? fail_errno(copy->err, "write %s", name)
				: fetch_contents(copy, entry, file, fd);
	}
	if (status == 0 && renameat(copy->dir, temp, copy->dir, name) < 0)
		status = fail_errno(copy->err, "write %s", name);
	if (status < 0)
		unlinkat(copy->dir, temp, 0);
	return status;
}

static file_visitor fetch_listed;

/* `file` is the entry if that is open already, or -1. */
static int fetch_entry(const struct copy *copy, const struct sbx_entry *entry, int file,
		       const char *name)
{
	if (S_ISREG(entry->mode) || entry->link)
		return fetch_file(copy, entry, file, name);
	if (!S_ISDIR(entry->mode) || copy->depth >= MAX_DEPTH)
		return refuse_odd(copy, copy->path);
	mkdirat(copy->dir, name, (entry->mode & 0777) | S_IRWXU);

	auto_fd dir = openat(copy->dir, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

	if (dir < 0)
		return fail_errno(copy->err, "make the directory %s", name);
	return file_list_opened(
		copy->sandbox, copy->path, fetch_listed,
		&(struct copy){ copy->sandbox, copy->err, dir, copy->path, copy->depth + 1 },
		copy->err);
}

static int fetch_listed(const struct sbx_entry *entry, int file, void *context)
{
	struct copy copy = *(struct copy *)context;
	auto_free char *path = join(copy.path, entry->name);

	copy.path = path;
	return fetch_entry(&copy, entry, file, entry->name);
}

/* The name under which a source goes into a directory. For "directory/." that is the directory
 * itself. */
static const char *last_name(char *path)
{
	const char *name = basename(path);

	return strcmp(name, "..") != 0 && strcmp(name, "/") != 0 ? name : ".";
}

static bool is_dir(struct sbx_sandbox *sandbox, const char *path)
{
	auto_free char *inside = join(path, ".");

	return sbx_file_stat(sandbox, inside, &(struct sbx_entry){ 0 }, &(struct sbx_error){ 0 }) ==
	       0;
}

int copy_in(struct call *call, const char *source, const char *destination)
{
	struct file_batch batch = { call->sandbox };
	struct copy copy = { call->sandbox, &call->err, AT_FDCWD, destination, .batch = &batch };
	auto_free char *scratch = join(".", source);
	auto_free char *within = join(destination, last_name(scratch));

	auto_resolved place = { 0 };

	if (!strcmp(source, "-"))
		return sbx_file_upload(call->sandbox, destination, STDIN_FILENO, 0, &call->err);
	if (destination[strlen(destination) - 1] == '/' || is_dir(call->sandbox, destination))
		copy.path = within;
	if (!is_device(source) && resolve(call, source, &place) < 0)
		return -1;

	int status = send_entry(&copy, is_device(source) ? source : place.path, true);

	return batch_flush(&batch, &call->err) < 0 ? -1 : status;
}

int copy_out(struct call *call, const char *source, const char *destination)
{
	auto_free char *scratch = join(".", source);
	const char *name = last_name(scratch);
	auto_resolved place = { 0 };
	struct sbx_entry entry;

	if (!strcmp(destination, "-"))
		return sbx_file_download(call->sandbox, source, STDOUT_FILENO, &call->err);
	if (is_device(destination)) {
		auto_fd device = open(destination, O_WRONLY | O_APPEND | O_NOCTTY | O_CLOEXEC);

		return device < 0 ? fail_errno(&call->err, "open %s", destination)
				  : sbx_file_download(call->sandbox, source, device, &call->err);
	}
	if (sbx_file_stat(call->sandbox, source, &entry, &call->err) < 0 ||
	    resolve(call, destination, &place) < 0)
		return -1;
	if (S_ISLNK(entry.mode))
		entry.mode = is_dir(call->sandbox, source) ? S_IFDIR | 0755 : S_IFREG | 0644;

	auto_free char *whole = join(place.path, "");

	if (!S_ISDIR(place.status.st_mode))
		name = strrchr(place.path, '/') + 1;

	auto_fd dir =
		path_open_direct(AT_FDCWD, S_ISDIR(place.status.st_mode) ? whole : dirname(whole),
				 O_PATH | O_DIRECTORY);

	if (dir < 0)
		return fail_errno(&call->err, "write %s", destination);
	return fetch_entry(&(struct copy){ call->sandbox, &call->err, dir, source }, &entry, -1,
			   name);
}

char *copy_split(char *operand)
{
	char *colon = operand + strcspn(operand, ":/");

	if (*colon != ':' || colon == operand)
		return NULL;
	*colon = '\0';
	return colon[1] ? colon + 1 : ".";
}
