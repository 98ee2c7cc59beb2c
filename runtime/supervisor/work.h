/* Ties a piece of work, such as a command or an install, to whoever waits for its result. */
#pragma once

#include "runtime/protocol/result.h"

struct waiter {
	struct work *work; /* or NULL */
	void (*done)(struct waiter *waiter, struct sbx_result *result);
	void (*got_terminal)(struct waiter *waiter, int master); /* takes the descriptor */
};

struct work {
	struct waiter *waiter;                         /* or NULL */
	void (*signal)(struct work *work, int number); /* 0 cancels it */
};

/* Returned in place of 0 when the work must wait its turn: try again once other work has ended. */
enum { WORK_LATER = 1 };

static inline void work_await(struct work *work, struct waiter *waiter)
{
	work->waiter = waiter;
	waiter->work = work;
}

static inline void work_finish(struct work *work, struct sbx_result *result)
{
	struct waiter *waiter = work->waiter;

	work->waiter = NULL;
	if (waiter) {
		waiter->work = NULL;
		waiter->done(waiter, result);
	}
}

/* Cancels what it waits for, and hears no more of it. */
static inline void waiter_leave(struct waiter *waiter)
{
	if (waiter->work) {
		waiter->work->waiter = NULL;
		waiter->work->signal(waiter->work, 0);
	}
	waiter->work = NULL;
}
