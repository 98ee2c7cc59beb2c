/*
 * Gives a new file the group and the ACL of an old one. `apply` runs in a user namespace, where
 * other people's ids have no numbers, so a process outside it does that.
 */
#pragma once

#include "base/process.h"

struct access_helper {
	struct helper helper;
	int channel; /* -1 for root, who needs none */
};

int access_start(struct access_helper *access, struct sbx_error *err);
void access_stop(struct access_helper *access);

/* Both files must be open for reading or writing. Sets errno. */
int access_copy(const struct access_helper *access, int from, int to);
