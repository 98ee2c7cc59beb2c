/*
 * The library's file operations. Init opens and renames, inside the confinement; the bytes move
 * here, through a descriptor that is checked to be a regular file's.
 */
#include "runtime/client/client.h"

#include <sys/socket.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/process.h"

struct file_call {
	enum file_operation operation;
	const char *path, *second;
	unsigned mode;
	const int *draft;
};

static int call(struct sbx_sandbox *sandbox, struct file_call call, struct message *answer,
		struct sbx_error *err)
{
	struct file_request header = { call.operation, call.mode };
	auto_message unwanted = { 0 };
	auto_buffer packed = { 0 };
	int ends[2];

	buffer_add(&packed, &header, sizeof(header));
	strings_add_all(&packed,
			(const char *[]){ call.path, call.second ? call.second : "", NULL });
	if (packed.failed || channel_pair(ends) < 0)
		return fail_errno(err, "make a file request");

	auto_fd ours = ends[0];
	struct message request = { CONTROL_FILE,
				   0,
				   packed.data,
				   packed.size,
				   { ends[1], call.draft ? *call.draft : -1 },
				   call.draft ? 2 : 1 };
	auto_fd connection = connection_send(sandbox, &request, err);

	close(ends[1]);
	if (connection < 0)
		return -1;
	answer = answer ? answer : &unwanted;
	/* With no answer, it is the supervisor that turned the request away, and it says why. */
	if (TEMP_FAILURE_RETRY(recv(ours, &(char){ 0 }, 1, MSG_PEEK)) <= 0) {
		shutdown(connection, SHUT_WR);
		return connection_receive(sandbox, connection, answer, err) < 0
			       ? -1
			       : connection_explain(sandbox, err);
	}
	connection_release(sandbox, &connection);
	return connection_receive(sandbox, ours, answer, err);
}

static int take_typed(struct message *answer, mode_t type, struct stat *status,
		      struct sbx_error *err)
{
	if (!answer->fd_count || fstat(answer->fds[0], status) < 0 ||
	    (status->st_mode & S_IFMT) != type)
		return fail(err, EBADMSG, "the sandbox gave a malformed answer");
	return fd_take(&answer->fds[0]);
}

static int open_typed(struct sbx_sandbox *sandbox, const char *path, mode_t type,
		      struct stat *status, struct sbx_error *err)
{
	auto_message answer = { 0 };

	if (call(sandbox, (struct file_call){ S_ISDIR(type) ? FILE_OPEN_FOLDER : FILE_OPEN, path },
		 &answer, err) < 0)
		return -1;
	return take_typed(&answer, type, status, err);
}

static struct sbx_entry entry_of(const struct stat *status)
{
	return (struct sbx_entry){ .mode = status->st_mode,
				   .size = (uint64_t)status->st_size,
				   .modified_ns =
					   (int64_t)((uint64_t)status->st_mtim.tv_sec * 1000000000 +
						     (uint64_t)status->st_mtim.tv_nsec) };
}

int sbx_file_stat(struct sbx_sandbox *sandbox, const char *path, struct sbx_entry *entry,
		  struct sbx_error *err)
{
	auto_message answer = { 0 };

	if (call(sandbox, (struct file_call){ FILE_STAT, path }, &answer, err) < 0)
		return -1;

	const struct stat *status = message_body(&answer, struct stat);

	if (!status)
		return fail(err, EBADMSG, "the sandbox gave a malformed answer");
	*entry = entry_of(status);
	return 0;
}

int sbx_file_list(struct sbx_sandbox *sandbox, const char *path,
		  int (*visit)(const struct sbx_entry *entry, void *context), void *context,
		  struct sbx_error *err)
{
	struct stat status;
	auto_fd fd = open_typed(sandbox, path, S_IFDIR, &status, err);
	auto_dir dir = fd < 0 ? NULL : fdopendir(fd);
	auto_free char *link = malloc(PATH_MAX);
	int verdict = 0;

	if (dir)
		fd_take(&fd);
	if (!dir || !link)
		return dir || fd >= 0 ? fail_memory(err) : -1;
	for (struct dirent *found; !verdict && (errno = 0, found = dir_next(dir));) {
		if (fstatat(dirfd(dir), found->d_name, &status, AT_SYMLINK_NOFOLLOW) < 0) {
			if (errno == ENOENT)
				continue;
			break;
		}
		struct sbx_entry entry = entry_of(&status);
		ssize_t size = S_ISLNK(status.st_mode)
				       ? readlinkat(dirfd(dir), found->d_name, link, PATH_MAX - 1)
				       : -1;

		link[size < 0 ? 0 : size] = '\0';
		entry.name = found->d_name;
		entry.link = size < 0 ? NULL : link;
		verdict = visit(&entry, context);
	}
	return !verdict && errno ? fail_errno(err, "list %s", path) : verdict;
}

int sbx_file_open(struct sbx_sandbox *sandbox, const char *path, struct sbx_error *err)
{
	return open_typed(sandbox, path, S_IFREG, &(struct stat){ 0 }, err);
}

