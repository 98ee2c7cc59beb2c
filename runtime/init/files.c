/*
 * File operations for the caller. They run in init, under the commands' own confinement, so a
 * planted symlink leads nowhere that a command could not go. Nothing here may block, or take long,
 * so init writes only small files: otherwise the caller moves the bytes, through a descriptor.
 */
#include "runtime/init/init.h"

#include <inttypes.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

#include "base/copy.h"
#include "base/fd.h"
#include "base/path.h"
#include "base/tree.h"
#include "runtime/protocol/files.h"

enum { MAX_REMOVALS = 4096, MAX_DEPTH = 512 };

struct file_job {
	const char *path, *second, *content;
	size_t content_bytes;
	mode_t mode;
	int temp;
	uint64_t cookie;
	/* The answer. */
	int fd;
	struct file_progress progress;
	struct buffer bytes;
};

/* In /proc, "self" would be init, whose memory holds the seccomp cookie. */
static int check_opened(int fd, mode_t type, const char *path, struct sbx_error *err)
{
	struct statfs home;
	struct stat status;

	if (fstat(fd, &status) < 0 || fstatfs(fd, &home) < 0)
		return fail_errno(err, "open %s", path);
	if (home.f_type == PROC_SUPER_MAGIC)
		return fail(err, EACCES, "%s is in /proc; read it with a command", path);
	if ((status.st_mode & S_IFMT) == type)
		return 0;
	return fail(err, S_ISDIR(status.st_mode) ? EISDIR : EINVAL, "%s is not a regular file",
		    path);
}

/* Symlinks such as /proc/self/exe would lead where only init can go. */
static int open_path(const struct file_job *job, unsigned flags, struct sbx_error *err)
{
	struct open_how how = { flags | O_CLOEXEC, .resolve = RESOLVE_NO_MAGICLINKS };
	long fd = syscall(SYS_openat2, AT_FDCWD, job->path, &how, sizeof(how), 0, job->cookie);

	return fd < 0 ? fail_errno(err, "open %s", job->path) : (int)fd;
}

static int open_typed(struct file_job *job, mode_t type, struct sbx_error *err)
{
	job->fd = open_path(
		job, O_RDONLY | O_NONBLOCK | O_NOCTTY | (S_ISDIR(type) ? O_DIRECTORY : 0U), err);
	return job->fd < 0 ? -1 : check_opened(job->fd, type, job->path, err);
}

static int open_file(struct file_job *job, struct sbx_error *err)
{
	return open_typed(job, S_IFREG, err);
}

static int open_dir(struct file_job *job, struct sbx_error *err)
{
	return open_typed(job, S_IFDIR, err);
}

static int stat_file(struct file_job *job, struct sbx_error *err)
{
	struct stat status;

	if (lstat(job->path, &status) < 0)
		return fail_errno(err, "find %s", job->path);
	buffer_push(&job->bytes, status);
	return 0;
}

static int make_parents(const char *path, struct sbx_error *err)
{
	char parent[PATH_MAX + 1];

	print_into(parent, "%.*s", MAX((int)(path_name(path) - path) - 1, 0), path);
	return *parent && tree_make_dirs(parent, 0777) < 0
		       ? fail_errno(err, "make the directory %s", parent)
		       : 0;
}

static int make_dir(struct file_job *job, struct sbx_error *err)
{
	struct stat status;

	if (make_parents(job->path, err) < 0)
		return -1;
	if (mkdir(job->path, job->mode ? job->mode & 0777 : 0777) == 0 ||
	    (errno == EEXIST && stat(job->path, &status) == 0 && S_ISDIR(status.st_mode)))
		return 0;
	return fail_errno(err, "make the directory %s", job->path);
}

struct beside {
	char dir[PATH_MAX + 2], temp[PATH_MAX + 32];
};

static void name_beside(const char *path, struct beside *names)
{
	print_into(names->dir, "%.*s.", (int)(path_name(path) - path), path);
	print_into(names->temp, "%ssbx-draft-%" PRIx64, names->dir, clock_now_us());
}

