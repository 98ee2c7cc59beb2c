/* File requests, and the operations that only read. */
#include "libsbx/files.h"

#include <sys/socket.h>

#include "base/fd.h"
#include "base/path.h"
#include "base/process.h"

static void pack_call(struct buffer *packed, struct file_call call)
{
	struct file_step step = { (uint16_t)call.operation, (uint16_t)call.content_bytes,
				  call.mode };

	buffer_push(packed, step);
	strings_add_all(packed, WORDS(call.path, call.second ? call.second : ""));
	buffer_add(packed, call.content, call.content_bytes);
}

int file_call(struct sbx_sandbox *sandbox, struct file_call call, struct message *answer,
	      struct sbx_error *err)
{
	auto_buffer packed = { 0 };
	auto_message unwanted = { 0 };
	int ends[2];

	if (channel_pair(ends) < 0)
		return fail_errno(err, "make a file request");

	pack_call(&packed, call);

	auto_fd ours = ends[0];
	struct message request = { REQUEST_FILE,
				   .data = packed,
				   { ends[1], call.temp ? *call.temp : -1 },
				   call.temp ? 2 : 1 };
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

int file_take(struct message *answer, mode_t type, struct stat *status, struct sbx_error *err)
{
	if (!answer->fd_count || fstat(answer->fds[0], status) < 0 ||
	    (status->st_mode & S_IFMT) != type)
		return fail_malformed(err);
	return fd_take(&answer->fds[0]);
}

static int file_open_typed(struct sbx_sandbox *sandbox, const char *path, mode_t type,
			   struct stat *status, struct sbx_error *err)
{
	auto_message answer = { 0 };

	if (file_request(sandbox, &answer, err, S_ISDIR(type) ? FILE_OPEN_DIR : FILE_OPEN, path) <
	    0)
		return -1;
	return file_take(&answer, type, status, err);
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
	struct stat status;

	if (file_request(sandbox, &answer, err, FILE_STAT, path) < 0)
		return -1;
	if (answer.data.size != sizeof(status))
		return fail_malformed(err);
	*entry = entry_of(memcpy(&status, answer.data.data, sizeof(status)));
	return 0;
}

int sbx_file_list(struct sbx_sandbox *sandbox, const char *path,
		  int (*visit)(const struct sbx_entry *entry, void *context), void *context,
		  struct sbx_error *err)
{
	struct stat status;
	auto_fd fd = file_open_typed(sandbox, path, S_IFDIR, &status, err);
	auto_dir dir = fd < 0 ? NULL : fdopendir(fd);
	auto_free char *link = malloc(PATH_MAX);
	int verdict = 0;

	if (dir)
		fd_take(&fd);
	if (!dir || !link)
		return dir || fd >= 0 ? fail_memory(err) : -1;
	for (struct dirent *found; !verdict && (found = dir_next(dir));) {
		if (fstatat(dirfd(dir), found->d_name, &status, AT_SYMLINK_NOFOLLOW) < 0) {
			if (errno == ENOENT)
				continue;
			break;
		}
		struct sbx_entry entry = entry_of(&status);

		entry.name = found->d_name;
		if (S_ISLNK(status.st_mode))
			entry.link = path_read_symlink(dirfd(dir), found->d_name, link);
		verdict = visit(&entry, context);
	}
	return !verdict && errno ? fail_errno(err, "list %s", path) : verdict;
}

int sbx_file_open(struct sbx_sandbox *sandbox, const char *path, struct sbx_error *err)
{
	return file_open_typed(sandbox, path, S_IFREG, &(struct stat){ 0 }, err);
}

char *sbx_file_read(struct sbx_sandbox *sandbox, const char *path, size_t max, size_t *size,
		    struct sbx_error *err)
{
	struct stat status;
	auto_fd fd = file_open_typed(sandbox, path, S_IFREG, &status, err);

	if (fd < 0)
		return NULL;
	errno = EFBIG;

	char *data = (uint64_t)status.st_size > max ? NULL : fd_read_all(fd, max, size);

	return data ? data : fail_null(fail_errno(err, "read %s", path));
}

/* Copies only the size that it had when opened: a command could keep it growing for ever. */
int sbx_file_download(struct sbx_sandbox *sandbox, const char *path, int fd, struct sbx_error *err)
{
	CLEANUP(sigpipe_release) UNUSED struct sigpipe_hold hold = sigpipe_hold(true);
	struct stat status;
	auto_fd file = file_open_typed(sandbox, path, S_IFREG, &status, err);

	if (file < 0)
		return -1;
	return fd_copy(file, fd, (uint64_t)status.st_size) < 0 ? fail_errno(err, "copy %s", path)
							       : 0;
}
