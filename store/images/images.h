/* The images in the store. */
#pragma once

#include "store/store.h"

struct import_request {
	const char *name;
	const char *path;      /* of an archive or a directory, or "-" */
	const char *reference; /* or else where to pull it from */
	const char *tag;       /* which image of the source; NULL for the name's own tag */
	uint64_t max_bytes;    /* that a layer may unpack to */
	bool insecure, quiet;
};

/* Unless `quiet`, shows its progress on standard error. */
int images_import(struct import_request request, struct sbx_error *err);

/* A new array of their records. */
json_t *images_list(struct sbx_error *err);

/* Layers that are in use stay. */
int images_remove(char **names, struct sbx_error *err);

/* Refuses to replace or remove a record that a later sbx wrote. */
int images_check_format(const struct store *store, const char *name, struct sbx_error *err);
