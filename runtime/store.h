/*
 * What sandboxes keep on disk, in $XDG_DATA_HOME/sbx. No sandbox sees it. Each that needs to has a
 * folder, sandboxes/ID, which its supervisor keeps locked; an unlocked one is left over.
 */
#pragma once

#include "base/arena.h"

#define STORE_PACKAGES "packages"

/* Its path, free of links. Makes it if need be. */
const char *store_locate(struct arena *arena, struct sbx_error *err);

/* Makes a sandbox's folder, and returns the descriptor that holds its lock. */
int store_claim(const char *store, const char *id, struct sbx_error *err);

/* Removes a sandbox's folder, and lets go of it. */
void store_release(const char *store, const char *id, int *folder);

/* Removes the folders of supervisors that died. */
void store_sweep(const char *store);
