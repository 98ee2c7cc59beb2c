/*
 * Calls a function when a descriptor is ready. A loop is nothing but an epoll descriptor, so it
 * can itself be polled from someone else's event loop.
 */
#pragma once

#include <signal.h>
#include <stdint.h>
#include <sys/epoll.h>

#include "base/scope.h"

struct watch;
typedef void watch_handler(struct watch *watch);

struct watch {
	int loop, fd;
	uint32_t events; /* 0 while the loop does not hold it */
	watch_handler *ready;
};

static inline struct watch watch_of(int loop, int fd, watch_handler *ready)
{
	return (struct watch){ .loop = loop, .fd = fd, .ready = ready };
}

int loop_open(void);

/*
 * Handles one event, so that a handler may free any watch. Returns 1, or 0 if none came in time.
 * A negative time waits for ever.
 */
int loop_step(int loop, int timeout_ms);

/* Chooses the events to wait for; 0 is none. EPERM means a file that is always ready. */
int watch_set(struct watch *watch, uint32_t events);
void watch_close(struct watch *watch);

/* Makes a watch fire after this long, until it is set again; 0 is never. Its fd starts as -1. */
int timer_set(struct watch *timer, uint64_t ms);

/* Blocks these signals, and makes the watch fire when one is pending. */
int signals_watch(struct watch *watch, sigset_t set);

/* The next pending signal, or 0. */
int signals_next(struct watch *watch);

uint64_t clock_now_us(void);
