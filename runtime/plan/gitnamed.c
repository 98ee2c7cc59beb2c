/* Every include counts, whatever its condition: a switch to another branch can make that true. */
#include "runtime/plan/gitnamed.h"

#include "git/settings.h"
#include "runtime/plan/review.h"

static bool note_setting(struct git_reader *reader, const char *key, const char *value)
{
	struct git_named *named = CONTAINER_OF(reader, struct git_named, reader);

	if (!value || !*value)
		return false;
	if (!strcmp(key, "core.worktree"))
		named->worktree = value;
	else if (!strcmp(key, "core.excludesfile"))
		named->ignored = value;
	else if (text_lists("core.hookspath init.templatedir", key, " "))
		strings_add(&named->hooks, value);
	else if (settings_name_program(key))
		strings_add(&named->programs, value);
	return true;
}

static void guard_file(struct git_reader *reader, const char *path, const struct gitconfig *config)
{
	struct view *view = reader->view;
	auto_buffer shown = { 0 };
	unsigned filter = view->plan->git_filter;
	bool unsigning = filter && gitconfig_is_true(gitconfig_get(config, "commit.gpgsign"));

	review_add(view, path, REVIEW_WITHHELD);
	if (config->count && (unsigning || settings_hold_credentials(config))) {
		settings_show(config, filter, &shown);
		view_mask(view, path, shown.failed ? "" : view_copy(view, shown.data));
	}
	/* A repository's config may include one in the home directory. */
	if (config->count && !CONTAINER_OF(reader, struct git_named, reader)->is_callers &&
	    view_can_bring(view, path) && !strstr(path, "/.git/")) {
		shown.size = 0;
		settings_show(config, filter | SETTINGS_KNOWN, &shown);
		view_add_default(
			view, (struct mount_op){ MOUNT_FILE, view_clean_copy(view, path),
						 arena_copy(view->arena, shown.data, shown.size) });
	}
}

struct git_named gitnamed_of_caller(struct view *view)
{
	struct git_named named = { { view, note_setting, guard_file }, .is_callers = true };

	git_read_config(&named.reader, "/etc/gitconfig");
	git_read_own_config(&named.reader);
	return named;
}

struct git_named gitnamed_of_repository(struct view *view, const char *gitdir, const char *common)
{
	struct git_named named = { { view, note_setting, guard_file } };

	git_read_config(&named.reader, view_printf(view, "%s/config", common));
	git_read_config(&named.reader, view_printf(view, "%s/config.worktree", gitdir));
	return named;
}

static void note_if_relative(const struct git_named *named, const char *path)
{
	struct buffer *list = &named->reader.view->plan->relative_programs[!named->is_callers];

	if (!strchr("/~", *path) && !strings_hold(list, path))
		strings_add(list, path);
}

/* A word counts if it is a file, or is the first of its command and a path. */
static void review_words(const struct git_named *named, const char *command, const char *worktree)
{
	struct view *view = named->reader.view;
	char *rest = view_copy(view, command + (*command == '!'));
	bool first = true;

	for (char *word; (word = strsep(&rest, " \t\n;&|<>()`'\"="));) {
		struct stat status;

		if (!*word || *word == '-' || strpbrk(word, "%$*"))
			continue;

		const char *path = git_expand_path(view, word, worktree);

		if (stat(path, &status) == 0 ? S_ISREG(status.st_mode)
					     : first && strchr(word, '/')) {
			review_add(view, path, REVIEW_WITHHELD);
			note_if_relative(named, word);
		}
		first = false;
	}
}

void gitnamed_review(const struct git_named *named, const char *worktree)
{
	struct view *view = named->reader.view;

	for_each_string(hooks, &named->hooks) {
		const char *path = view_clean_copy(view, git_expand_path(view, hooks, worktree));

		note_if_relative(named, hooks);
		/* husky's hooks are stubs in .husky/_, which run those in .husky. */
		review_add(view,
			   text_matches("*/.husky/_", path) ? view_parent_of(view, path) : path,
			   REVIEW_WITHHELD);
	}
	for_each_string(command, &named->programs)
		review_words(named, command, worktree);
	if (named->hooks.failed || named->programs.failed)
		error_set(&view->failure, ENOMEM, "out of memory");
}

void gitnamed_free(struct git_named *named)
{
	buffer_free(&named->hooks);
	buffer_free(&named->programs);
}
