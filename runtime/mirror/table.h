/* The paths that a mirror knows of, and how it finds those that have changed. */
#pragma once

#include "runtime/mirror/sides.h"

struct mirrored *table_find(const struct mirror *mirror, const char *path);

/* A new entry, which is due. table_find sees it only after table_sort. */
struct mirrored *table_add(struct mirror *mirror, const char *path, enum git_part part);

/* Takes in the entries that were added, and frees those that were dropped. */
void table_sort(struct mirror *mirror);
void table_clear(struct mirror *mirror);

struct git_path table_classify(const struct mirror *mirror, const char *path);

/* Whether the path lies at or beneath one in a list, such as `shared`. */
bool table_is_within(const struct buffer *paths, const char *path);

/* Marks each entry that may have changed as due, and adds the new ones. */
int table_scan(struct mirror *mirror, unsigned sides, struct sbx_error *err);

static inline size_t table_count(const struct mirror *mirror)
{
	return (mirror->entries.size + mirror->added.size) / sizeof(struct mirrored *);
}
