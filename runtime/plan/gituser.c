/* Makes a ~/.gitconfig for the sandbox. Includes are written out, where their outcome is known. */
#include "runtime/plan/gituser.h"

#include <fnmatch.h>

#include "base/fd.h"
#include "git/settings.h"
#include "runtime/plan/gitconfig.h"
#include "runtime/plan/gitgrant.h"

#define FILES_DIR ".gitconfig.d"

/* Settings whose values are files, and where git looks for each by default. */
static const struct named_file {
	const char *key, *name;
	bool has_default;
} named_files[] = {
	{ "core.excludesfile", "ignore", true },
	{ "core.attributesfile", "attributes", true },
	{ "commit.template", "template" },
};

struct user_config {
	struct git_reader reader;
	const char *gitdir, *home, *dir; /* the last is of the file in hand */
	struct buffer text;
	const char *previous, *signing_key;
	const char *files[COUNT(named_files)];
	bool signs;
	int depth;
};

static const char *add_file(struct user_config *config, const char *name, const char *text)
{
	struct view *view = config->reader.view;
	const char *path = view_clean_copy(view, view_printf(view, "%s/%s", config->home, name));

	view_add_default(view, (struct mount_op){ MOUNT_FILE, path, view_copy(view, text) });
	return path;
}

static void add_setting(struct user_config *config, const char *key, const char *value)
{
	const struct plan *plan = config->reader.view->plan;

	config->previous = settings_show_one(&config->text, config->previous, key, value,
					     SETTINGS_KNOWN | plan->git_filter |
						     (plan->image ? SETTINGS_FOREIGN : 0));
}

/* The sandbox may have the repository at another path, so git could not tell there. */
static bool holds_here(const struct user_config *config, const char *key)
{
	struct view *view = config->reader.view;
	const char *folded = text_after(key, "includeif.gitdir/i:");
	const char *pattern = folded ? folded : text_after(key, "includeif.gitdir:");
	int length = pattern ? (int)(strlen(pattern) - strlen(".path")) : 0;

	if (!length || !config->gitdir)
		return !strcmp(key, "include.path");
	pattern =
		view_printf(view, "%.*s%s", length, pattern, pattern[length - 1] == '/' ? "*" : "");
	pattern = text_after(pattern, "./") ? view_printf(view, "%s%s", config->dir, pattern + 1)
					    : git_expand_path(view, pattern, "*");
	return fnmatch(pattern, config->gitdir, folded ? FNM_CASEFOLD : 0) == 0;
}

static void add_conditional(struct user_config *config, const char *key, const char *path)
{
	struct user_config inner = { config->reader, config->gitdir, config->home,
				     .depth = config->depth + 1 };
	int number = inner.reader.files_read;

	git_read_config(&inner.reader, path);
	config->reader.files_read = inner.reader.files_read;
	if (inner.text.size) {
		gitconfig_print(
			&config->text, config->previous, key,
			add_file(config, text_of(FILES_DIR "/%d", number).text, inner.text.data));
		config->previous = key;
	}
	buffer_free(&inner.text);
}

static bool take_setting(struct git_reader *reader, const char *key, const char *value)
{
	struct user_config *config = CONTAINER_OF(reader, struct user_config, reader);

	if (git_is_include(key) && value && *value) {
		if (holds_here(config, key))
			return true;
		add_conditional(config, key, value);
		return false;
	}
	for_each_row(file, named_files)
		if (!strcmp(key, file->key)) {
			config->files[file - named_files] = value ? value : "";
			return false;
		}
	if (!strcmp(key, "commit.gpgsign"))
		config->signs = gitconfig_is_true(value ? value : "true");
	if (!strcmp(key, "user.signingkey"))
		config->signing_key = value;
	if (strcmp(key, "init.templatedir") != 0)
		add_setting(config, key, value);
	return false;
}

