/* Starting processes in ways that libc has no call for. For single-threaded callers only. */
#pragma once

#include <linux/sched.h>
#include <stdint.h>
#include <sys/types.h>

/*
 * As fork, with CLONE_* flags, and into a cgroup unless that is -1. The cookie goes to the kernel
 * in an argument that it ignores, where a seccomp filter can see it.
 */
pid_t process_fork(uint64_t flags, int cgroup, uint64_t cookie);

/* As vfork, with CLONE_* flags: runs a function that needs next to no stack in a child. */
pid_t process_vfork(int (*function)(void *), void *argument, int flags);

/* Waits for a child. Returns its wait status, or -1. */
int process_reap(pid_t pid);

/* Gives every signal its default action, and blocks none. */
void process_reset_signals(void);
