/* Quick hashes, to tell whether something has changed. They are no proof against forgery. */
#pragma once

#include <stdint.h>
#include <sys/stat.h>

#include "base/scope.h"

/* Never 0, which can thus stand for nothing. */
uint64_t hash_bytes(const void *data, size_t size, uint64_t seed);

/*
 * Differs once the file has changed. It is 0 for a file that changed so lately that another change
 * could leave the same times: the kernel stamps files by a clock that moves once a tick.
 */
uint64_t hash_status(const struct stat *status);
