/* Checks and stores a policy's values. Runs in the caller, which may be a library's host. */
#include "runtime/policy/policy.h"

#include <strings.h>

#include "runtime/policy/paths.h"

#define SWITCHES "false|true|no|yes|off|on"

enum { USUAL_FIELDS = 2 };

void policy_free(struct sbx_policy *policy)
{
	for_each_key(key)
		policy_unset(policy, key);
	buffer_free(&policy->files);
}

void policy_unset(struct sbx_policy *policy, enum key key)
{
	buffer_free(&policy->settings[key].texts);
	policy->settings[key] = (struct setting){ 0 };
}

/* A name may be a misspelt key or section, or a key's last part or flag out of place. */
static size_t nearness(const char *name, const struct key_row *row, int *shown)
{
	const char *dot = strchr(row->name, '.'), *last = strrchr(name, '.');
	size_t whole = text_distance(name, row->name), apart = SIZE_MAX, section = SIZE_MAX;
	struct short_text first = text_of("%.*s", (int)strcspn(row->name, "."), row->name);

	if (dot) {
		apart = text_distance(last ? last + 1 : name, dot + 1) + 1;
		section = text_distance(name, first.text);
	}
	whole = MIN(apart, whole);
	*shown = (int)strlen(section < whole ? first.text : row->name);
	return MIN(section, whole);
}

int policy_find_key(const char *name, struct sbx_error *err)
{
	size_t min = SIZE_MAX;
	int nearest = 0, nearest_shown = 0, shown;

	for_each_key(key)
		if (!strcmp(policy_keys[key].name, name))
			return (int)key;
	for_each_key(key) {
		size_t distance = nearness(name, &policy_keys[key], &shown);

		if (distance < min) {
			min = distance;
			nearest = (int)key;
			nearest_shown = shown;
		}
	}
	return fail(err, EINVAL, "unknown key '%.200s'; the nearest is '%.*s'", name, nearest_shown,
		    policy_keys[nearest].name);
}

static int to_amount(const struct key_row *row, const char *text, uint64_t *amount,
		     struct sbx_error *err)
{
	if (row->type == VALUE_BYTES)
		return text_to_bytes(text, amount, err);
	if (row->type == VALUE_TIME)
		return text_to_ms(text, amount, err);
	if (row->type == VALUE_CORES)
		return text_to_thousandths(text, amount, err);
	if (!text_to_count(text, strlen(text), UINT64_MAX, amount))
		return fail(err, EINVAL, "'%s' is not a whole number", text);
	return 0;
}

bool policy_is_true(const char *text)
{
	return text_find(SWITCHES, text, "|", true) % 2 == 1;
}

static int to_number(const struct key_row *row, const char *text, uint64_t *number,
		     struct sbx_error *err)
{
	bool is_bool = row->type == VALUE_BOOL;
	int choice = is_bool || row->type == VALUE_CHOICE
			     ? text_find(is_bool ? SWITCHES : row->form, text, "|", true)
			     : 0;

	if (choice < 0)
		return fail(err, EINVAL, "'%s' is not %s%s", text,
			    is_bool ? "true or false" : "one of ", is_bool ? "" : row->form);
	*number = (unsigned)(is_bool ? choice % 2 : choice);
	if (row->type < VALUE_BYTES || !strcasecmp(text, "none"))
		return 0;
	if (to_amount(row, text, number, err) < 0)
		return -1;
	if (*number == 0)
		return fail(err, EINVAL, "it must be above zero; for no limit, write none");
	if (*number < row->min && row->type == VALUE_BYTES)
		return fail(err, EINVAL, "'%s' is below the least, %s; a bare number is bytes",
			    text, text_of_bytes(row->min).text);
	if (*number < row->min || (row->max && *number > row->max))
		return fail(err, EINVAL, "'%s' is too %s", text,
			    *number < row->min ? "small" : "large");
	return 0;
}

