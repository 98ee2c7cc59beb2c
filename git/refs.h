/* Refs as git's files backend stores them: a loose file, or else a line in packed-refs. */
#pragma once

#include "base/buffer.h"

/* Whether it is what a loose ref or HEAD holds: an object's id, or the name of another ref. */
bool ref_is_value(struct buffer text);
bool ref_is_name(const char *name);

/* Calls back with the path from `top` of each loose ref beneath a directory. */
typedef void loose_visitor(const char *path, struct buffer value, void *context);
void refs_walk_loose(int top, const char *dir, loose_visitor *visit, void *context);

struct packed_ref {
	const char *name, *id;
	size_t begin, end; /* of its lines in the file */
};

struct packed_refs {
	struct buffer text, words;
	struct buffer refs; /* an array of packed_ref, by name */
	bool malformed;
};

/* Takes the text. */
struct packed_refs packed_refs_parse(struct buffer text);
const struct packed_ref *packed_refs_find(const struct packed_refs *packed, const char *name);

/* Appends its text without the lines of some of its refs, an array which it sorts. */
void packed_refs_without(const struct packed_refs *packed, struct buffer *refs, struct buffer *out);
void packed_refs_free(struct packed_refs *packed);

#define auto_packed_refs CLEANUP(packed_refs_free) struct packed_refs