static void note_file(struct git_reader *reader, const char *path,
		      UNUSED const struct gitconfig *file)
{
	CONTAINER_OF(reader, struct user_config, reader)->dir = view_parent_of(reader->view, path);
}

static void add_named_file(struct user_config *config, const struct named_file *file)
{
	struct view *view = config->reader.view;
	const char *named = config->files[file - named_files];
	char usual[PATH_MAX];

	if (!named && file->has_default &&
	    path_in_xdg(usual, "XDG_CONFIG_HOME", view->plan->home, ".config",
			text_of("git/%s", file->name).text))
		named = usual;
	if (!named)
		return;

	const char *path = git_expand_path(view, named, ".");
	auto_free char *text = *path == '/' ? file_read(AT_FDCWD, path, GITCONFIG_MAX_BYTES) : NULL;

	if (text && trust_is_safe(&view->plan->untrusted, path))
		add_setting(config, file->key,
			    add_file(config, text_of(FILES_DIR "/%s", file->name).text, text));
	else if (text || *path != '/')
		add_setting(config, file->key, named);
}

/* The policy must have let in an agent, or the key itself. */
static bool can_sign(struct view *view, const char *key)
{
	for_each_string(entry, policy_list(view->plan->policy, KEY_ENV))
		if (text_matches("SSH_AUTH_SOCK* GNUPGHOME*", entry))
			return true;
	return view_binds(view, view->granted,
			  view_printf(view, "%s/.gnupg/S.gpg-agent", view->plan->home)) ||
	       view_shows(view, view_printf(view, "%s/.gnupg", view->plan->home)) ||
	       (key && strchr("/~", *key) && view_shows(view, git_expand_path(view, key, "/")));
}

/* ssh-keygen finds the key in the agent by its public half, and tries NAME.pub for a name. */
static void bring_public_key(struct view *view, const char *key)
{
	if (!key || !strchr("/~", *key) || !*key)
		return;

	const char *path = view_printf(view, "%s%s", git_expand_path(view, key, "/"),
				       text_matches("*.pub", key) ? "" : ".pub");
	auto_free char *text =
		view_can_bring(view, path) ? file_read(AT_FDCWD, path, GITCONFIG_MAX_BYTES) : NULL;

	if (text && text_matches("ssh-* ecdsa-* sk-*", text))
		view_add_default(view, (struct mount_op){ MOUNT_FILE, view_clean_copy(view, path),
							  view_copy(view, text) });
}

static struct user_config read_settings(struct view *view, const char *gitdir, const char *home)
{
	struct user_config config = { { view, take_setting, note_file }, gitdir, home };

	git_read_own_config(&config.reader);
	for_each_row(file, named_files)
		add_named_file(&config, file);
	return config;
}

void gituser_show(struct view *view, const char *gitdir, const char *home)
{
	struct plan *plan = view->plan;
	size_t mounts = plan->rootfs.count;

	plan->git_filter = SETTINGS_UNSIGNED;

	struct user_config config = read_settings(view, gitdir, home);
	auto_buffer text =
		gitdir ? file_load(AT_FDCWD,
				   view_join(view, git_common_dir(view, gitdir), "config"),
				   GITCONFIG_MAX_BYTES)
		       : (struct buffer){ 0 };
	struct gitconfig own = gitconfig_parse(view->arena, text);
	const char *signs = gitconfig_get(&own, "commit.gpgsign"),
		   *key = gitconfig_get(&own, "user.signingkey");

	plan->signs_commits = signs ? gitconfig_is_true(signs) : config.signs;
	if (can_sign(view, key ? key : config.signing_key)) {
		plan->git_filter = 0;
		plan->rootfs.count = mounts;
		bring_public_key(view, key ? key : config.signing_key);
		buffer_free(&config.text);
		config = read_settings(view, gitdir, home);
	}
	if (config.text.failed)
		error_set(&view->failure, ENOMEM, "out of memory");
	else if (config.text.size)
		add_file(&config, ".gitconfig", config.text.data);
	buffer_free(&config.text);
}
