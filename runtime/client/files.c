/*
 * The library's file operations. Init opens and renames, inside the confinement; the bytes move
 * here, through a descriptor that is checked to be a regular file's. A request costs more than
 * a small file does, so those go to init within it, and trees are copied many files to a request.
 */
#include "runtime/client/client.h"

#include <sys/socket.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/process.h"

enum {
	SMALL_FILE_BYTES = 16 << 10,
	FULL_BATCH_BYTES = 64 << 10, /* it goes in a memory file, to which `ulimit -f` applies */
	MOST_STEPS = 32              /* init does nothing else meanwhile */
};

struct file_call {
	enum file_operation operation;
	const char *path, *second;
	unsigned mode;
	const int *draft;
	const void *content;
	size_t content_bytes;
};

static void add_step(struct buffer *steps, struct file_call call)
{
	struct file_step step = { (uint16_t)call.operation, (uint16_t)call.content_bytes,
				  call.mode };

	buffer_add(steps, &step, sizeof(step));
	strings_add_all(steps, (const char *[]){ call.path, call.second ? call.second : "", NULL });
	if (call.content_bytes)
		buffer_add(steps, call.content, call.content_bytes);
}

static int ask(struct sbx_sandbox *sandbox, const struct buffer *steps, const int *draft,
	       struct message *answer, struct sbx_error *err)
{
	auto_message unwanted = { 0 };
	int ends[2];

	if (steps->failed || channel_pair(ends) < 0)
		return fail_errno(err, "make a file request");

	auto_fd ours = ends[0];
	struct message request = {
		CONTROL_FILE, 0, steps->data, steps->size, { ends[1], draft ? *draft : -1 },
		draft ? 2 : 1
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

static int call(struct sbx_sandbox *sandbox, struct file_call call, struct message *answer,
		struct sbx_error *err)
{
	auto_buffer steps = { 0 };

	add_step(&steps, call);
	return ask(sandbox, &steps, call.draft, answer, err);
}

static int take_typed(struct message *answer, size_t index, mode_t type, struct stat *status,
		      struct sbx_error *err)
{
	if (index >= answer->fd_count || fstat(answer->fds[index], status) < 0 ||
	    (status->st_mode & S_IFMT) != type)
		return fail(err, EBADMSG, "the sandbox gave a malformed answer");
	return fd_take(&answer->fds[index]);
}

static int open_typed(struct sbx_sandbox *sandbox, const char *path, mode_t type,
		      struct stat *status, struct sbx_error *err)
{
	auto_message answer = { 0 };

	if (call(sandbox, (struct file_call){ S_ISDIR(type) ? FILE_OPEN_FOLDER : FILE_OPEN, path },
		 &answer, err) < 0)
		return -1;
	return take_typed(&answer, 0, type, status, err);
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

struct opener {
	struct sbx_sandbox *sandbox;
	const char *folder;
	file_visitor *visit;
	void *context;
	struct sbx_error *err;
	struct buffer names; /* of regular files that wait to be opened */
};

static int open_waiting(struct opener *opener)
{
	auto_buffer names = opener->names, steps = { 0 };
	auto_message answer = { 0 };
	size_t index = 0;

	opener->names = (struct buffer){ 0 };
	for_each_string(name, &names) {
		auto_buffer path = { 0 };

		buffer_printf(&path, "%s/%s", opener->folder, name);
		if (path.failed)
			return fail_memory(opener->err);
		add_step(&steps, (struct file_call){ FILE_OPEN, path.data });
	}
	if (names.size && ask(opener->sandbox, &steps, NULL, &answer, opener->err) < 0)
		return -1;
	for_each_string(name, &names) {
		struct stat status;
		auto_fd file = take_typed(&answer, index++, S_IFREG, &status, opener->err);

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
	return strings_count(&opener->names) < MESSAGE_MOST_FDS ? 0 : open_waiting(opener);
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

	auto_fd draft = take_typed(&drafted, 0, S_IFREG, &(struct stat){ 0 }, err);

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

int batch_flush(struct file_batch *batch, struct sbx_error *err)
{
	auto_buffer steps = batch->steps;
	bool empty = !batch->count;

	*batch = (struct file_batch){ batch->sandbox };
	return empty ? 0 : ask(batch->sandbox, &steps, NULL, NULL, err);
}

static int batch_add(struct file_batch *batch, struct file_call call, struct sbx_error *err)
{
	add_step(&batch->steps, call);
	if (++batch->count < MOST_STEPS && batch->steps.size < FULL_BATCH_BYTES)
		return 0;
	return batch_flush(batch, err);
}

/* The rest of a small regular file. Otherwise NULL, and nothing has been taken from it. */
static char *read_if_small(int fd, size_t *size)
{
	struct stat status;
	bool small = fstat(fd, &status) == 0 && S_ISREG(status.st_mode) &&
		     status.st_size <= SMALL_FILE_BYTES;
	off_t start = small ? lseek(fd, 0, SEEK_CUR) : -1;
	char *data = start < 0 ? NULL : fd_read_all(fd, SMALL_FILE_BYTES, size);

	/* It has grown, or like those in /proc does not know its size. */
	if (start >= 0 && !data)
		lseek(fd, start, SEEK_SET);
	return data;
}

int batch_upload(struct file_batch *batch, const char *path, int fd, unsigned mode,
		 struct sbx_error *err)
{
	struct file_call write = { FILE_WRITE, path, .mode = mode };
	auto_free char *data = read_if_small(fd, &write.content_bytes);

	write.content = data;
	if (data)
		return batch_add(batch, write, err);
	return batch_flush(batch, err) < 0 ? -1
					   : replace(batch->sandbox, path, fd, NULL, 0, mode, err);
}

int batch_make_folder(struct file_batch *batch, const char *path, unsigned mode,
		      struct sbx_error *err)
{
	return batch_add(batch, (struct file_call){ FILE_MAKE_FOLDER, path, .mode = mode }, err);
}

int batch_make_link(struct file_batch *batch, const char *path, const char *target,
		    struct sbx_error *err)
{
	return batch_add(batch, (struct file_call){ FILE_MAKE_LINK, path, target }, err);
}

int sbx_file_write(struct sbx_sandbox *sandbox, const char *path, const void *data, size_t size,
		   unsigned mode, struct sbx_error *err)
{
	struct file_call write = { FILE_WRITE, path, .mode = mode, .content = data,
				   .content_bytes = size };

	return size <= SMALL_FILE_BYTES ? call(sandbox, write, NULL, err)
					: replace(sandbox, path, -1, data, size, mode, err);
}

int sbx_file_upload(struct sbx_sandbox *sandbox, const char *path, int fd, unsigned mode,
		    struct sbx_error *err)
{
	struct file_batch batch = { sandbox };

	if (fd < 0)
		return fail(err, EBADF, "%d is not a descriptor", fd);
	return batch_upload(&batch, path, fd, mode, err) < 0 ? -1 : batch_flush(&batch, err);
}

int sbx_file_make_folder(struct sbx_sandbox *sandbox, const char *path, struct sbx_error *err)
{
	return call(sandbox, (struct file_call){ FILE_MAKE_FOLDER, path }, NULL, err);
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