/* ".." stays: where it leads depends on symlinks, which the plan follows with care. */
static int add_path(struct buffer *list, const char *text, const char *base, struct sbx_error *err)
{
	auto_free char *current = NULL;

	if (text_after(text, "${"))
		return strings_add(list, text), 0;
	if (*text == '~') {
		base = getenv("HOME");
		if (text[1] && text[1] != '/')
			return fail(err, EINVAL, "'%s': only ~ and ~/ name a home directory", text);
		if (!base || *base != '/')
			return fail(err, EINVAL, "'%s': HOME is not set", text);
		text += text[1] ? 2 : 1;
	} else if (*text != '/' && !base && !(base = current = getcwd(NULL, 0))) {
		return fail_errno(err, "find the current directory");
	}
	if (*text != '/')
		buffer_printf(list, "%s/", base);
	strings_add(list, text);
	return 0;
}

/* A relative pattern starts at the workspace. A missing relative path was most likely meant to. */
static int add_pattern(struct buffer *list, const char *text, const char *base,
		       struct sbx_error *err)
{
	char path[2 * PATH_MAX];
	struct stat status;

	print_into(path, "%s/%s", base ? base : ".", text);
	if (strchr("/~", *text) || text_after(text, "${") || lstat(path, &status) == 0)
		return add_path(list, text, base, err);
	if (path_is_pattern(text))
		return buffer_printf(list, WORKSPACE_VARIABLE "/%s%c", text, 0), 0;
	if (!base)
		return add_path(list, text, base, err);
	return fail(
		err, ENOENT,
		"%s does not exist; a relative path starts at the policy's directory, so write " WORKSPACE_VARIABLE
		"/%s for one in the workspace",
		path, text);
}

static size_t field_count(enum key key)
{
	size_t count = 1;

	while (count < KEY_MAX_FIELDS && policy_keys[key].fields[count].name)
		count++;
	return count;
}

static int add_field(struct buffer *entry, enum value_type type, const char *text, const char *base,
		     struct sbx_error *err)
{
	if (*text && type == VALUE_TARGET && !strchr("/~", *text) && !text_after(text, "${"))
		return fail(err, EINVAL, "'%s' is not an absolute path", text);
	if (*text && type == VALUE_BOOL && text_find(SWITCHES, text, "|", true) < 0)
		return fail(err, EINVAL, "'%s' is not true or false", text);
	if (type == VALUE_PATTERN)
		return add_pattern(entry, text, base, err);
	if (*text && (type == VALUE_PATH || type == VALUE_TARGET ||
		      (type == VALUE_PROGRAM && strchr(text, '/'))))
		return add_path(entry, text, base, err);
	strings_add(entry, text);
	return 0;
}

int policy_add_value(struct sbx_policy *policy, enum key key, struct value value, const char *base,
		     struct sbx_error *err)
{
	const struct key_row *row = &policy_keys[key];
	struct setting *setting = &policy->settings[key];
	const char *text = value.fields[0];
	auto_buffer entry = { 0 };
	uint64_t number;

	if (!text || !*text)
		return fail(err, EINVAL, "the %s is empty",
			    row->fields->name ? row->fields->name : "value");
	if (to_number(row, text, &number, err) < 0 || (row->check && row->check(text, err) < 0))
		return -1;
	for (size_t i = 0; i < field_count(key); i++)
		if (add_field(&entry, row->fields->name ? row->fields[i].type : row->type,
			      value.fields[i] ? value.fields[i] : "", base, err) < 0)
			return -1;
	if (key == KEY_REGISTRIES &&
	    !(value.fields[REGISTRY_PROBE] && *value.fields[REGISTRY_PROBE]))
		return fail(err, EINVAL, "the entry has no probe; for a usual one, use --with");
	for (char *comma; key == KEY_WITH && (comma = memchr(entry.data, ',', entry.size));)
		*comma = '\0';
	if (row->shape == SHAPE_ONE)
		policy_unset(policy, key);
	setting->number = number;
	buffer_append(&setting->texts, entry);
	return entry.failed || setting->texts.failed ? fail_memory(err) : 0;
}

int policy_add(struct sbx_policy *policy, enum key key, const char *text, struct sbx_error *err)
{
	return policy_add_value(policy, key, (struct value){ { text } }, NULL, err);
}

