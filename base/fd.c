/* Descriptor plumbing shared by every process. */
#include "base/fd.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <termios.h>

#include "base/path.h"

/* After a system call fails: whether to retry. Another process may have set O_NONBLOCK. */
static bool await_again(int fd, short events)
{
	if (errno == EAGAIN)
		return poll(&(struct pollfd){ fd, events, 0 }, 1, -1) > 0 || errno == EINTR;
	return errno == EINTR;
}

int fd_write_all(int fd, const void *data, size_t size)
{
	for (const char *next = data; size > 0;) {
		ssize_t written = write(fd, next, size);

		if (written < 0 && await_again(fd, POLLOUT))
			continue;
		if (written < 0)
			return -1;
		next += written;
		size -= (size_t)written;
	}
	return 0;
}

int fd_write_line(int fd, char *text)
{
	size_t size = strlen(text);

	text[size] = '\n';
	return fd_write_all(fd, text, size + 1);
}

char *fd_read_all(int fd, size_t limit, size_t *size)
{
	auto_buffer all = { 0 };
	ssize_t got = 1;

	for (char *room; got > 0 && all.size <= limit; buffer_grow(&all, (size_t)got))
		if (!(room = buffer_reserve(&all, all.size ? 1 : 4000)) ||
		    (got = TEMP_FAILURE_RETRY(read(fd, room, all.room - all.size - 1))) < 0)
			return NULL;
	if (size)
		*size = all.size;
	if (got)
		errno = EFBIG;
	return got ? NULL : buffer_take(&all).data;
}

int fd_read_into(int fd, size_t size, struct buffer *out)
{
	ssize_t got = buffer_reserve(out, size) ? 1 : -1;

	while (size && got > 0 &&
	       (got = TEMP_FAILURE_RETRY(read(fd, out->data + out->size, size))) > 0) {
		buffer_grow(out, (size_t)got);
		size -= (size_t)got;
	}
	return got < 0 ? -1 : 0;
}

int fd_of_memory(const void *data, size_t size)
{
	auto_fd file = memfd_create("sbx", MFD_CLOEXEC);

	if (file < 0 || fd_write_all(file, data, size) < 0 || lseek(file, 0, SEEK_SET) < 0)
		return -1;
	return fd_take(&file);
}

int fd_copy(int from, int to, uint64_t max)
{
	enum { BLOCK_BYTES = 256 << 10, RANGE_BYTES = 1 << 30 };
	ssize_t moved;

	/* The kernel can copy within one file system. The loop below does the rest. */
	while (max && (moved = copy_file_range(from, NULL, to, NULL, MIN(max, RANGE_BYTES), 0)) > 0)
		max -= (size_t)moved;

	auto_free char *block = max ? malloc(BLOCK_BYTES) : NULL;

	for (; max; max -= (size_t)moved) {
		moved = block ? read(from, block, MIN(max, BLOCK_BYTES)) : -1;
		if (moved < 0 && await_again(from, POLLIN))
			moved = 0;
		else if (moved <= 0 || fd_write_all(to, block, (size_t)moved) < 0)
			return moved ? -1 : 0;
	}
	return 0;
}

static char *read_regular(int opened, size_t limit, size_t *size)
{
	auto_fd fd = opened;
	struct stat status;

	if (fd < 0 || fstat(fd, &status) < 0)
		return NULL;
	if (!S_ISREG(status.st_mode)) {
		errno = EINVAL;
		return NULL;
	}
	return fd_read_all(fd, limit, size);
}

char *file_read(int dir, const char *path, size_t limit)
{
	return read_regular(openat(dir, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY), limit,
			    NULL);
}

struct buffer file_load(int dir, const char *path, size_t limit)
{
	size_t size = 0;
	char *data = read_regular(path_open_direct(dir, path, O_RDONLY | O_NONBLOCK | O_NOCTTY),
				  limit, &size);

	return (struct buffer){ data, data ? size : 0, data ? size + 1 : 0 };
}

