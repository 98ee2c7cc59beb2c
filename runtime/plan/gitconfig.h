/* Reads git's config files for the plan, with those that they include. */
#pragma once

#include "git/config.h"
#include "runtime/plan/view.h"

struct git_reader {
	struct view *view;
	/* Is given includes too, with absolute paths, and returns whether to read those. */
	bool (*setting)(struct git_reader *reader, const char *key, const char *value);
	void (*file)(struct git_reader *reader, const char *path, const struct gitconfig *config);
	int files_read;
};

/* `file` is also called for one that does not exist. */
void git_read_config(struct git_reader *reader, const char *path);

/* The caller's own files, and then the settings in the environment. */
void git_read_own_config(struct git_reader *reader);

const char *git_expand_path(struct view *view, const char *path, const char *base);

#define git_is_include(key) text_matches("include.path includeif.*.path", key)
