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

/* For a helper: joins the user and mount namespaces, as the commands' user. */
int overmounts_enter(const struct sandbox *sandbox, struct sbx_error *err);

/* The two halves of that. */
int overmounts_enter_users(const struct sandbox *sandbox, struct sbx_error *err);
int overmounts_enter_mounts(const struct sandbox *sandbox, struct sbx_error *err);

/* Mounts each that has fallen off, or that is no longer dormant. */
int overmounts_restore(struct sandbox *sandbox, struct sbx_error *err);
void overmounts_close(struct overmounts *overmounts);

/* Whether the sandbox has anything but an empty directory at that path. */
bool overmounts_has_content(const struct sandbox *sandbox, const char *path);
