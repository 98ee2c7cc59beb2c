/* Keeps protected and hidden paths that way while the host changes them. */
#pragma once

#include "base/channel.h"
#include "base/loop.h"
#include "rootfs/rootfs.h"

struct sandbox;

struct overmounts {
	struct rootfs root;
	int mounts;         /* the mount namespace */
	struct buffer dirs; /* the descriptors of those that are watched */
	struct watch notices;
};

int overmounts_watch(struct sandbox *sandbox, struct message *root, struct sbx_error *err);

/* Renames each of the plan's unexpected files that has come to exist, and reports it. */
void overmounts_move_unexpected(struct sandbox *sandbox);
void overmounts_close(struct overmounts *overmounts);
