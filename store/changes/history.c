/* The repository is opened only when it is needed. Without one, git knows nothing. */
#include "store/changes/history.h"

#include <git2.h>

#include "base/fd.h"
#include "base/path.h"

struct history {
	git_repository *repository;
	git_index *index;
	git_index *first;     /* as it was when the sandbox began */
	const char *unfolded; /* the last path that had no directory to be folded into */
	const char *prefix;   /* of the workspace in the work tree */
};

static struct history *open_history(struct changes *changes)
{
	if (changes->history)
		return changes->history;

	struct history *history = changes->history = arena_alloc(&changes->arena, sizeof(*history));

	/* Root may be reviewing a user's workspace. */
	if (git_libgit2_init() < 0 || git_libgit2_opts(GIT_OPT_SET_OWNER_VALIDATION, 0) < 0 ||
	    git_repository_open_ext(&history->repository, changes->workspace, 0, NULL) < 0 ||
	    !git_repository_workdir(history->repository))
		return history;

	char *top = arena_strdup(&changes->arena, git_repository_workdir(history->repository));

	path_clean(top);

	const char *below = path_below(changes->workspace, top);

	history->prefix = below ? arena_printf(&changes->arena, "%s/", below) + 1 : NULL;
	/* libgit2 takes an index that is missing for an empty one. */
	git_index_open(&history->first, registry_path(&changes->entry, STORE_INDEX).path);
	return history;
}

struct buffer history_read(struct changes *changes, const char *path, mode_t *mode)
{
	const struct history *history = open_history(changes);
	const char *tracked = history->prefix
				      ? arena_printf(&changes->arena, "%s%s", history->prefix, path)
				      : NULL;
	const git_index_entry *entry =
		tracked && history->first ? git_index_get_bypath(history->first, tracked, 0) : NULL;
	git_blob_filter_options options = GIT_BLOB_FILTER_OPTIONS_INIT;
	CLEANUP(git_buf_dispose) git_buf text = { 0 };
	struct buffer bytes = { 0 };
	git_blob *blob;

	*mode = entry && (S_ISREG(entry->mode) || S_ISLNK(entry->mode)) ? entry->mode : 0;
	if (!*mode || git_blob_lookup(&blob, history->repository, &entry->id) < 0)
		return bytes;
	/* The file had the size that the index says: as it is stored, or with other line endings.
	 */
	if (git_blob_rawsize(blob) == entry->file_size)
		bytes = changes_keep(changes,
				     buffer_of(git_blob_rawcontent(blob), entry->file_size));
	else if (git_blob_filter(&text, blob, tracked, &options) == 0 &&
		 text.size == entry->file_size)
		bytes = changes_keep(changes, buffer_of(text.ptr, text.size));
	git_blob_free(blob);
	return bytes;
}

static void withhold_resolved(struct changes *changes, const char *path)
{
	auto_resolved place;

	if (path_resolve(path, &place) == 0)
		path_list_within(&buffer_of(place.path, strlen(place.path) + 1), changes->workspace,
				 &changes->withheld);
}

void history_withhold_hooks(struct changes *changes)
{
	const struct history *history = open_history(changes);
	CLEANUP(git_buf_dispose) git_buf named = { 0 };
	git_config *config;

	if (!history->prefix || git_repository_config_snapshot(&config, history->repository) < 0)
		return;

	bool is_named = git_config_get_path(&named, config, "core.hooksPath") == 0;
	const char *hooks =
		!is_named ? arena_printf(&changes->arena, "%shooks",
					 git_repository_commondir(history->repository))
			  : arena_printf(&changes->arena, "%s%s",
					 *named.ptr == '/'
						 ? ""
						 : git_repository_workdir(history->repository),
					 named.ptr);
	auto_dir dir = opendir(hooks);

	git_config_free(config);
	if (is_named)
		withhold_resolved(changes, hooks);
	for_each_entry(entry, dir)
		if (dir_entry_type(dir, entry) == DT_LNK)
			withhold_resolved(changes, arena_printf(&changes->arena, "%s/%s", hooks,
								entry->d_name));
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
	git_index_free(history->first);
	git_index_free(history->index);
	git_repository_free(history->repository);
	git_libgit2_shutdown();
	changes->history = NULL;
}
