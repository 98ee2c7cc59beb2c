/* Whole reads and writes, and control over which descriptors a process keeps. All set errno. */
#pragma once

#include <fcntl.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/buffer.h"

#define fd_dup(fd) fcntl(fd, F_DUPFD_CLOEXEC, 3)

int fd_write_all(int fd, const void *data, size_t size);

/* Everything up to the end, NUL-terminated, for the caller to free. EFBIG past the limit. */
char *fd_read_all(int fd, size_t limit, size_t *size);

/* A memory file that holds these bytes, ready to be read. */
int fd_of_memory(const void *data, size_t size);

/* Copies until the end, or this many bytes, in constant memory. */
int fd_copy(int from, int to, uint64_t max);

/* As fd_read_all, of a regular file: never waits on a FIFO that stands in its place. */
char *file_read(int dir, const char *path, size_t limit);

/* Writes to a kernel control file, in the single write that such files need. */
int file_write(int dir, const char *path, const char *text);

/* Makes a new file with these contents. */
int file_create(int dir, const char *path, const char *text, mode_t mode);

DIR *dir_open(int parent, const char *path);

/* The next entry other than "." and "..". After NULL, errno is 0 only if that was the end. */
struct dirent *dir_next(DIR *dir);

/* Closes every descriptor above 2 but these, which it sorts. Negative entries are ignored. */
int fd_close_others(int *keep, size_t count);

/* Opens /dev/null on whichever of 0, 1 and 2 is closed, so that no other file lands there. */
int fd_fill_standard(void);

/* Points 0, 1 and 2 at /dev/null. */
int fd_silence_standard(void);

/* Raises the soft limit on descriptors to the hard one, and returns it. */
size_t fd_raise_limit(void);

/* A descriptor of our own for a terminal, non-blocking where that can be had. */
int fd_reopen_terminal(int fd);
size_t fd_unread_bytes(int pipe);
bool fd_same_file(int left, int right);

/* Closes an array of descriptors, and frees it. */
void fd_close_all(struct buffer *fds);