/* Reads a value from the strings that follow `last`. Returns the last that it took, or NULL. */
static const char *take_value(const struct buffer *list, const char *last, size_t count,
			      struct value *value)
{
	for (size_t i = 0; i < count && (last || i == 0); i++)
		value->fields[i] = last = strings_next(list, last);
	return last;
}

bool policy_next(const struct sbx_policy *policy, enum key key, struct value *value)
{
	return take_value(policy_list(policy, key), value->fields[field_count(key) - 1],
			  field_count(key), value);
}

bool policy_holds(const struct sbx_policy *policy, enum key key, struct value wanted)
{
	for_each_value(value, policy, key) {
		size_t same = 0;

		while (same < KEY_MAX_FIELDS && value.fields[same] &&
		       !strcmp(value.fields[same], wanted.fields[same]))
			same++;
		if (same == KEY_MAX_FIELDS || !value.fields[same])
			return true;
	}
	return false;
}

const char *policy_text(const struct sbx_policy *policy, enum key key)
{
	return policy_has(policy, key) ? policy_list(policy, key)->data : policy_keys[key].fallback;
}

uint64_t policy_number(const struct sbx_policy *policy, enum key key)
{
	uint64_t number = policy->settings[key].number;

	if (!policy_has(policy, key) && policy_keys[key].fallback)
		to_number(&policy_keys[key], policy_keys[key].fallback, &number, NO_ERROR);
	return number;
}

static size_t packed_count(enum key key, bool is_long)
{
	return is_long ? field_count(key) : MIN(field_count(key), USUAL_FIELDS);
}

/*
 * Each value follows its key's name, with two fields if it is structured, or with all of them if
 * the name has a + in front. An empty value is [], and an empty name is a policy file's.
 */
void policy_pack(const struct sbx_policy *policy, struct buffer *list)
{
	for_each_string(file, &policy->files)
		strings_add_all(list, WORDS("", file));
	for_each_key(key) {
		if (policy->settings[key].emptied)
			strings_add_all(list, WORDS(policy_keys[key].name, ""));
		for_each_value(value, policy, key) {
			bool is_long = false;

			for (size_t i = USUAL_FIELDS; i < field_count(key); i++)
				is_long |= *value.fields[i] != '\0';
			buffer_add(list, "+", is_long);
			strings_add(list, policy_keys[key].name);
			for (size_t i = 0; i < packed_count(key, is_long); i++)
				strings_add(list, value.fields[i]);
		}
	}
}

int policy_unpack(struct sbx_policy *policy, const struct buffer *list, struct sbx_error *err)
{
	for (const char *name, *text = NULL; (name = strings_next(list, text));) {
		bool is_long = *name == '+';
		int key = *name ? policy_find_key(name + is_long, err) : 0;
		struct value value = { 0 };

		if (key < 0)
			return -1;
		if (!(text = strings_next(list, name)) ||
		    (*name && *text &&
		     !(text = take_value(list, name, packed_count((enum key)key, is_long),
					 &value))))
			return fail(err, EBADMSG, "received a malformed policy");
		if (!*name)
			strings_add(&policy->files, text);
		else if (!value.fields[0])
			policy->settings[key].emptied = true;
		else if (policy_add_value(policy, (enum key)key, value, NULL, err) < 0)
			return fail_in(err, "%s", name + is_long);
	}
	return policy->files.failed ? fail_memory(err) : 0;
}

int policy_copy(const struct sbx_policy *policy, struct sbx_policy *copy, struct sbx_error *err)
{
	auto_buffer packed = { 0 };

	policy_pack(policy, &packed);
	return packed.failed ? fail_memory(err) : policy_unpack(copy, &packed, err);
}

enum egress policy_egress(const struct sbx_policy *policy)
{
	if (policy_has(policy, KEY_EGRESS))
		return (enum egress)policy_number(policy, KEY_EGRESS);
	return policy_has(policy, KEY_ALLOW) || policy_has(policy, KEY_REGISTRIES) ||
			       policy_number(policy, KEY_ASK)
		       ? EGRESS_ALLOWLIST
		       : EGRESS_DENY;
}
