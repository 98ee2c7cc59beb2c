/* The parts of planning, as they see each other. Most of it is working out the mounts. */
#pragma once

#include "base/path.h"
#include "runtime/plan/plan.h"

struct view {
	struct plan *plan;
	struct arena *arena;
	size_t granted; /* the first mounts, which the policy asked for */
	const char *passwd,
		*group;   /* placeholders for the host's files, or NULL where those will do */
	bool withholding; /* in a cow workspace, what would be sealed is only kept from `apply` */
	struct sbx_error failure; /* the first, from steps that otherwise just go on */
};

/* account.c: who commands are, and where their home is. */
int plan_account(struct view *view, struct sbx_error *err);

/* layout.c: the whole list of mounts. */
int plan_layout(struct view *view, struct sbx_error *err);
bool layout_is_system(const char *path);
bool layout_holds_system(const char *path);

/* grants.c. The workspace comes first in the list. */
int grant_workspace(struct view *view, struct sbx_error *err);
int grant_list(struct view *view, enum key key, struct sbx_error *err);

/* plan.c: goes on without a control where the policy permits that. The error says why it must. */
int plan_do_without(struct plan *plan, unsigned controls, struct sbx_error *err);

/* image.c */
int image_read(struct plan *plan, struct sbx_error *err);
int image_plan_account(struct plan *plan, struct sbx_error *err);
void image_add_root(struct view *view);

/* programs.c */
int plan_programs(struct view *view, struct sbx_error *err);

/* toolchains.c */
void plan_toolchains(struct view *view);

/* git.c: the repository of a linked worktree; covers on what git runs; ~/.gitconfig or NULL. */
const char *git_grant(struct view *view);
void git_protect(struct view *view, const char *gitdir);
const char *git_identity(struct view *view, const char *gitdir);

/* gitconfig.c: calls back with each "section.name" in lower case, following includes. */
struct git_reader {
	struct view *view;
	const char *gitdir;
	void (*found)(struct git_reader *reader, const char *name, const char *value);
	bool every_include; /* also those whose condition does not hold now */
};
void git_read_config(struct git_reader *reader, const char *path);
const char *git_expand_path(const struct git_reader *reader, const char *path, const char *base);

/* trust.c */
int trust_list(const struct policy *policy, struct buffer *untrusted, struct sbx_error *err);
bool trust_doubts(const struct buffer *untrusted, const char *path);
/* As path_resolve, but refuses a link that lies in an untrusted tree. */
int trust_resolve(const struct buffer *untrusted, const char *path, struct resolved *out,
		  struct sbx_error *err);

/*
 * view.c. Takes the status of a look at a path, and says whether it is there. A failure other than
 * its absence stops the start: what cannot be seen cannot be protected.
 */
bool view_found(struct view *view, int status, const char *path);
const char *view_clean_copy(struct view *view, const char *path);
void view_add(struct view *view, struct mount_op op);
void view_add_bind(struct view *view, const struct resolved *source, struct mount_op op);

/* Whether one of the first `count` mounts shows the host's files at this path inside. */
bool view_binds(const struct view *view, size_t count, const char *target);

/* Makes the links that led to a bind lead there inside too. */
void view_add_symlinks(struct view *view, const struct resolved *source);

/* Puts a cover on a host path wherever it shows, and seals the links that lead to it. */
int view_overmount(struct view *view, const char *path, enum mount_kind kind,
		   struct sbx_error *err);

/* Seals a host path if it exists, and otherwise has it set aside should it appear. */
void view_seal_or_forbid(struct view *view, const char *path);

/* Has a host path set aside should it appear, or in a cow workspace left out by `apply`. */
void view_forbid(struct view *view, const char *path);

/* Whether a sandbox could write at this host path. */
bool view_can_write(const struct view *view, const char *path);

/* Pins the directories above each mount, and puts the list in order. */
int view_finish(struct view *view, struct sbx_error *err);
