/* What git had in a cow workspace when the sandbox began. It is noted by the supervisor. */
#pragma once

#include "store/registry.h"

/*
 * Writes each ref of some git directories to STORE_REFS, in the form of packed-refs. A name is "L"
 * for a loose ref or "P" for a packed one, and then its path from the workspace.
 */
int start_note_refs(const struct registry_entry *entry, const struct buffer *gitdirs);

/*
 * Keeps the base of each tracked file that differs from an index, and then the index itself, as
 * STORE_INDEX: it is the base of all the others. This takes as long as `git status`. `prefix` is
 * the workspace's path in the work tree, with a slash unless it is empty.
 */
void start_note_files(const struct registry_entry *entry, int index, const char *prefix);
