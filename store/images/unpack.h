/* Unpacking one layer of an image. */
#pragma once

#include "base/buffer.h"
#include "base/text.h"

enum { DIGEST_ROOM = 65 };

struct unpacking {
	int source;  /* a tar archive, perhaps compressed */
	int target;  /* an empty directory */
	bool ranged; /* owners are kept; otherwise all is the caller's */
	uint64_t max_bytes;
	const char *label; /* for progress */
	bool has_digest;   /* which will show a cut, so it may be empty or lack its last padding */
	/* What it found. */
	char packed_digest[DIGEST_ROOM], digest[DIGEST_ROOM];
	uint64_t bytes;
};

int unpack(struct unpacking *unpacking, struct sbx_error *err);

struct sha256_ctx;
void digest_finish(struct sha256_ctx *hash, char hex[DIGEST_ROOM]);

static inline bool digest_is_sound(const char *hex)
{
	return hex && strlen(hex) == DIGEST_ROOM - 1 && text_has_only(hex, HEX_DIGITS);
}
