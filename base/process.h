/* Processes and signals, where libc has no function for them. Only one thread may fork. */
#pragma once

#include <linux/sched.h>
#include <pthread.h>
#include <signal.h>
#include <sys/types.h>

#include "base/error.h"

/*
 * As fork, with CLONE_* flags, and into a cgroup unless that is -1. The cookie goes to the kernel
 * in an argument that it ignores, where a seccomp filter can see it.
 */
pid_t process_fork(uint64_t flags, int cgroup, uint64_t cookie);

/* As vfork, with CLONE_* flags: runs a function that needs next to no stack in a child. */
pid_t process_vfork(int (*function)(void *), void *argument, int flags);

/* Waits for a child. Returns its wait status, or -1. */
int process_reap(pid_t pid);

struct complaint {
	char text[600]; /* the first line that a program wrote to standard error */
};

/*
 * Runs a program to its end, in a directory unless that is -1. A bare name is looked up on PATH.
 * What it prints goes to our standard error. Returns its wait status, or -1 with errno.
 */
int process_run(const char *const *argv, const char *const *env, int dir,
		struct complaint *complaint);

sigset_t signals_of(const int *signals); /* the list ends with 0 */

#define SIGNALS(...) signals_of((const int[]){ __VA_ARGS__, 0 })

/* Gives every signal its default action, and blocks none. */
void process_reset_signals(void);

/* Keeps SIGPIPE from this thread for a while, without touching the handler. Safe in a library. */
struct sigpipe_hold {
	bool held; /* by us: it was not blocked before */
};
struct sigpipe_hold sigpipe_hold(bool needed);
void sigpipe_release(struct sigpipe_hold *hold);

/* A thread that does a piece of set-up in parallel. */
struct worker {
	int (*work)(struct worker *worker);
	pthread_t thread;
	pid_t tid;
	int status;
	struct sbx_error err;
};

int worker_start(struct worker *worker, int (*work)(struct worker *), struct sbx_error *err);

/* Returns its status once its thread, with whatever privilege that had, is wholly gone. */
int worker_finish(struct worker *worker, struct sbx_error *err);

typedef int helper_work(void *context, struct sbx_error *err);

/* A child that does one piece of work, in new namespaces if the CLONE_* flags say so. */
struct helper {
	pid_t pid;
	struct sbx_error *err; /* in memory that it shares */
};

/* It dies with its parent. */
int helper_start(struct helper *helper, uint64_t flags, helper_work *work, void *context,
		 struct sbx_error *err);
int helper_finish(struct helper *helper, struct sbx_error *err);
int helper_run(uint64_t flags, helper_work *work, void *context, struct sbx_error *err); /* both */
