/* What the steps of `apply` share with its check for conflicts. */
#pragma once

#include <libgen.h>

#include "tools/sbx-store/store.h"

struct application {
	struct call *call;
	struct changes changes;
	const char *json;
	json_t *touched;     /* paths, each with the ctime that we left it with, or 0 until then */
	const char *unmoved; /* the last directory that was found to be in its place */
	struct stat owner;   /* of the workspace */
};

static inline const char *parent_of(struct changes *changes, const char *path)
{
	return dirname(arena_printf(&changes->arena, "%s", path));
}

/* Fails if the host has changed a chosen path. */
int conflicts_check(struct application *application, struct sbx_error *err);

/* Around the steps, so that they are not taken for the host's by a later `apply`. */
int conflicts_note_beginning(struct application *application, struct sbx_error *err);
int conflicts_note_end(struct application *application, struct sbx_error *err);
