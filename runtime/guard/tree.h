/* What the guard's parts do to the host's trees. */
#pragma once

#include "runtime/guard/guard.h"

/* Lists the tops of the writable grants, and the directories from there to where sbx was started.
 */
void tree_list_tops(const struct guard *guard, struct buffer *dirs);

/* Lists the directories directly beneath the tops of the writable grants. */
void tree_list_children(const struct guard *guard, struct buffer *dirs);

/* Has these DN_* events in a directory bring a sweep, if the guard is armed. */
void tree_watch(struct guard *guard, const char *dir, unsigned events);
void tree_unwatch(struct guard *guard);

/* Renames a path that the sandbox may have planted, and says so. Returns whether it is gone. */
bool tree_set_aside(struct guard *guard, const char *path, enum reason reason);

/* Counts a repair, and ends a sandbox that plants the same thing over and over. */
void tree_note_repair(struct guard *guard, const char *path, enum reason reason, const char *aside);

/* Writes a file where one has been set aside, as the owner of its directory. */
void tree_put_back(const char *path, struct buffer text);
