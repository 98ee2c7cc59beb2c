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

/* Walks a number of items, and a whole array. */
#define for_each_of(item, items, count) \
	for (__typeof__(&*(items)) item = (items); (item) && (item) < (items) + (count); (item)++)
#define for_each_row(row, table) for_each_of(row, table, COUNT(table))

/* Walk a LIST and a TAILQ whose links are called `siblings`. The current item may be freed. */
#define for_each_linked(item, first, NEXT)                      \
	for (__typeof__(&*(first)) item = (first), item##_next; \
	     (item) && (item##_next = NEXT(item, siblings), true); (item) = item##_next)
#define for_each_listed(item, list) for_each_linked(item, LIST_FIRST(list), LIST_NEXT)
#define for_each_queued(item, queue) for_each_linked(item, TAILQ_FIRST(queue), TAILQ_NEXT)

/* Prints into an array, and cuts the text to fit. */
#define print_into(array, ...) snprintf(array, sizeof(array), __VA_ARGS__)
#define WORDS(...) ((const char *[]){ __VA_ARGS__, NULL })
#define COMPARE(left, right) (((left) > (right)) - ((left) < (right)))
#define NANOSECONDS(time) ((time).tv_sec * 1000000000LL + (time).tv_nsec)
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

static inline void fd_close_pair(int (*ends)[2])
{
	fd_close(&(*ends)[0]);
	fd_close(&(*ends)[1]);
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

/* Defines FUNCTION_at, with which CLEANUP can call a function that takes a pointer. */
/* clang-format off */
#define DEFINE_CLEANUP(type, function) \
	static inline void function##_at(type **at) { if (*at) function(*at); }
DEFINE_CLEANUP(DIR, closedir)
DEFINE_CLEANUP(FILE, fclose)
/* clang-format on */

#define auto_fd CLEANUP(fd_close) int
#define auto_pair(ends) CLEANUP(fd_close_pair) int ends[2] = { -1, -1 }
#define auto_free CLEANUP(pointer_free)
#define auto_dir CLEANUP(closedir_at) DIR *
#define auto_file CLEANUP(fclose_at) FILE *