/* Uses O_TMPFILE where the file system has it, so that nothing is left if the writer dies. */
static int open_temp(struct file_job *job, struct sbx_error *err)
{
	struct stat old = { .st_mode = S_IFREG | 0644 };
	struct beside names;

	name_beside(job->path, &names);
	if (lstat(job->path, &old) < 0 &&
	    (errno == ENOENT ? make_parents(job->path, err)
			     : fail_errno(err, "write %s", job->path)) < 0)
		return -1;
	if (!S_ISREG(old.st_mode))
		return fail(err, S_ISDIR(old.st_mode) ? EISDIR : EINVAL, "%s is not a regular file",
			    job->path);
	job->fd = open(names.dir, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600);
	if (job->fd < 0 && errno == EOPNOTSUPP) {
		job->fd = open(names.temp, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0600);
		strings_add(&job->bytes, names.temp);
	}
	if (job->fd < 0 || fchmod(job->fd, (job->mode ? job->mode : old.st_mode) & 0777) < 0)
		return fail_errno(err, "write %s", job->path);
	return 0;
}

static int put_in_place(const char *temp, const char *path, struct sbx_error *err)
{
	if (copy_rename_over(AT_FDCWD, temp, path) == 0)
		return 0;
	return errno == EBUSY || errno == EROFS
		       ? fail(err, EROFS, "cannot write %s: it is protected or hidden", path)
		       : fail_errno(err, "write %s", path);
}

static int commit(int temp, const char *temp_path, const char *path, struct sbx_error *err)
{
	struct beside names;

	if (*temp_path)
		return put_in_place(temp_path, path, err);
	name_beside(path, &names);
	if (linkat(AT_FDCWD, fd_path(temp), AT_FDCWD, names.temp, AT_SYMLINK_FOLLOW) < 0)
		return fail_errno(err, "write %s", path);
	return put_in_place(names.temp, path, err);
}

static int commit_temp(struct file_job *job, struct sbx_error *err)
{
	return commit(job->temp, job->second, job->path, err);
}

static int write_file(struct file_job *job, struct sbx_error *err)
{
	int status = open_temp(job, err);
	auto_fd temp = fd_take(&job->fd);
	auto_buffer named = buffer_take(&job->bytes);

	if (status < 0)
		return -1;
	if (fd_write_all(temp, job->content, job->content_bytes) == 0)
		return commit(temp, named.size ? named.data : "", job->path, err);
	error_set_errno(err, "write %s", job->path);
	if (named.size)
		unlink(named.data);
	return -1;
}

static int make_symlink(struct file_job *job, struct sbx_error *err)
{
	struct beside names;

	name_beside(job->path, &names);
	if (symlink(job->second, names.temp) < 0)
		return fail_errno(err, "make the symlink %s", job->path);
	return put_in_place(names.temp, job->path, err);
}

static int move_file(struct file_job *job, struct sbx_error *err)
{
	if (rename(job->path, job->second) < 0)
		return fail_errno(err, "move %s to %s", job->path, job->second);
	return 0;
}

static int remove_file(struct file_job *job, struct sbx_error *err)
{
	return remove(job->path) < 0 ? fail_errno(err, "remove %s", job->path) : 0;
}

/* Returns 0 when it is gone, 1 when the budget is spent, or -1 with errno. */
static int remove_some(int parent, const char *name, int depth, int *budget)
{
	if (unlinkat(parent, name, 0) == 0 || (errno == ENOENT && depth > 0)) {
		--*budget;
		return 0;
	}
	if (errno != EISDIR)
		return -1;
	errno = ELOOP;

	auto_dir dir = depth < MAX_DEPTH ? dir_open(parent, name) : NULL;

	for_each_entry(entry, dir) {
		int status =
			*budget > 0 ? remove_some(dirfd(dir), entry->d_name, depth + 1, budget) : 1;

		if (status != 0)
			return status;
	}
	--*budget;
	return dir ? unlinkat(parent, name, AT_REMOVEDIR) : -1;
}

static int remove_tree(struct file_job *job, struct sbx_error *err)
{
	const char *last = path_name(job->path);

	/* As rm does: these name a directory that cannot be removed, but could be emptied. */
	if (!*last || !strcmp(last, ".") || !strcmp(last, ".."))
		return fail(err, EINVAL, "cannot remove %s: name the directory itself", job->path);

	int status = remove_some(AT_FDCWD, job->path, 0, &(int){ MAX_REMOVALS });

	job->progress.has_more = status > 0;
	if (status < 0 && errno == ELOOP)
		return fail(err, ELOOP, "cannot remove %s: it is more than %d directories deep",
			    job->path, MAX_DEPTH);
	return status < 0 ? fail_errno(err, "remove %s", job->path) : 0;
}

