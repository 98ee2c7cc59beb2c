/* xxHash does the work, from its header alone. */
#include "base/hash.h"

#include <time.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

uint64_t hash_bytes(const void *data, size_t size, uint64_t seed)
{
	return XXH3_64bits_withSeed(data, size, seed) | 1;
}

uint64_t hash_status(const struct stat *status)
{
	int64_t facts[] = { (int64_t)status->st_ino, status->st_size, NANOSECONDS(status->st_mtim),
			    NANOSECONDS(status->st_ctim) };
	/* Some file systems count whole seconds, or every second one. */
	int64_t changed_ns = facts[3] + (status->st_ctim.tv_nsec ? 0 : 2000000000);
	struct timespec now;

	clock_gettime(CLOCK_REALTIME_COARSE, &now);
	return changed_ns >= NANOSECONDS(now) ? 0 : hash_bytes(facts, sizeof(facts), 0);
}
