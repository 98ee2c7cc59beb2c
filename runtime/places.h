/* Where sbx's own files are. */
#pragma once

#include <limits.h>

#include "base/buffer.h"

/* The folder above the `bin` or `libexec` that holds this program. */
int places_prefix(char prefix[PATH_MAX], struct sbx_error *err);

/* Every folder in which this user's sandboxes may keep their state; the first is the one to use. */
void places_list_state(struct buffer *folders);

/* Where the store is, for the caller to free. NULL without a home folder. */
char *places_store(void);

/* Opens a state folder, making it if need be, and checks that it is this user's alone. */
int places_open_state(const char *folder, struct sbx_error *err);
