/* Where sbx's own files are. */
#pragma once

#include <limits.h>

#include "base/buffer.h"

/* The directory above the `bin` or `libexec` that holds this program. */
int paths_prefix(char prefix[PATH_MAX], struct sbx_error *err);

/* Every directory in which this user's sandboxes may keep their state; the first is the one to use.
 */
void paths_list_state(struct buffer *dirs);

/* Where the store is, for the caller to free. NULL without a home directory. */
char *paths_store(void);

/* Opens a state directory, making it if need be, and checks that it is this user's alone. */
int paths_open_state(const char *dir, struct sbx_error *err);