/* A copy takes long, so a fork does it. Returns 0 there, with only these two descriptors open. */
static pid_t fork_for_copy(const struct file_job *job, int place, struct sbx_error *err)
{
	pid_t pid = process_fork(0, -1, 0);

	if (pid == 0 && fd_close_others((int[]){ job->temp, place }, 2) < 0)
		_exit(1);
	return pid < 0 ? fail_errno(err, "start a process to copy %s", job->path) : pid;
}

static int send_tree(struct file_job *job, struct sbx_error *err)
{
	auto_fd tree = open_path(job, O_PATH, err);
	pid_t pid = tree < 0 ? -1 : fork_for_copy(job, tree, err);

	if (pid == 0)
		_exit(copy_send(tree, job->temp, err) < 0);
	return MIN(pid, 0);
}

static int receive_tree(struct file_job *job, struct sbx_error *err)
{
	struct beside names;

	name_beside(job->path, &names);
	if (make_parents(job->path, err) < 0)
		return -1;

	auto_fd parent = open_path(&(struct file_job){ names.dir, .cookie = job->cookie },
				   O_PATH | O_DIRECTORY, err);
	pid_t pid = parent < 0 ? -1 : fork_for_copy(job, parent, err);

	if (pid != 0)
		return MIN(pid, 0);

	struct copy_sink *writer = copy_writer_new(parent, path_name(job->path), job->path,
						   COPY_INSIDE | (job->mode & COPY_SKIP_SOCKETS));

	_exit(!writer || copy_receive(job->temp, writer, err) < 0);
}

static int (*const operations[FILE_OPERATIONS])(struct file_job *, struct sbx_error *) = {
	[FILE_STAT] = stat_file,
	[FILE_OPEN] = open_file,
	[FILE_OPEN_DIR] = open_dir,
	[FILE_TEMP] = open_temp,
	[FILE_COMMIT] = commit_temp,
	[FILE_MAKE_DIR] = make_dir,
	[FILE_MAKE_SYMLINK] = make_symlink,
	[FILE_MOVE] = move_file,
	[FILE_REMOVE] = remove_file,
	[FILE_REMOVE_TREE] = remove_tree,
	[FILE_WRITE] = write_file,
	[FILE_SEND_TREE] = send_tree,
	[FILE_RECEIVE_TREE] = receive_tree,
};

/* Reads the request into the job. Returns its operation, or -1. */
static int take_step(const struct buffer *request, struct file_job *job)
{
	const char *end = request->data + request->size, *path_end, *second_end;
	struct file_step step;

	if (request->size < sizeof(step))
		return -1;
	memcpy(&step, request->data, sizeof(step));
	job->path = request->data + sizeof(step);
	/* A NUL follows a message. */
	if (step.operation >= FILE_OPERATIONS || (path_end = strchr(job->path, '\0')) == end ||
	    end - (second_end = strchr(path_end + 1, '\0')) != step.content_bytes + 1)
		return -1;
	job->second = path_end + 1;
	job->content = second_end + 1;
	job->content_bytes = step.content_bytes;
	job->mode = step.mode;
	return step.operation;
}

static int perform(const struct init *init, const struct buffer *request, struct file_job *job,
		   struct sbx_error *err)
{
	int operation = take_step(request, job);

	if (operation < 0)
		return fail(err, EBADMSG, "received a malformed file request");
	if (!*job->path || strlen(job->path) >= PATH_MAX)
		return fail(err, *job->path ? ENAMETOOLONG : ENOENT,
			    "a path must have 1 to 4095 bytes");
	if (*job->path != '/' || (operation == FILE_MOVE && *job->second != '/'))
		if (chdir(init->plan->cwd) < 0)
			return fail_errno(err, "enter the workspace");
	return operations[operation](job, err);
}

void init_serve_file(const struct init *init, struct message *request)
{
	struct file_job job = { .temp = request->fd_count > 1 ? request->fds[1] : -1,
				.cookie = init->cookie,
				.fd = -1 };
	struct sbx_error err;

	if (!request->fd_count || fcntl(request->fds[0], F_SETFL, O_NONBLOCK) < 0)
		return;
	int status = perform(init, &request->data, &job, &err);

	/* Before the answer: a file that is still open for writing cannot be run. */
	if (request->fd_count > 1)
		fd_close(&request->fds[1]);
	if (status < 0)
		channel_post(request->fds[0], REPLY_FAILED, WITH_ERROR(&err));
	else
		channel_post(request->fds[0], REPLY_DONE, BODY_OF(job.progress), job.bytes,
			     { job.fd }, job.fd >= 0);
	fd_close(&job.fd);
	buffer_free(&job.bytes);
}
