/* File requests, and the operations that only read. */
#include "libsbx/files.h"

#include <sys/socket.h>

#include "base/fd.h"
#include "base/path.h"
#include "base/process.h"

void file_add_step(struct buffer *steps, struct file_call call)
{
	struct file_step step = { (uint16_t)call.operation, (uint16_t)call.content_bytes,
				  call.mode };

	buffer_push(steps, step);
	strings_add_all(steps, WORDS(call.path, call.second ? call.second : ""));
	if (call.content_bytes)
		buffer_add(steps, call.content, call.content_bytes);
}

int file_ask(struct sbx_sandbox *sandbox, const struct buffer *steps, const int *temp,
	     struct message *answer, struct sbx_error *err)
{
	auto_message unwanted = { 0 };
	int ends[2];

	if (channel_pair(ends) < 0)
		return fail_errno(err, "make a file request");

	auto_fd ours = ends[0];
	struct message request = {
		REQUEST_FILE, .data = *steps, { ends[1], temp ? *temp : -1 }, temp ? 2 : 1
	};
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

int file_call(struct sbx_sandbox *sandbox, struct file_call call, struct message *answer,
	      struct sbx_error *err)
{
	auto_buffer steps = { 0 };

	file_add_step(&steps, call);
	return file_ask(sandbox, &steps, call.temp, answer, err);
}

int file_take(struct message *answer, size_t index, mode_t type, struct stat *status,
	      struct sbx_error *err)
{
	if (index >= answer->fd_count || fstat(answer->fds[index], status) < 0 ||
	    (status->st_mode & S_IFMT) != type)
		return fail_malformed(err);
	return fd_take(&answer->fds[index]);
}

int file_open_typed(struct sbx_sandbox *sandbox, const char *path, mode_t type, struct stat *status,
		    struct sbx_error *err)
{
	auto_message answer = { 0 };

	if (file_request(sandbox, &answer, err, S_ISDIR(type) ? FILE_OPEN_DIR : FILE_OPEN, path) <
	    0)
		return -1;
	return file_take(&answer, 0, type, status, err);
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

struct opener {
	struct sbx_sandbox *sandbox;
	const char *dir;
	file_visitor *visit;
	void *context;
	struct sbx_error *err;
	struct buffer names; /* of regular files that wait to be opened */
};

static int open_waiting(struct opener *opener)
{
	auto_buffer names = buffer_take(&opener->names), steps = { 0 };
	auto_message answer = { 0 };
	size_t index = 0;

	for_each_string(name, &names) {
		auto_buffer path = { 0 };

		buffer_printf(&path, "%s/%s", opener->dir, name);
		if (path.failed)
			return fail_memory(opener->err);
		file_add_step(&steps, (struct file_call){ FILE_OPEN, path.data });
	}
	if (names.size && file_ask(opener->sandbox, &steps, NULL, &answer, opener->err) < 0)
		return -1;
	for_each_string(name, &names) {
		struct stat status;
		auto_fd file = file_take(&answer, index++, S_IFREG, &status, opener->err);

		if (file < 0)
			return -1;

		struct sbx_entry entry = entry_of(&status);

		entry.name = name;
		if (opener->visit(&entry, file, opener->context) < 0)
			return -1;
	}
	return 0;
}

static int open_listed(const struct sbx_entry *entry, void *context)
{
	struct opener *opener = context;

	if (!S_ISREG(entry->mode))
		return opener->visit(entry, -1, opener->context);
	strings_add(&opener->names, entry->name);
	if (opener->names.failed)
		return fail_memory(opener->err);
	return strings_count(&opener->names) < MESSAGE_MAX_FDS ? 0 : open_waiting(opener);
}

int file_list_opened(struct sbx_sandbox *sandbox, const char *path, file_visitor *visit,
		     void *context, struct sbx_error *err)
{
	struct opener opener = { sandbox, path, visit, context, err };
	int status = sbx_file_list(sandbox, path, open_listed, &opener, err) < 0
			     ? -1
			     : open_waiting(&opener);

	buffer_free(&opener.names);
	return status;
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
