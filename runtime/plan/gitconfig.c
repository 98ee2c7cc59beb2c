/* Finds git's settings where git-config(1) says that they are. A workspace's are hostile. */
#include "runtime/plan/gitconfig.h"

#include <ctype.h>

#include "base/fd.h"

enum { MAX_FILES = 64, MAX_VARIABLES = 1024 };

const char *git_expand_path(struct view *view, const char *path, const char *base)
{
	if (text_after(path, "~/"))
		return view_printf(view, "%s%s", view->plan->home, path + 1);
	return *path == '/' ? path : view_printf(view, "%s/%s", base, path);
}

static void take(struct git_reader *reader, const char *key, const char *value, const char *base)
{
	bool includes = value && *value && git_is_include(key);

	value = includes ? git_expand_path(reader->view, value, base) : value;
	if (reader->setting(reader, key, value) && includes)
		git_read_config(reader, value);
}

void git_read_config(struct git_reader *reader, const char *path)
{
	struct view *view = reader->view;

	if (reader->files_read++ >= MAX_FILES)
		return;

	auto_free char *text = file_read(AT_FDCWD, path, GITCONFIG_MAX_BYTES);

	/* What is no regular file holds no settings. */
	if (!text && errno != EINVAL && errno != ENXIO)
		view_found(view, -1, path);

	struct gitconfig config =
		gitconfig_parse(view->arena, text ? buffer_of(view_copy(view, text), strlen(text))
						  : (struct buffer){ 0 });

	if (reader->file)
		reader->file(reader, path, &config);
	for_each_setting(setting, &config)
		take(reader, setting->key, setting->value,
		     git_is_include(setting->key) ? view_parent_of(view, path) : NULL);
}

/* The section and the name are in any case, and what lies between them is exact. */
static void take_variable(struct git_reader *reader, const char *name, const char *value)
{
	char *key = view_copy(reader->view, name), *last = strrchr(key, '.');

	if (!last || !isalpha((unsigned char)last[1]) ||
	    !text_has_only(last + 1, ALPHANUMERIC "-") ||
	    key[strspn(key, ALPHANUMERIC "-")] != '.' || *key == '.' || strchr(key, '\n'))
		return;
	for (char *letter = key; *letter; letter++) {
		letter = *letter == '.' ? last : letter;
		*letter = (char)tolower((unsigned char)*letter);
	}
	take(reader, key, value, "/");
}

/* Takes the quotes off a word as git quotes it for a shell, and returns what follows. */
static char *unquote(char *word)
{
	char *out = word, *at = word;

	while (*at == '\'' || (*at == '\\' && at[1])) {
		size_t length = *at == '\\' ? 1 : strcspn(at + 1, "'");
		bool closed = *at == '\'' && at[1 + length];

		memmove(out, at + 1, length);
		out += length;
		at += 1 + length + closed;
	}
	if (out < at)
		*out = '\0';
	return at;
}

/* What `git -c` hands to the programs that it runs: 'KEY'='VALUE' or 'KEY=VALUE', with spaces. */
static void read_parameters(struct git_reader *reader, char *at)
{
	for (char *key; *(key = at + strspn(at, " ")) == '\'';) {
		char *value = NULL;

		if (*(at = unquote(key)) == '=')
			at = unquote(value = at + 1);
		else if ((value = strchr(key, '=')))
			*value++ = '\0';
		take_variable(reader, key, value);
	}
}

void git_read_own_config(struct git_reader *reader)
{
	const char *system = getenv("GIT_CONFIG_SYSTEM"), *global = getenv("GIT_CONFIG_GLOBAL");
	const char *count = getenv("GIT_CONFIG_COUNT"),
		   *parameters = getenv("GIT_CONFIG_PARAMETERS");
	const char *home = reader->view->plan->home, *start = reader->view->plan->start_dir;
	char path[PATH_MAX];

	if (system && *system && !gitconfig_is_true(getenv("GIT_CONFIG_NOSYSTEM")))
		git_read_config(reader, git_expand_path(reader->view, system, start));
	if (global && *global) {
		git_read_config(reader, git_expand_path(reader->view, global, start));
	} else if (!global) {
		path_in_xdg(path, "XDG_CONFIG_HOME", home, ".config", "git/config");
		git_read_config(reader, view_copy(reader->view, path));
		git_read_config(reader, view_printf(reader->view, "%s/.gitconfig", home));
	}
	for (long i = 0; count && i < MIN(strtol(count, NULL, 10), MAX_VARIABLES); i++) {
		const char *key = getenv(text_of("GIT_CONFIG_KEY_%ld", i).text);

		if (key)
			take_variable(reader, key, getenv(text_of("GIT_CONFIG_VALUE_%ld", i).text));
	}
	if (parameters)
		read_parameters(reader, view_copy(reader->view, parameters));
}
