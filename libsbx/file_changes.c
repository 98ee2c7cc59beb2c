/* The file operations that change something. A file is replaced atomically. */
#include "libsbx/files.h"

#include "base/fd.h"

enum { SMALL_FILE_BYTES = 16 << 10 };

/* From `source`, or if that is -1 from memory. */
static int replace(struct sbx_sandbox *sandbox, const char *path, int source, const void *data,
		   size_t size, unsigned mode, struct sbx_error *err)
{
	auto_message opened = { 0 };

	if (file_request(sandbox, &opened, err, FILE_TEMP, path, .mode = mode) < 0)
		return -1;

	auto_fd temp = file_take(&opened, S_IFREG, &(struct stat){ 0 }, err);

	if (temp < 0)
		return -1;
	if ((source < 0 ? fd_write_all(temp, data, size) : fd_copy(source, temp, UINT64_MAX)) < 0) {
		error_set_errno(err, "write %s", path);
		if (opened.data.size)
			sbx_file_remove(sandbox, opened.data.data, false, NO_ERROR);
		return -1;
	}
	return file_request(sandbox, NULL, err, FILE_COMMIT, path, opened.data.data, .temp = &temp);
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

int sbx_file_write(struct sbx_sandbox *sandbox, const char *path, const void *data, size_t size,
		   unsigned mode, struct sbx_error *err)
{
	struct file_call write = { FILE_WRITE, path, .mode = mode, .content = data,
				   .content_bytes = size };

	return size <= SMALL_FILE_BYTES ? file_call(sandbox, write, NULL, err)
					: replace(sandbox, path, -1, data, size, mode, err);
}

int sbx_file_upload(struct sbx_sandbox *sandbox, const char *path, int fd, unsigned mode,
		    struct sbx_error *err)
{
	size_t size;

	if (fd < 0)
		return fail(err, EBADF, "%d is not a descriptor", fd);

	auto_free char *data = read_if_small(fd, &size);

	return data ? sbx_file_write(sandbox, path, data, size, mode, err)
		    : replace(sandbox, path, fd, NULL, 0, mode, err);
}

int sbx_file_make_folder(struct sbx_sandbox *sandbox, const char *path, struct sbx_error *err)
{
	return file_request(sandbox, NULL, err, FILE_MAKE_DIR, path);
}

int sbx_file_make_link(struct sbx_sandbox *sandbox, const char *path, const char *target,
		       struct sbx_error *err)
{
	return file_request(sandbox, NULL, err, FILE_MAKE_SYMLINK, path, target);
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
	if (file_request(sandbox, NULL, err, FILE_MOVE, from, to) == 0)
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

		if (file_request(sandbox, &answer, err, recursive ? FILE_REMOVE_TREE : FILE_REMOVE,
				 trimmed) < 0)
			return -1;
		if (!message_body(&answer, file_progress) ||
		    !message_body(&answer, file_progress)->has_more)
			return 0;
	}
}
