/* Reads and edits the text of git's config files, as git-config(1) describes them. */
#pragma once

#include "base/arena.h"
#include "base/json.h"

enum { GITCONFIG_MAX_BYTES = 4 << 20 };

struct gitconfig_setting {
	const char *key;   /* "section.subsection.name", with the section and name in lower case */
	const char *value; /* NULL for a bare name, which means true */
	size_t begin, end; /* in the text */
	size_t header, header_end; /* of its section */
};

struct gitconfig {
	const char *text;
	struct gitconfig_setting *settings;
	size_t count;
	bool malformed; /* git would refuse it. The settings ahead of the fault are there */
};

#define for_each_setting(setting, config)                            \
	for (struct gitconfig_setting *setting = (config)->settings; \
	     (setting) && (setting) < (config)->settings + (config)->count; (setting)++)

/* An empty buffer is an empty config. The text must outlive the result. */
struct gitconfig gitconfig_parse(struct arena *arena, struct buffer text);

/* The last value of a key, or NULL. A bare name gives "true". */
const char *gitconfig_get(const struct gitconfig *config, const char *key);
bool gitconfig_is_true(const char *value);

/* A new object with an array of values for each key. A bare name is null. */
json_t *gitconfig_map(const struct gitconfig *config);

/* Appends a setting, with a header unless `previous`, the key before it, has the same one. */
void gitconfig_print(struct buffer *out, const char *previous, const char *key, const char *value);

/* Appends the text with each key of a map set to the map's values. All else stays as it is. */
void gitconfig_edit(const struct gitconfig *config, const json_t *edits, struct buffer *out);
