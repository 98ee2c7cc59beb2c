/*
 * The sandbox writes such a git directory itself, so it can only be repaired afterwards, by the
 * rules that decide what crosses from a mirror. Nothing is deleted: it is renamed.
 */
#include "runtime/guard/survey.h"

#include "base/fd.h"
#include "base/hash.h"
#include "git/settings.h"
#include "runtime/guard/tree.h"

enum { MAX_DEPTH = 48, PATIENCE_US = 100000 };

struct survey {
	struct guard *guard;
	struct arena arena;
	const char *gitdir, *worktree;
	int top;
	struct buffer *submodules;
};

static const char *whole_path(struct survey *survey, const char *path)
{
	char *whole = arena_printf(&survey->arena, "%s/%s", survey->gitdir, path);

	path_clean(whole);
	return whole;
}

static bool is_trusted(struct survey *survey, const char *path, struct buffer contents)
{
	const char *whole = whole_path(survey, path);
	uint64_t hash =
		hash_bytes(contents.data, contents.size, hash_bytes(whole, strlen(whole), 0));

	if (!survey->guard->active)
		json_object_setn_new_nocheck(survey->guard->trusted, (char *)&hash, sizeof(hash),
					     json_true());
	return json_object_getn(survey->guard->trusted, (char *)&hash, sizeof(hash));
}

/* Returns whether it has been set aside. */
static bool suspect(struct survey *survey, const char *path, struct buffer contents)
{
	return !is_trusted(survey, path, contents) &&
	       tree_set_aside(survey->guard, whole_path(survey, path), DENIED_UNEXPECTED_FILE);
}

static bool is_trusted_setting(struct survey *survey, const char *path, const char *key,
			       json_t *values)
{
	auto_buffer text = { 0 };

	for_each_json(value, values)
		gitconfig_print(&text, NULL, key, json_string_value(value));
	return is_trusted(survey, path, text);
}

/* Taking a key out can leave another without the URL that it needs, hence the rounds. */
static void survey_config(struct survey *survey, const char *path, struct git_path where,
			  struct buffer text)
{
	struct guard *guard = survey->guard;
	struct gitconfig config = gitconfig_parse(&survey->arena, text);
	struct settings_place place = { whole_path(survey, arena_copy(&survey->arena, path,
								      where.unit_length)),
					survey->worktree,
					&guard->plan->untrusted,
					&guard->protected,
					.is_new = true,
					.is_module = true };
	json_auto_t *all = gitconfig_map(&config);
	size_t whole = json_object_size(all);
	auto_buffer kept = { 0 };
	const char *key, *previous = NULL;
	json_t *values;
	void *next;

	for (size_t size = SIZE_MAX; size != json_object_size(all);) {
		size = json_object_size(all);
		json_object_foreach_safe(all, next, key, values)
			if (!is_trusted_setting(survey, path, key, values) &&
			    !settings_are_harmless(&place, all, key))
				json_object_del(all, key);
	}
	if (json_object_size(all) == whole && (!config.malformed || is_trusted(survey, path, text)))
		return;
	for_each_setting(setting, &config)
		if (json_object_get(all, setting->key)) {
			gitconfig_print(&kept, previous, setting->key, setting->value);
			previous = setting->key;
		}
	if (tree_set_aside(guard, whole_path(survey, path), DENIED_SETTING))
		tree_put_back(whole_path(survey, path), kept);
}

static const char *find_worktree(struct survey *survey, const char *unit,
				 const struct gitconfig *config)
{
	const char *named = gitconfig_get(config, "core.worktree");

	if (!named)
		return *unit ? NULL : survey->worktree;
	return *named == '/'
		       ? named
		       : whole_path(survey, arena_printf(&survey->arena, "%s%s", unit, named));
}

