/* The list of mounts while it is being planned. */
#pragma once

#include "runtime/plan/plan.h"

struct view {
	struct plan *plan;
	struct arena *arena;
	size_t granted;   /* the first mounts, which the policy asked for */
	bool withholding; /* in a cow workspace, what would be sealed is only kept from `apply` */
	struct sbx_error failure; /* the first, from steps that otherwise just go on */
};

/*
 * Takes the status of a system call on a path, and says whether the path exists. Any other failure
 * stops the start: what cannot be seen cannot be protected.
 */
bool view_found(struct view *view, int status, const char *path);
/* Text that lasts as long as the plan. */
#define view_printf(view, ...) arena_printf((view)->arena, __VA_ARGS__)
#define view_copy(view, text) arena_strdup((view)->arena, text)
const char *view_clean_copy(struct view *view, const char *path);
void view_add(struct view *view, struct mount_op op);
#define view_mount(view, ...) view_add(view, (struct mount_op){ __VA_ARGS__ })
void view_add_bind(struct view *view, const struct resolved *source, struct mount_op op);

/* Whether one of the first `count` mounts shows the host's files at this path inside. */
bool view_binds(const struct view *view, size_t count, const char *target);

/* Whether the policy has put a mount at exactly this path. */
bool view_is_taken(const struct view *view, const char *target);

/* Makes the symlinks that led to a bind lead there inside too. */
void view_add_symlinks(struct view *view, const struct resolved *source);

/* Overmounts a host path wherever it shows, and seals the symlinks that lead to it. */
int view_overmount(struct view *view, const char *path, enum mount_kind kind,
		   struct sbx_error *err);

/* Makes a host path read-only if it exists, and otherwise has it moved aside should it appear. */
void view_seal_or_forbid(struct view *view, const char *path);

/* Has a host path set aside should it appear, or in a cow workspace left out by `apply`. */
void view_forbid(struct view *view, const char *path);

/* Whether a sandbox could see, and write, this host path. */
bool view_shows(const struct view *view, const char *path);
bool view_can_write(const struct view *view, const char *path);

/* Pins the directories above each mount, and puts the list in order. */
int view_finish(struct view *view, struct sbx_error *err);
