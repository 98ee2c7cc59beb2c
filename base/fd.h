/* Whole reads and writes, and control over which descriptors a process keeps. All set errno. */
#pragma once

#include <fcntl.h>
#include <sys/types.h>

#include "base/buffer.h"
#include "base/text.h"

#define fd_dup(fd) fcntl(fd, F_DUPFD_CLOEXEC, 3)
#define fd_create(dir, path, mode) openat(dir, path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode)
#define fd_path(fd) text_of("/proc/self/fd/%d", fd).text
#define fd_open_dir(parent, path) openat(parent, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)

int fd_write_all(int fd, const void *data, size_t size);

/* Writes text and a newline at once. The newline takes the place of its NUL. */
int fd_write_line(int fd, char *text);

/* Everything up to the end, NUL-terminated, for the caller to free. EFBIG past the limit. */
char *fd_read_all(int fd, size_t limit, size_t *size);

/* Appends up to this many bytes, in as few reads as will do. */
int fd_read_into(int fd, size_t size, struct buffer *out);

/* A memory file that holds these bytes, ready to be read. */
int fd_of_memory(const void *data, size_t size);

/* Copies until the end, or this many bytes, in constant memory. */
int fd_copy(int from, int to, uint64_t max);

/* As fd_read_all, of a regular file: never waits on a FIFO that stands in its place. */
char *file_read(int dir, const char *path, size_t limit);

/* As file_read, but follows no symlink. After a failure the buffer has no data. */
struct buffer file_load(int dir, const char *path, size_t limit);

/* Writes to a kernel control file, in the single write that such files need. */
int file_write(int dir, const char *path, const char *text);

/* Makes a new file with these contents. */
int file_create(int dir, const char *path, const char *text, mode_t mode);

DIR *dir_open(int parent, const char *path);

/* The next entry other than "." and "..". After NULL, errno is 0 only if that was the end. */
struct dirent *dir_next(DIR *dir);

/* Its DT_* type, also on a file system that does not list types. */
int dir_entry_type(DIR *dir, const struct dirent *entry);

/* Has these DN_* events in a directory raise a signal. Takes the descriptor, and returns it or -1.
 */
int dir_watch(int dir, int signal, unsigned events);

#define for_each_entry(entry, dir) for (struct dirent * entry; (dir) && ((entry) = dir_next(dir));)

/* Closes every descriptor above 2 but these, which it sorts. Negative entries are ignored. */
int fd_close_others(int *keep, size_t count);

/* Points 0, 1 and 2 at /dev/null. */
int fd_silence_standard(void);

/* Raises the soft limit on descriptors to the hard one, and returns it. */
size_t fd_raise_limit(void);

/* A descriptor of our own for a terminal, non-blocking where that can be had. */
int fd_reopen_terminal(int fd);
size_t fd_unread_bytes(int pipe);
bool file_is_same(int dir, const char *path, int other_dir, const char *other_path);

#define fd_same_file(left, right) file_is_same(left, "", right, "")

/* Closes an array of descriptors, and frees it. */
void fd_close_all(struct buffer *fds);