/* An index is large, so what it names is kept for as long as it stays the same file. */
static void survey_index(struct survey *survey, const char *path, struct git_path where)
{
	struct stat status;
	uint64_t stamp = fstatat(survey->top, path, &status, AT_SYMLINK_NOFOLLOW) < 0
				 ? 0
				 : hash_status(&status);
	const char *whole = whole_path(survey, path);
	const json_t *known = json_object_get(survey->guard->indexes, whole);
	auto_buffer named = { 0 }, gitlinks = { 0 };

	if (stamp && known && !memcmp(json_string_value(known), &stamp, sizeof(stamp)))
		return buffer_add(survey->submodules, json_string_value(known) + sizeof(stamp),
				  json_string_length(known) - sizeof(stamp));

	const char *unit = arena_copy(&survey->arena, path,
				      where.unit == UNIT_WORKTREE ? 0 : where.unit_length);
	auto_buffer text = file_load(survey->top, arena_printf(&survey->arena, "%sconfig", unit),
				     GITCONFIG_MAX_BYTES);
	auto_buffer bytes = file_load(survey->top, path, GITINDEX_MAX_BYTES);
	struct gitconfig config = gitconfig_parse(&survey->arena, text);
	auto_gitindex index = gitindex_parse(bytes, gitindex_id_size(&config));
	const char *worktree =
		where.unit == UNIT_WORKTREE ? NULL : find_worktree(survey, unit, &config);
	uint64_t digest = gitindex_digest(&index);

	if ((!bytes.data || !gitindex_is_harmless(&index)) &&
	    suspect(survey, path, buffer_of(&digest, sizeof(digest))))
		return;
	if (worktree)
		gitindex_list_gitlinks(&index, &gitlinks);
	buffer_push(&named, stamp);
	for_each_string(gitlink, &gitlinks)
		buffer_printf(&named, "%s/%s/%c", worktree, gitlink, 0);
	if (named.failed)
		return;
	json_object_set_new_nocheck(survey->guard->indexes, whole,
				    json_stringn_nocheck(named.data, named.size));
	buffer_add(survey->submodules, named.data + sizeof(stamp), named.size - sizeof(stamp));
}

/* An installer writes a hook, and then changes its mode. Only a commit or the like would run it. */
static bool is_being_installed(struct survey *survey, const char *path)
{
	struct guard *guard = survey->guard;
	const char *key = arena_printf(&survey->arena, "seen %s", whole_path(survey, path));

	if (!guard->active || guard->alone || !text_matches("hooks/*", path))
		return false;
	if (!json_object_get(guard->repairs, key))
		json_object_set_new_nocheck(guard->repairs, key,
					    json_integer((json_int_t)clock_now_us()));
	return clock_now_us() - (uint64_t)json_number_in(guard->repairs, key) < PATIENCE_US;
}

static void survey_file(struct survey *survey, const char *path, struct git_path where)
{
	const struct git_rule *rule = where.rule;

	if (rule->part == PART_INDEX)
		return survey_index(survey, path, where);
	if ((rule->part != PART_PROGRAM && rule->part != PART_CONFIG && !rule->check) ||
	    (rule->part == PART_PROGRAM && is_being_installed(survey, path)))
		return;

	auto_buffer text = file_load(survey->top, path, GITCONFIG_MAX_BYTES), checked = { 0 };

	buffer_append(&checked, text);
	if (text.data && rule->part == PART_CONFIG)
		survey_config(survey, path, where, text);
	/* git makes some of these empty, and fills them a moment later. */
	else if (!text.data || rule->part == PART_PROGRAM || (text.size && !rule->check(&checked)))
		suspect(survey, path, text);
	else if (checked.size < text.size && suspect(survey, path, text))
		tree_put_back(whole_path(survey, path), checked);
}

/* A hook can be run from a directory that cannot be listed. */
static void survey_dir(struct survey *survey, const char *path, int depth)
{
	auto_fd fd = path_open_direct(survey->top, *path ? path : ".", O_RDONLY | O_DIRECTORY);
	auto_dir dir = fd < 0 || depth == MAX_DEPTH ? NULL : dir_open(fd, ".");
	char target[PATH_MAX];

	if (!dir)
		suspect(survey, path, (struct buffer){ 0 });
	if (!strstr(path, "refs/") && !strstr(path, "logs/"))
		tree_watch(survey->guard, whole_path(survey, path),
			   DN_CREATE | DN_MODIFY | DN_ATTRIB);
	for_each_entry(entry, dir) {
		int type = dir_entry_type(dir, entry);
		const char *inner = arena_printf(&survey->arena, "%s%s%s", path, entry->d_name,
						 type == DT_DIR ? "/" : "");
		struct git_path where = gitdir_classify(inner, survey->top, -1);

		if (type == DT_LNK && !gitdir_is_set_aside(entry->d_name))
			suspect(survey, inner,
				buffer_of_text(path_read_symlink(survey->top, inner, target)
						       ? target
						       : ""));
		/* A later run would believe the state of the mirrors in it. */
		else if (!strcmp(inner + where.unit_length, "sbx/"))
			suspect(survey, inner, (struct buffer){ 0 });
		else if (type != DT_DIR)
			survey_file(survey, inner, where);
		else if (gitdir_is_tracked(inner, where) && where.rule->part != PART_UNKNOWN)
			survey_dir(survey, inner, depth + 1);
	}
}

void survey_gitdir(struct guard *guard, const char *gitdir, const char *worktree,
		   struct buffer *submodules)
{
	auto_fd top = path_open_direct(AT_FDCWD, gitdir, O_PATH | O_DIRECTORY);
	struct survey survey = { guard, .gitdir = gitdir, worktree, top, submodules };

	if (top >= 0)
		survey_dir(&survey, "", 0);
	arena_free(&survey.arena);
}
