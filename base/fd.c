/* Descriptor plumbing shared by every process. */
#include "base/fd.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <termios.h>

/* After a call that failed: whether to make it again. Someone else may have set O_NONBLOCK. */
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

char *fd_read_all(int fd, size_t limit, size_t *size)
{
	char *data = NULL;
	size_t used = 0, room = 0;

	while (used <= limit) {
		if (used + 1 >= room) {
			room = room ? 2 * room : 4000;
			char *grown = realloc(data, room);

			if (!grown)
				break;
			data = grown;
		}
		ssize_t got = TEMP_FAILURE_RETRY(read(fd, data + used, room - used - 1));

		if (got < 0)
			break;
		if (got == 0) {
			data[used] = '\0';
			if (size)
				*size = used;
			return data;
		}
		used += (size_t)got;
	}
	free(data);
	if (used > limit)
		errno = EFBIG;
	return NULL;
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
	enum {
		BLOCK_BYTES = 256 << 10,
		RANGE_BYTES = 1 << 30
	};
	ssize_t moved;

	/* Within one file system the kernel copies, or even shares. What it will not is done below.
	 */
	while (max && (moved = copy_file_range(from, NULL, to, NULL,
					       max < RANGE_BYTES ? max : RANGE_BYTES, 0)) > 0)
		max -= (size_t)moved;

	auto_free char *block = max ? malloc(BLOCK_BYTES) : NULL;

	for (; max; max -= (size_t)moved) {
		moved = block ? read(from, block, max < BLOCK_BYTES ? max : BLOCK_BYTES) : -1;
		if (moved < 0 && await_again(from, POLLIN))
			moved = 0;
		else if (moved <= 0 || fd_write_all(to, block, (size_t)moved) < 0)
			return moved ? -1 : 0;
	}
	return 0;
}

char *file_read(int dir, const char *path, size_t limit)
{
	auto_fd fd = openat(dir, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
	struct stat status;

	if (fd < 0 || fstat(fd, &status) < 0)
		return NULL;
	if (!S_ISREG(status.st_mode)) {
		errno = EINVAL;
		return NULL;
	}
	return fd_read_all(fd, limit, NULL);
}

int file_write(int dir, const char *path, const char *text)
{
	auto_fd fd = openat(dir, path, O_WRONLY | O_CLOEXEC);

	return fd < 0 ? -1 : fd_write_all(fd, text, strlen(text));
}

int file_create(int dir, const char *path, const char *text, mode_t mode)
{
	auto_fd fd = openat(dir, path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);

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

int fd_fill_standard(void)
{
	for (int fd = 0; fd <= 2; fd++)
		if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd)
			return -1;
	return 0;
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
	char path[32];
	int packets, own = -1;

	/* Opening a master side again would make a new terminal. */
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	if (ioctl(fd, TIOCGPKT, &packets) == 0)
		return fd_dup(fd);
	own = open(path, flags);
	/* After su the device is another user's, but it can still be had as the controlling one. */
	if (own < 0 && tcgetsid(fd) == getsid(0))
		own = open("/dev/tty", flags);
	return own < 0 ? fd_dup(fd) : own;
}

bool fd_same_file(int left, int right)
{
	struct stat a, b;

	return fstat(left, &a) == 0 && fstat(right, &b) == 0 && a.st_dev == b.st_dev &&
	       a.st_ino == b.st_ino;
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
