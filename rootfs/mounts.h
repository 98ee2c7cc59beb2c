/* The steps of mounts.c that a running sandbox needs again. */
#pragma once

#include "rootfs/rootfs.h"

/* These two set errno. */
int mounts_attach(int tree, int target);
int mounts_open_target(const struct rootfs *built, const struct mount_op *op);

/* The first only mounts. The second also makes the target and the contents. */
int mounts_make(const struct rootfs_plan *plan, const struct rootfs *built,
		const struct mount_op *op, struct sbx_error *err);
int mounts_apply(const struct rootfs_plan *plan, const struct rootfs *built,
		 const struct mount_op *op, struct sbx_error *err);
