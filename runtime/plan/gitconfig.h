/* Calls back with each "section.name" of a git config file, in lower case, following includes. */
#pragma once

#include "runtime/plan/view.h"

struct git_reader {
	struct view *view;
	const char *gitdir;
	void (*found)(struct git_reader *reader, const char *name, const char *value);
	bool every_include; /* also those whose condition does not hold now */
};
void git_read_config(struct git_reader *reader, const char *path);
const char *git_expand_path(const struct git_reader *reader, const char *path, const char *base);