int file_write(int dir, const char *path, const char *text)
{
	auto_fd fd = openat(dir, path, O_WRONLY | O_CLOEXEC);

	return fd < 0 ? -1 : fd_write_all(fd, text, strlen(text));
}

int file_create(int dir, const char *path, const char *text, mode_t mode)
{
	auto_fd fd = fd_create(dir, path, mode);

	return fd < 0 ? -1 : fd_write_all(fd, text, strlen(text));
}

DIR *dir_open(int parent, const char *path)
{
	auto_fd fd = openat(parent, path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	DIR *dir = fd < 0 ? NULL : fdopendir(fd);

	if (dir)
		fd_take(&fd);
	return dir;
}

struct dirent *dir_next(DIR *dir)
{
	struct dirent *entry;

	do {
		errno = 0;
		entry = readdir(dir);
	} while (entry && (!strcmp(entry->d_name, ".") || !strcmp(entry->d_name, "..")));
	return entry;
}

int dir_entry_type(DIR *dir, const struct dirent *entry)
{
	struct stat status;

	return entry->d_type == DT_UNKNOWN &&
			       fstatat(dirfd(dir), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0
		       ? (int)IFTODT(status.st_mode)
		       : entry->d_type;
}

int dir_watch(int dir, int signal, unsigned events)
{
	if (dir >= 0 &&
	    (fcntl(dir, F_SETSIG, signal) < 0 || fcntl(dir, F_NOTIFY, events | DN_MULTISHOT) < 0))
		fd_close(&dir);
	return dir;
}

static int compare_fds(const void *left, const void *right)
{
	return *(const int *)left - *(const int *)right;
}

int fd_close_others(int *keep, size_t count)
{
	int first = 3;

	qsort(keep, count, sizeof(*keep), compare_fds);
	for (size_t i = 0; i < count; i++) {
		if (keep[i] > first && close_range((unsigned)first, (unsigned)keep[i] - 1, 0) < 0)
			return -1;
		if (keep[i] >= first)
			first = keep[i] + 1;
	}
	return close_range((unsigned)first, ~0U, 0);
}

int fd_silence_standard(void)
{
	auto_fd null = open("/dev/null", O_RDWR | O_CLOEXEC);

	for (int fd = 0; fd <= 2; fd++)
		if (dup2(null, fd) < 0)
			return -1;
	return 0;
}

size_t fd_raise_limit(void)
{
	struct rlimit limit = { 0 };

	getrlimit(RLIMIT_NOFILE, &limit);
	limit.rlim_cur = limit.rlim_max;
	setrlimit(RLIMIT_NOFILE, &limit);
	return (size_t)sysconf(_SC_OPEN_MAX);
}

int fd_reopen_terminal(int fd)
{
	const int flags = O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC;
	int packets, own = -1;

	/* Opening a master side again would make a new terminal. */
	if (ioctl(fd, TIOCGPKT, &packets) == 0)
		return fd_dup(fd);
	own = open(fd_path(fd), flags);
	/* After su the device is another user's, but /dev/tty can still open it. */
	if (own < 0 && tcgetsid(fd) == getsid(0))
		own = open("/dev/tty", flags);
	return own < 0 ? fd_dup(fd) : own;
}

bool file_is_same(int dir, const char *path, int other_dir, const char *other_path)
{
	struct stat one, other;

	return fstatat(dir, path, &one, AT_EMPTY_PATH) == 0 &&
	       fstatat(other_dir, other_path, &other, AT_EMPTY_PATH) == 0 &&
	       one.st_dev == other.st_dev && one.st_ino == other.st_ino;
}

void fd_close_all(struct buffer *fds)
{
	for_each_item(int, fd, fds)
		fd_close(fd);
	buffer_free(fds);
}

size_t fd_unread_bytes(int pipe)
{
	int count = 0;

	return pipe >= 0 && ioctl(pipe, FIONREAD, &count) == 0 ? (size_t)count : 0;
}
