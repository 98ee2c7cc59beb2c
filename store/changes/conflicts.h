/* What the host has done meanwhile to the paths that the sandbox changed. */
#pragma once

#include "store/changes/changes.h"

enum { MAX_MERGED_BYTES = 512 << 20 };

/* What the host had at a path before either side changed it. */
struct base {
	mode_t mode;         /* 0 if it had nothing, or that is not known */
	struct buffer bytes; /* has no data if they are not known */
	bool exact;          /* it was kept from the host's file, and not taken from an index */
};

struct base conflicts_find_base(struct changes *changes, const char *path);

/* Whether the times show that the host may have changed it. */
bool conflicts_are_possible(struct changes *changes, const struct change *change);

/* For such a change: drops it, merges it, or notes its conflict. */
void conflicts_resolve(struct changes *changes, struct change *change);

/* Around the steps of an `apply`, so that a later one does not take them for the host's. */
int conflicts_note_beginning(struct changes *changes, struct sbx_error *err);
int conflicts_note_end(struct changes *changes, struct sbx_error *err);
