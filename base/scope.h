/* Variables that release what they hold when their scope ends, and other small helpers. */
#pragma once

#include <dirent.h>
#include <errno.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, member) \
	((type *)(void *)((char *)(pointer)-offsetof(type, member)))
#define QUOTED(text) #text
#define AS_TEXT(macro) QUOTED(macro)
#define UNUSED __attribute__((unused))
#define CLEANUP(function) __attribute__((cleanup(function)))

static inline void fd_close(int *fd)
{
	int saved = errno;

	if (*fd >= 0)
		close(*fd);
	*fd = -1;
	errno = saved;
}

static inline int fd_take(int *fd)
{
	int taken = *fd;

	*fd = -1;
	return taken;
}

static inline void pointer_free(void *address)
{
	free(*(void **)address);
}

static inline void dir_close(DIR **dir)
{
	if (*dir)
		closedir(*dir);
}

static inline void file_close(FILE **file)
{
	if (*file)
		fclose(*file);
}

#define auto_fd CLEANUP(fd_close) int
#define auto_free CLEANUP(pointer_free)
#define auto_dir CLEANUP(dir_close) DIR *
#define auto_file CLEANUP(file_close) FILE *
