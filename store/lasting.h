/* The homes and the caches that outlast their sandboxes. Each that is in use has a shared lock. */
#pragma once

#include "store/store.h"

/* The upper layer of one cache of a workspace, from the top of the store. */
struct store lasting_name_cache(const char *workspace, const char *target);

/* These make it if need be, and return its directory, locked. */
int lasting_open_home(const struct store *store, const char *name, struct sbx_error *err);
int lasting_open_caches(const struct store *store, const char *workspace, struct sbx_error *err);

/* A new array. `part` is STORE_HOMES or STORE_CACHES, whose name is their workspace's path. */
json_t *lasting_list(const char *part, struct sbx_error *err);
int lasting_remove(const char *part, const char *name, struct sbx_error *err);
