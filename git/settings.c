/* Judges the settings that a sandbox has made. A key crosses only if it is listed here. */
#include "git/settings.h"

#include "base/path.h"
#include "base/redact.h"
#include "base/text.h"
#include "git/layout.h"
#include "git/url.h"

/* Whatever their values are, these run nothing. */
static const char inert[] =
	"branch.*.merge branch.*.rebase branch.*.description branch.*-merge-base branch.sort "
	"branch.autosetupmerge branch.autosetuprebase submodule.active submodule.*.active "
	"submodule.*.branch submodule.*.shallow core.sparsecheckout core.sparsecheckoutcone "
	"index.sparse core.filemode core.ignorecase core.symlinks core.precomposeunicode "
	"core.logallrefupdates core.autocrlf core.eol core.safecrlf core.quotepath core.longpaths "
	"core.sharedrepository core.repositoryformatversion extensions.worktreeconfig "
	"extensions.relativeworktrees user.name user.email pull.rebase pull.ff push.default "
	"push.autosetupremote fetch.prune merge.ff merge.conflictstyle rerere.enabled "
	"diff.algorithm diff.renames merge.renames status.* log.date rebase.autostash rebase.autosquash init.defaultbranch gc.auto advice.* color.* "
	"receive.denynonfastforwards lfs.repositoryformatversion lfs.*.access lfs.*.locksverify";

/* git takes the name of a remote that has no URL for a path, so these need one. */
static const char of_remotes[] =
	"remote.*.fetch remote.*.push remote.*.tagopt remote.*.prune remote.*.promisor "
	"remote.*.partialclonefilter remote.*.followremotehead remote.*.gh-resolved";

static const char urls[] = "remote.*.url remote.*.pushurl submodule.*.url";
static const char choices_of_remote[] = "branch.*.remote branch.*.pushremote remote.pushdefault";

/* A push to a repository on this machine runs that repository's hooks. */
static bool is_harmless_url(const struct settings_place *place, const char *url)
{
	const char *path = url_local_path(url);
	const char *base = place->worktree ? place->worktree : place->gitdir;
	char whole[2 * PATH_MAX];

	if (!path)
		return url_is_remote(url);
	print_into(whole, "%s/%s", *path == '/' ? "" : base, path);
	for (int suffix = 0; suffix < 2; suffix++, strncat(whole, ".git", 5)) {
		auto_resolved found;

		if (path_resolve(whole, &found) < 0 || strlen(whole) >= PATH_MAX)
			return false;
		for_each_string(link, &found.symlinks)
			if (path_in_any(place->untrusted, link) || path_below(link, "/proc"))
				return false;
		if (place->protected && strings_hold(place->protected, found.path))
			return true;
		if (path_in_any(place->untrusted, found.path))
			return false;
	}
	return true;
}

static bool has_url(const json_t *all, const char *remote, size_t length)
{
	auto_buffer key = { 0 };

	buffer_printf(&key, "remote.%.*s.url", (int)length, remote);
	return key.data && json_array_size(json_object_get(all, key.data));
}

/* The host's git writes to a work tree, so it must be one that says it belongs here. */
static bool is_own_worktree(const struct settings_place *place, const char *value)
{
	char path[2 * PATH_MAX];

	print_into(path, "%s/%s", place->gitdir, value);
	path_clean(path);
	return *value != '/' && path_in_any(place->untrusted, path) &&
	       !strcasestr(path, "/.git/") && strcasecmp(path_name(path), ".git") != 0 &&
	       !strstr(value + strspn(value, "./"), "..") &&
	       (place->is_planned || gitdir_is_named_by(place->gitdir, path));
}

static bool is_harmless(const struct settings_place *place, const json_t *all, const char *key,
			const char *value)
{
	const char *remote = text_after(key, "remote.");

	if (text_matches(inert, key))
		return true;
	if (!value)
		return false;
	if (text_matches(choices_of_remote, key))
		return !strcmp(value, ".") || has_url(all, value, strlen(value)) ||
		       url_is_remote(value);
	if (remote && (!strchr(remote, '.') ||
		       !has_url(all, remote, (size_t)(strrchr(remote, '.') - remote))))
		return false;
	if (text_matches(urls, key))
		return is_harmless_url(place, value);
	if (text_matches("submodule.*.update", key))
		return text_lists("checkout merge rebase none", value, " ");
	if (!strcmp(key, "core.worktree"))
		return place->is_module && is_own_worktree(place, value);
	if (text_matches("core.bare extensions.objectformat extensions.refstorage remote.*.mirror",
			 key))
		return place->is_new || !gitconfig_is_true(value);
	return text_matches(of_remotes, key);
}