char *sbx_file_read(struct sbx_sandbox *sandbox, const char *path, size_t most, size_t *size,
		    struct sbx_error *err)
{
	struct stat status;
	auto_fd fd = open_typed(sandbox, path, S_IFREG, &status, err);

	if (fd < 0)
		return NULL;
	errno = EFBIG;

	char *data = (uint64_t)status.st_size > most ? NULL : fd_read_all(fd, most, size);

	return data ? data : fail_null(fail_errno(err, "read %s", path));
}

/* As long as it was when it was opened: a command could otherwise keep it growing for ever. */
int sbx_file_download(struct sbx_sandbox *sandbox, const char *path, int fd, struct sbx_error *err)
{
	CLEANUP(sigpipe_release) UNUSED struct sigpipe_hold hold = sigpipe_hold(true);
	struct stat status;
	auto_fd file = open_typed(sandbox, path, S_IFREG, &status, err);

	if (file < 0)
		return -1;
	return fd_copy(file, fd, (uint64_t)status.st_size) < 0 ? fail_errno(err, "copy %s", path)
							       : 0;
}

/* From `source`, or if that is -1 from memory. */
static int replace(struct sbx_sandbox *sandbox, const char *path, int source, const void *data,
		   size_t size, unsigned mode, struct sbx_error *err)
{
	auto_message drafted = { 0 };

	if (call(sandbox, (struct file_call){ FILE_DRAFT, path, .mode = mode }, &drafted, err) < 0)
		return -1;

	auto_fd draft = take_typed(&drafted, S_IFREG, &(struct stat){ 0 }, err);

	if (draft < 0)
		return -1;
	if ((source < 0 ? fd_write_all(draft, data, size) : fd_copy(source, draft, UINT64_MAX)) <
	    0) {
		error_set_errno(err, "write %s", path);
		if (drafted.size)
			sbx_file_remove(sandbox, drafted.data, false, &(struct sbx_error){ 0 });
		return -1;
	}
	return call(sandbox, (struct file_call){ FILE_COMMIT, path, drafted.data, .draft = &draft },
		    NULL, err);
}

int sbx_file_write(struct sbx_sandbox *sandbox, const char *path, const void *data, size_t size,
		   unsigned mode, struct sbx_error *err)
{
	return replace(sandbox, path, -1, data, size, mode, err);
}

int sbx_file_upload(struct sbx_sandbox *sandbox, const char *path, int fd, unsigned mode,
		    struct sbx_error *err)
{
	if (fd < 0)
		return fail(err, EBADF, "%d is not a descriptor", fd);
	return replace(sandbox, path, fd, NULL, 0, mode, err);
}

int file_make_folder(struct sbx_sandbox *sandbox, const char *path, unsigned mode,
		     struct sbx_error *err)
{
	return call(sandbox, (struct file_call){ FILE_MAKE_FOLDER, path, .mode = mode }, NULL, err);
}

int sbx_file_make_folder(struct sbx_sandbox *sandbox, const char *path, struct sbx_error *err)
{
	return file_make_folder(sandbox, path, 0, err);
}

int sbx_file_make_link(struct sbx_sandbox *sandbox, const char *path, const char *target,
		       struct sbx_error *err)
{
	return call(sandbox, (struct file_call){ FILE_MAKE_LINK, path, target }, NULL, err);
}

/* Between the workspace and /tmp, which are different mounts. */
static int move_by_copy(struct sbx_sandbox *sandbox, const char *from, const char *to,
			struct sbx_error *err)
{
	struct sbx_entry entry;

	if (sbx_file_stat(sandbox, from, &entry, err) < 0)
		return -1;
	if (!S_ISREG(entry.mode))
		return fail(err, EXDEV,
			    "cannot move %s to %s, which is on another mount; run mv for that",
			    from, to);

	auto_fd file = sbx_file_open(sandbox, from, err);

	if (file < 0 || sbx_file_upload(sandbox, to, file, entry.mode & 0777, err) < 0)
		return -1;
	return sbx_file_remove(sandbox, from, false, err);
}

int sbx_file_move(struct sbx_sandbox *sandbox, const char *from, const char *to,
		  struct sbx_error *err)
{
	if (call(sandbox, (struct file_call){ FILE_MOVE, from, to }, NULL, err) == 0)
		return 0;
	return err->code == EXDEV ? move_by_copy(sandbox, from, to, err) : -1;
}

int sbx_file_remove(struct sbx_sandbox *sandbox, const char *path, bool recursive,
		    struct sbx_error *err)
{
	auto_free char *trimmed = strdup(path);

	if (!trimmed)
		return fail_memory(err);
	for (size_t size = strlen(trimmed); size > 1 && trimmed[size - 1] == '/';)
		trimmed[--size] = '\0';
	for (;;) {
		auto_message answer = { 0 };

		if (call(sandbox,
			 (struct file_call){ recursive ? FILE_REMOVE_TREE : FILE_REMOVE, trimmed },
			 &answer, err) < 0)
			return -1;
		if (!answer.id)
			return 0;
	}
}
