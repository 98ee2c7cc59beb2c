/* Which of git's settings a sandbox may see, and which of its own may reach the host. */
#pragma once

#include "git/config.h"

enum settings_filter {
	SETTINGS_KNOWN = 1 << 0, /* only sections that are known to be harmless */
	SETTINGS_UNSIGNED =
		1 << 1,            /* no key can be reached, so nothing that asks for a signature */
	SETTINGS_FOREIGN = 1 << 2, /* the caller's editor and pager are not there */
};

/* Appends a setting as a sandbox may see it, if at all. Returns the last key that was printed. */
const char *settings_show_one(struct buffer *out, const char *previous, const char *key,
			      const char *value, unsigned filter);

/* Appends a config as a sandbox may see it. Comments are left out, since they may hold tokens. */
void settings_show(const struct gitconfig *config, unsigned filter, struct buffer *out);

/* Whether a config's text, comments included, holds anything like a credential. */
bool settings_hold_credentials(const struct gitconfig *config);

/* Whether git runs this key's value as a command. */
bool settings_name_program(const char *key);

/* What is known of the repository whose settings are judged. Paths are the host's. */
struct settings_place {
	const char *gitdir, *worktree;  /* the second may be NULL */
	const struct buffer *untrusted; /* trees that the sandbox can write */
	const struct buffer *protected; /* repositories in them that it cannot configure */
	bool is_new, is_module;
	bool is_planned; /* its files are not on the host yet, so its work tree cannot be checked */
};

/* Whether a setting can neither run anything nor lead git to what does. `all` maps every key. */
bool settings_are_harmless(const struct settings_place *place, const json_t *all, const char *key);

struct settings_merge {
	json_t *edits; /* to make to the host's config */
	json_t *held;  /* the sandbox's other changes */
	json_t *lost;  /* its changes to keys that the host has changed too */
};

/*
 * Sorts the sandbox's changes, which lead from `base` to `theirs`. Both are as the sandbox sees
 * them. With no place, every change is an edit.
 */
struct settings_merge settings_merge(const struct settings_place *place, unsigned filter,
				     const struct gitconfig *host, const struct gitconfig *base,
				     const struct gitconfig *theirs);
void settings_merge_free(struct settings_merge *merge);

#define auto_settings_merge CLEANUP(settings_merge_free) struct settings_merge
