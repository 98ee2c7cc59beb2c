/* The list of mounts while it is being planned. */
#pragma once

#include "runtime/plan/plan.h"

struct view {
	struct plan *plan;
	struct arena *arena;
	size_t granted; /* the first mounts, which the policy asked for */
	/* Host paths. */
	struct buffer sealed, hidden;    /* by the policy */
	struct buffer gitdirs, mirrored; /* all that show; and those that have a mirror */
	struct buffer prefixes;          /* of toolchains, where tools keep settings too */
	struct buffer bundles;           /* of certificates, shown so far */
	bool has_npm_prefix;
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
#define view_join(view, dir, name) view_printf(view, "%s/%s", dir, name)
const char *view_parent_of(struct view *view, const char *path);
bool view_holds(struct view *view, const char *dir, const char *name);
const char *view_clean_copy(struct view *view, const char *path);
void view_add(struct view *view, struct mount_op op);
#define view_mount(view, ...) view_add(view, (struct mount_op){ __VA_ARGS__ })
void view_add_bind(struct view *view, const struct resolved *source, struct mount_op op);

/* A part of the default view, which gives way to whatever the policy puts in its place. */
bool view_add_default(struct view *view, struct mount_op op);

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

/* Keeps the symlinks that led to a path from being changed. */
void view_seal_symlinks(struct view *view, const struct resolved *place);

/* Has the guard look after a path, and mounts its private copy or its seal if it `exists`. */
void view_watch(struct view *view, struct watched watched, bool exists);

/* Puts a mirror over a git directory wherever that could be written. Takes its lists. */
void view_mirror(struct view *view, struct repository repository);

/* Shows a text in place of a file of the host's, wherever that shows and has no mirror. */
void view_mask(struct view *view, const char *path, const char *text);
void view_hint(struct view *view, enum reason reason, const char *path, const char *option);

#define view_is_in_gitdir(view, path) path_in_any(&(view)->gitdirs, path)

/* What is left of a host path below a bind's source, or NULL if the bind does not show it. */
const char *view_shown_by(const struct mount_op *op, const char *path);

/* Whether a sandbox could see, and write, this host path. */
bool view_shows(const struct view *view, const char *path);
bool view_can_write(const struct view *view, const char *path);

/* Whether a file of the caller's, which does not show, can be copied to its place in the private
 * home. */
bool view_can_bring(const struct view *view, const char *path);

/* As view_can_write, but not for a cow workspace. */
#define view_writes_through(view, path) (plan_find_writer((view)->plan, path) != NULL)

/* Pins the directories above each mount, and puts the list in order. */
int view_finish(struct view *view, struct sbx_error *err);
void view_free(struct view *view);
