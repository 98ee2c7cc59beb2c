/* Finds presets, and merges them. The user's own come before those that sbx ships. */
#include "runtime/policy/presets.h"

#include "base/fd.h"
#include "base/json.h"
#include "runtime/policy/document.h"
#include "runtime/policy/paths.h"

#define ENDING ".yaml"

enum { MAX_PRESETS = 64 };

struct merge {
	struct buffer dirs, seen;
	struct buffer homes; /* that the presets name */
	struct sbx_policy whole;
};

static int list_dirs(struct buffer *dirs, struct sbx_error *err)
{
	char path[PATH_MAX];

	if (presets_own_dir(path))
		strings_add(dirs, path);
	if (path_of_helper("presets", path, err) < 0)
		return -1;
	strings_add(dirs, path);
	return dirs->failed ? fail_memory(err) : 0;
}

/* Lists grow, and a single value replaces the one before. Presets agree on the most nesting. */
static int lay_over(struct sbx_policy *whole, const struct sbx_policy *top, bool is_preset,
		    struct sbx_error *err)
{
	buffer_append(&whole->files, top->files);
	for_each_key(key) {
		bool was_empty = !policy_has(whole, key);

		if ((is_preset && key == KEY_WITH) ||
		    (is_preset && key == KEY_NESTING &&
		     policy_number(top, key) < policy_number(whole, key)))
			continue;
		whole->settings[key].emptied |= top->settings[key].emptied;
		for_each_value(value, top, key)
			if ((was_empty || key == KEY_ENV || !policy_holds(whole, key, value)) &&
			    policy_add_value(whole, key, value, NULL, err) < 0)
				return -1;
	}
	return whole->files.failed ? fail_memory(err) : 0;
}

static int load_one(struct merge *merge, const char *name, struct sbx_policy *preset,
		    struct sbx_error *err)
{
	char path[PATH_MAX];

	for_each_string(dir, &merge->dirs)
		if (print_into(path, "%s/%s" ENDING, dir, name) > 0 && access(path, F_OK) == 0)
			return policy_load(preset, path, NULL, err);
	return fail(err, ENOENT, "with: there is no preset '%s'; `sbx-ctl presets` lists them",
		    name);
}

static int take_presets(struct merge *merge, const struct sbx_policy *naming, struct sbx_error *err)
{
	for_each_string(name, policy_list(naming, KEY_WITH)) {
		auto_policy preset = { 0 };

		if (strings_hold(&merge->seen, name))
			continue;
		if (strings_count(&merge->seen) == MAX_PRESETS)
			return fail(err, E2BIG, "with: more than %d presets", MAX_PRESETS);
		strings_add(&merge->seen, name);
		if (load_one(merge, name, &preset, err) < 0 ||
		    take_presets(merge, &preset, err) < 0 ||
		    lay_over(&merge->whole, &preset, true, err) < 0)
			return -1;
		if (policy_has(&preset, KEY_HOME) &&
		    !strings_hold(&merge->homes, policy_text(&preset, KEY_HOME)))
			strings_add(&merge->homes, policy_text(&preset, KEY_HOME));
	}
	return 0;
}

static int compare_names(const void *left, const void *right)
{
	return strcmp(*(const char *const *)left, *(const char *const *)right);
}

/* Two agents in one sandbox get a third home, so that neither sees the other's own login. */
static int join_homes(struct merge *merge, struct sbx_error *err)
{
	auto_free const char **names = strings_vector(&merge->homes);
	size_t count = strings_count(&merge->homes);
	auto_buffer joined = { 0 };

	if (!names || merge->homes.failed)
		return fail_memory(err);
	qsort(names, count, sizeof(*names), compare_names);
	for (size_t i = 0; i < count; i++)
		buffer_printf(&joined, "%s%s", i ? "+" : "", names[i]);
	return count > 1 ? policy_add(&merge->whole, KEY_HOME, joined.data, err) : 0;
}

static void merge_free(struct merge *merge)
{
	buffer_free(&merge->dirs);
	buffer_free(&merge->seen);
	buffer_free(&merge->homes);
	policy_free(&merge->whole);
}

int presets_resolve(struct sbx_policy *policy, struct sbx_error *err)
{
	CLEANUP(merge_free) struct merge merge = { 0 };

	if (policy->resolved)
		return 0;
	if (policy_has(policy, KEY_WITH)) {
		struct sbx_policy named = *policy;

		if (list_dirs(&merge.dirs, err) < 0 || take_presets(&merge, policy, err) < 0 ||
		    join_homes(&merge, err) < 0 || lay_over(&merge.whole, policy, false, err) < 0)
			return -1;
		*policy = merge.whole;
		merge.whole = named;
	}
	policy->resolved = true;
	return paths_resolve(policy, err);
}

static void describe(json_t *found, const char *dir, const char *file)
{
	struct short_text name = text_of("%.*s", (int)(strlen(file) - strlen(ENDING)), file);
	char path[PATH_MAX];

	print_into(path, "%s/%s", dir, file);

	auto_free char *text = file_read(AT_FDCWD, path, DOCUMENT_MAX_BYTES);
	const char *summary = text ? text_after(text, "# ") : NULL;

	if (text && !json_object_get(found, name.text))
		json_object_set_new(found, name.text,
				    json_pack("{ss so so}", "name", name.text, "summary",
					      json_of_bytes(summary ? summary : "",
							    summary ? strcspn(summary, "\r\n") : 0),
					      "file", json_of_text(path)));
}

json_t *presets_list(struct sbx_error *err)
{
	json_auto_t *found = json_object(), *list = json_array();
	auto_buffer dirs = { 0 }, names = { 0 };
	const char *name;
	json_t *preset;

	if (list_dirs(&dirs, err) < 0)
		return NULL;
	for_each_string(dir, &dirs) {
		auto_dir listing = opendir(dir);

		for_each_entry(entry, listing)
			if (text_matches("*" ENDING, entry->d_name))
				describe(found, dir, entry->d_name);
	}
	json_object_foreach(found, name, preset)
		buffer_add(&names, &name, sizeof(name));
	buffer_sort(&names, sizeof(name), compare_names);
	for_each_item(const char *, sorted, &names)
		json_array_append(list, json_object_get(found, *sorted));
	return json_incref(list);
}