/* Whether a key that is left would make git look for a remote that has lost its URL. */
static bool is_still_wanted(const json_t *all, const char *url_key)
{
	const char *name = url_key + strlen("remote."), *key;
	size_t length = strlen(name) - strlen(".url");
	json_t *values;

	json_object_foreach((json_t *)all, key, values)
		for_each_json(value, values)
			if (!strncmp(key, url_key, strlen(url_key) - strlen("url")) ||
			    (text_matches(choices_of_remote, key) &&
			     json_string_length(value) == length &&
			     !memcmp(json_string_value(value), name, length)))
				return true;
	return false;
}

bool settings_are_harmless(const struct settings_place *place, const json_t *all, const char *key)
{
	const json_t *values = json_object_get(all, key);

	if (!json_array_size(values))
		return text_matches("remote.*.url", key)
			       ? !is_still_wanted(all, key)
			       : text_matches(inert, key) ||
					 text_matches("remote.* branch.* submodule.*", key) ||
					 (place->is_module && !strcmp(key, "core.worktree"));
	for_each_json(value, values)
		if (!is_harmless(place, all, key, json_string_value(value)))
			return false;
	return true;
}

static bool are_equal(const json_t *left, const json_t *right)
{
	return (!json_array_size(left) && !json_array_size(right)) || json_equal(left, right);
}

/* The host's URLs by how the sandbox saw them. It may have given one to another key. */
static json_t *list_whole_urls(const struct gitconfig *host)
{
	json_t *whole = json_object();

	for_each_setting(setting, host) {
		auto_buffer bare = { 0 };

		if (setting->value && text_matches(urls, setting->key))
			redact_urls(setting->value, &bare);
		if (bare.data && bare.size != strlen(setting->value))
			json_object_set_new_nocheck(whole, bare.data,
						    json_string_nocheck(setting->value));
	}
	return whole;
}

static void restore_credentials(const struct gitconfig *host, json_t *edits)
{
	json_auto_t *whole = list_whole_urls(host);
	const char *key;
	json_t *values;

	json_object_foreach(edits, key, values)
		for_each_json(value, values) {
			const char *url = json_is_string(value) && text_matches(urls, key)
						  ? json_string_in(whole, json_string_value(value))
						  : NULL;

			if (url)
				json_string_set_nocheck(value, url);
		}
}

/* Holding one key back can leave another without the URL that it needs, hence the rounds. */
static void hold_harmful(const struct settings_place *place, json_t *host,
			 struct settings_merge *merge)
{
	for (size_t held = SIZE_MAX; held != json_object_size(merge->held);) {
		json_auto_t *all = json_copy(host);
		const char *key;
		json_t *values;
		void *next;

		held = json_object_size(merge->held);
		json_object_update(all, merge->edits);
		json_object_foreach_safe(merge->edits, next, key, values)
			if (!settings_are_harmless(place, all, key)) {
				json_object_set_nocheck(merge->held, key, values);
				json_object_del(merge->edits, key);
			}
	}
}

struct settings_merge settings_merge(const struct settings_place *place, unsigned filter,
				     const struct gitconfig *host, const struct gitconfig *base,
				     const struct gitconfig *theirs)
{
	struct settings_merge merge = { json_object(), json_object(), json_object() };
	CLEANUP(arena_free) struct arena arena = { 0 };
	auto_buffer text = { 0 };

	settings_show(host, filter, &text);

	struct gitconfig shown = gitconfig_parse(&arena, text);
	json_auto_t *now = gitconfig_map(&shown), *before = gitconfig_map(base);
	json_auto_t *wanted = gitconfig_map(theirs);
	const char *key;
	json_t *values;

	json_object_foreach(before, key, values)
		if (!json_object_get(wanted, key))
			json_object_set_new_nocheck(wanted, key, json_array());
	json_object_foreach(wanted, key, values) {
		json_t *old = json_object_get(before, key), *ours = json_object_get(now, key);

		if (!are_equal(values, old) && !are_equal(values, ours))
			json_object_set_nocheck(are_equal(ours, old) ? merge.edits : merge.lost,
						key, values);
	}
	if (place)
		hold_harmful(place, now, &merge);
	restore_credentials(host, merge.edits);
	return merge;
}

void settings_merge_free(struct settings_merge *merge)
{
	json_decref(merge->edits);
	json_decref(merge->held);
	json_decref(merge->lost);
}
