/* Runs in the supervisor, whose environment is its caller's. */
#include "runtime/policy/paths.h"

#include <fnmatch.h>

#include "base/fd.h"

enum { MAX_DEPTH = 8 };

/* The brace that closes the variable at the start, or NULL. */
static const char *find_end(const char *text)
{
	for (int depth = 0; *text; text++) {
		depth += text[0] == '$' && text[1] == '{';
		if (*text == '}' && --depth == 0)
			return text;
	}
	return NULL;
}

static int expand(const char *text, const char *end, struct path_names names, struct buffer *out,
		  int depth, struct sbx_error *err)
{
	if (*text == '~' && text < end && (text + 1 == end || text[1] == '/')) {
		if (!names.home || *names.home != '/')
			return fail(err, ENOENT, "HOME is not set");
		buffer_printf(out, "%s", names.home);
		text++;
	}
	for (const char *start; (start = memmem(text, (size_t)(end - text), "${", 2));) {
		const char *close = find_end(start), *name = start + 2;
		size_t length = strspn(name, ALPHANUMERIC "_");
		struct short_text known = text_of("%.*s", (int)length, name);
		const char *value =
			strcmp(known.text, "WORKSPACE") ? getenv(known.text) : names.workspace;

		if (!close || !length || depth == MAX_DEPTH ||
		    (name + length != close && !text_after(name + length, ":-")))
			return fail(err, EINVAL, "write a variable as ${NAME} or ${NAME:-DEFAULT}");
		buffer_add(out, text, (size_t)(start - text));
		if (value && *value)
			buffer_printf(out, "%s", value);
		else if (name + length == close)
			return fail(err, ENOENT, "%s has no value", known.text);
		else if (expand(name + length + 2, close, names, out, depth + 1, err) < 0)
			return -1;
		text = close + 1;
	}
	buffer_add(out, text, (size_t)(end - text));
	return 0;
}

int paths_expand(const char *text, struct path_names names, char path[PATH_MAX],
		 struct sbx_error *err)
{
	auto_buffer out = { 0 };

	if (!buffer_reserve(&out, strlen(text)))
		return fail_memory(err);
	if (expand(text, text + strlen(text), names, &out, 0, err) < 0)
		return fail_in(err, "%s", text);
	if (out.failed || out.size >= PATH_MAX)
		return fail(err, ENAMETOOLONG, "%.200s: the path is too long", text);
	if (*text == '$' && *out.data != '/')
		return fail(err, EINVAL, "%s: '%s' is not an absolute path", text, out.data);
	memcpy(path, out.data, out.size + 1);
	return 0;
}

bool policy_hides(const struct sbx_policy *policy, const char *path)
{
	char clean[PATH_MAX];

	for_each_string(hidden, policy_list(policy, KEY_HIDE)) {
		print_into(clean, "%s", hidden);
		path_clean(clean);
		/* Without FNM_PATHNAME a star takes slashes too, which errs on the safe side. */
		for (char *any; (any = strstr(clean, "**/"));)
			memmove(any + 1, any + 3, strlen(any + 3) + 1);
		if (path_below(path, clean) || fnmatch(clean, path, FNM_LEADING_DIR) == 0 ||
		    file_is_same(AT_FDCWD, hidden, AT_FDCWD, path))
			return true;
	}
	return false;
}

static bool holds_paths(enum key key, size_t field)
{
	const struct key_row *row = &policy_keys[key];
	enum value_type type = row->fields->name ? row->fields[field].type : row->type;

	return type == VALUE_PATH || type == VALUE_TARGET || type == VALUE_PATTERN ||
	       type == VALUE_PROGRAM || key == KEY_REVIEW;
}

static bool is_missing(const char *path)
{
	return access(path, F_OK) < 0 && (errno == ENOENT || errno == ENOTDIR);
}

/* Returns whether to keep it. A name that exists as it is written has no variables. */
static int resolve_value(enum key key, struct value *value, struct path_names names,
			 char (*paths)[PATH_MAX], struct sbx_error *err)
{
	bool is_grant = key == KEY_READ || key == KEY_WRITE;
	bool optional = is_grant && policy_is_true(value->fields[BIND_OPTIONAL]);
	/* With no workspace on the host, there is nothing in it to hide. */
	bool moot = !names.workspace && policy_keys[key].type == VALUE_PATTERN &&
		    text_after(*value->fields, WORKSPACE_VARIABLE);

	for (size_t i = 0; i < KEY_MAX_FIELDS && value->fields[i]; i++) {
		const char *text = value->fields[i];

		if (!holds_paths(key, i) || !strstr(text, "${") ||
		    (*text == '/' && !is_missing(text)))
			continue;
		if (paths_expand(text, names, paths[i], err) < 0)
			return (optional || moot) && err->code == ENOENT ? 0 : -1;
		value->fields[i] = paths[i];
	}
	if (is_grant)
		value->fields[BIND_OPTIONAL] = "";
	return !optional || !is_missing(value->fields[BIND_PATH]);
}

static int resolve_key(struct sbx_policy *policy, enum key key, struct path_names names,
		       struct sbx_error *err)
{
	struct buffer *texts = &policy->settings[key].texts;
	char paths[KEY_MAX_FIELDS][PATH_MAX];
	auto_buffer resolved = { 0 };

	if (!texts->size || !holds_paths(key, 0))
		return 0;
	for_each_value(found, policy, key) {
		struct value value = found;
		int kept = resolve_value(key, &value, names, paths, err);

		if (kept < 0)
			return fail_in(err, "%s", policy_keys[key].name);
		for (size_t i = 0; kept && i < KEY_MAX_FIELDS && value.fields[i]; i++)
			strings_add(&resolved, value.fields[i]);
	}
	if (resolved.failed)
		return fail_memory(err);
	buffer_free(texts);
	*texts = buffer_take(&resolved);
	return 0;
}

int paths_resolve(struct sbx_policy *policy, struct sbx_error *err)
{
	struct path_names names = { getenv("HOME") };
	auto_free char *current = NULL;

	if (resolve_key(policy, KEY_WORKSPACE_PATH, names, err) < 0)
		return -1;
	if (policy_number(policy, KEY_WORKSPACE_MODE) < WORKSPACE_SCRATCH &&
	    !(names.workspace = policy_text(policy, KEY_WORKSPACE_PATH)))
		names.workspace = current = getcwd(NULL, 0);
	for_each_key(key)
		if (key != KEY_WORKSPACE_PATH && resolve_key(policy, key, names, err) < 0)
			return -1;
	return 0;
}
