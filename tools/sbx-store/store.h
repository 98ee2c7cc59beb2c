/*
 * sbx-store: the verbs that work on what is kept on disk. It is a program of its own so that
 * libarchive and libgit2 stay off the start path. sbx-ctl and the library both run it.
 */
#pragma once

#include <sys/stat.h>

#include "store/store.h"
#include "tools/common/verbs.h"

verb_handler store_diff, store_apply, store_discard;
verb_handler image_import, image_pull, image_list, image_remove;

/* A record that a later sbx wrote is neither replaced nor removed. */
int image_check_format(const char *store, const char *file, struct sbx_error *err);

/* One path where the sandbox's view differs from the host's directory as it is now. */
struct change {
	const char *path;          /* from the workspace */
	struct stat before, after; /* a mode of 0 where there is nothing */
	const char *same_as; /* an earlier path that is a hard link to the same file, or NULL */
	bool withheld;       /* the host would run it, or it decides a later run's policy */
	bool in_replaced;    /* a directory above it stands in for the host's whole directory */
	bool chosen;
};

struct changes {
	struct arena arena;
	struct sandbox_id id;
	const char *store, *workspace;
	json_t *record;
	int dir, upper, host;
	struct change *all; /* in an order in which they can be made */
	size_t count;
	void *links;
	char temp[32]; /* the name of a file that apply is writing */
};

/* changes.c. However the first goes, changes_close is due. */
int changes_open(struct changes *changes, const char *wanted, struct sbx_error *err);
int changes_find(struct changes *changes, struct sbx_error *err); /* needs the owner's rights */
void changes_close(struct changes *changes);
bool changes_withhold(struct changes *changes, const struct change *change);
/* review.c: ends the sandbox, and takes its lock. */
int changes_seize(struct changes *changes, struct sbx_error *err);
const char *change_kind(const struct change *change);
json_t *change_describe(const struct change *change);

/* A file's bytes, or what a link says, for the caller to free. */
char *changes_read(int top, const char *path, const struct stat *status, size_t max, size_t *size,
		   struct sbx_error *err);

/* patch.c */
int patch_print(const struct changes *changes, struct sbx_error *err);

/* unpack.c */
enum {
	DIGEST_ROOM = 65
};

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
	return hex && strlen(hex) == DIGEST_ROOM - 1 && !hex[strspn(hex, "0123456789abcdef")];
}

/* source.c: what an OCI layout or a `docker save` directory says of its image. */
enum {
	MAX_LAYERS = 128
};

struct source_layer {
	const char *path;
	const char *packed_digest, *digest; /* in hex; the first may be NULL */
	json_int_t size;                    /* packed, or -1 */
};

struct source {
	json_t *config;
	struct source_layer *layers;
	size_t count;
};

bool source_is_image(int dir);
int source_read(int dir, const char *tag, struct source *source, struct arena *arena,
		struct sbx_error *err);
int source_open(int dir, const char *path, struct sbx_error *err);

/* A small file as a sandbox would see it, or NULL. The layers are unpacked, and lowest first. */
FILE *source_open_table(const int *layers, size_t count, const char *path);

/* Adds the image's user to its record. The tables are the image's own; either may be NULL. */
int source_describe_user(const struct source *source, FILE *users, FILE *groups, json_t *record,
			 struct arena *arena, struct sbx_error *err);
