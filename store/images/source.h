/* What an OCI layout or a `docker save` directory says of its image. */
#pragma once

#include "base/arena.h"
#include "base/json.h"

enum { MAX_LAYERS = 128 };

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
			 struct sbx_error *err);
