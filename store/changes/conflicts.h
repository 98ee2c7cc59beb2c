/* Whether the host has changed what `apply` is about to. */
#pragma once

#include "store/changes/changes.h"

/* Fails if the host has changed a chosen path. `top` is the workspace as it is now. */
int conflicts_check(struct changes *changes, const struct stat *top, struct sbx_error *err);

/* Around the steps of an `apply`, so that a later one does not take them for the host's. */
int conflicts_note_beginning(struct changes *changes, struct sbx_error *err);
int conflicts_note_end(struct changes *changes, struct sbx_error *err);
