/* The system calls that wait for the supervisor, so that they work as programs expect. */
#pragma once

#include "runtime/supervisor/sandbox.h"

/* Returns FILTER_GO_ON, or else what it is to give: 0, or an error's number. */
int paused_take(struct sandbox *sandbox, const struct seccomp_notif *call, const char *name);

bool paused_read(pid_t pid, uint64_t address, void *data, size_t size);
bool paused_read_text(pid_t pid, uint64_t address, char text[PATH_MAX]);

/* Gives one of the two paths of a system call from the sandbox's root. */
bool paused_read_path(const struct seccomp_notif *call, bool has_dirs, size_t which,
		      char whole[2 * PATH_MAX]);

/* Takes the symlinks out of such a path, but for its last part. Returns it, opened. */
int paused_resolve(const struct sandbox *sandbox, char path[2 * PATH_MAX], unsigned flags);
