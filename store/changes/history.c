/* The repository is opened only when it is needed. Without one, git knows nothing. */
#include "store/changes/history.h"

#include <git2.h>

#include "base/path.h"

struct history {
	git_repository *repository;
	git_index *index;
	git_tree *tree;
	const char *unfolded; /* the last path that had no directory to be folded into */
	const char *prefix;   /* of the workspace in the work tree */
};

static struct history *open_history(struct changes *changes)
{
	if (changes->history)
		return changes->history;

	struct history *history = changes->history = arena_alloc(&changes->arena, sizeof(*history));
	const char *commit = changes->entry.record.commit;

	/* Root may be reviewing a user's workspace. */
	if (git_libgit2_init() < 0 || git_libgit2_opts(GIT_OPT_SET_OWNER_VALIDATION, 0) < 0 ||
	    git_repository_open_ext(&history->repository, changes->workspace, 0, NULL) < 0 ||
	    !git_repository_workdir(history->repository))
		return history;

	char *top = arena_strdup(&changes->arena, git_repository_workdir(history->repository));

	path_clean(top);

	const char *below = path_below(changes->workspace, top);

	history->prefix = below ? arena_printf(&changes->arena, "%s/", below) + 1 : NULL;
	if (*commit)
		git_revparse_single((git_object **)&history->tree, history->repository,
				    text_of("%s^{tree}", commit).text);
	return history;
}

struct buffer history_read(struct changes *changes, const char *path, mode_t *mode)
{
	const struct history *history = open_history(changes);
	git_tree_entry *entry = NULL;
	struct buffer bytes = { 0 };
	git_blob *blob = NULL;

	*mode = 0;
	if (history->prefix && history->tree &&
	    git_tree_entry_bypath(&entry, history->tree,
				  arena_printf(&changes->arena, "%s%s", history->prefix, path)) ==
		    0)
		*mode = git_tree_entry_filemode(entry);
	if ((S_ISREG(*mode) || S_ISLNK(*mode)) &&
	    git_blob_lookup(&blob, history->repository, git_tree_entry_id(entry)) == 0) {
		CLEANUP(git_buf_dispose) git_buf text = { 0 };
		git_blob_filter_options options = GIT_BLOB_FILTER_OPTIONS_INIT;

		/* As it was checked out: with the line endings that the repository asks for. */
		bytes = changes_keep(
			changes,
			S_ISREG(*mode) &&
					git_blob_filter(&text, blob,
							arena_printf(&changes->arena, "%s%s",
								     history->prefix, path),
							&options) == 0 &&
					text.size
				? buffer_of(text.ptr, text.size)
				: buffer_of(git_blob_rawcontent(blob),
					    (size_t)git_blob_rawsize(blob)));
	}
	git_blob_free(blob);
	git_tree_entry_free(entry);
	return bytes;
}

static bool ignores(struct changes *changes, const char *dir)
{
	struct history *history = open_history(changes);
	const char *path = history->prefix
				   ? arena_printf(&changes->arena, "%s%s/", history->prefix, dir)
				   : NULL;
	int ignored = 0;

	if (!path || git_ignore_path_is_ignored(&ignored, history->repository, path) < 0 ||
	    !ignored)
		return false;
	return (history->index ||
		git_repository_index(&history->index, history->repository) == 0) &&
	       git_index_find_prefix(NULL, history->index, path) == GIT_ENOTFOUND;
}

const char *history_find_fold(struct changes *changes, const struct change *change)
{
	struct history *history = open_history(changes);
	bool is_dir =
		S_ISDIR(change->after.st_mode ? change->after.st_mode : change->before.st_mode);
	const char *path = arena_printf(&changes->arena, "%s%s", change->path, is_dir ? "/" : "");

	for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
		size_t length = (size_t)(slash - path);
		const char *dir = arena_copy(&changes->arena, path, length);

		/* The changes come in order, so most directories were asked about for the one
		 * before. */
		if (history->unfolded && !strncmp(path, history->unfolded, length + 1))
			continue;
		if (!strcmp(path_name(dir), ".git") || ignores(changes, dir))
			return dir;
	}
	history->unfolded = path;
	return NULL;
}

struct buffer history_merge(struct changes *changes, struct buffer base, struct buffer ours,
			    struct buffer theirs)
{
	CLEANUP(git_merge_file_result_free) git_merge_file_result result = { 0 };
	struct buffer texts[] = { base, ours, theirs };
	git_merge_file_input inputs[COUNT(texts)];

	open_history(changes);
	for (size_t i = 0; i < COUNT(texts); i++) {
		if (memchr(texts[i].data, '\0', texts[i].size))
			return (struct buffer){ 0 };
		inputs[i] = (git_merge_file_input){ GIT_MERGE_FILE_INPUT_VERSION, texts[i].data,
						    texts[i].size };
	}
	if (git_merge_file(&result, &inputs[0], &inputs[1], &inputs[2], NULL) < 0 ||
	    !result.automergeable)
		return (struct buffer){ 0 };
	return changes_keep(changes, buffer_of(result.ptr, result.len));
}

void history_close(struct changes *changes)
{
	struct history *history = changes->history;

	if (!history)
		return;
	git_tree_free(history->tree);
	git_index_free(history->index);
	git_repository_free(history->repository);
	git_libgit2_shutdown();
	changes->history = NULL;
}
