/* The library's policies. */
#include "runtime/policy/policy.h"

#include "libsbx/connection.h"
#include "runtime/policy/trust.h"

struct sbx_policy *sbx_policy_new(struct sbx_error *err)
{
	struct sbx_policy *policy = calloc(1, sizeof(*policy));

	return policy ? policy : fail_null(fail_memory(err));
}

void sbx_policy_free(struct sbx_policy *policy)
{
	if (policy)
		policy_free(policy);
	free(policy);
}

/* A change is made on a copy, so that one that is refused halfway leaves the policy as it was. */
static int change(struct sbx_policy *policy,
		  int (*edit)(struct sbx_policy *, const char *, const char *, struct sbx_error *),
		  const char *first, const char *second, struct sbx_error *err)
{
	auto_policy copy = { .revision = policy->revision };
	struct sbx_policy old = *policy;

	if (policy_copy(policy, &copy, err) < 0 || edit(&copy, first, second, err) < 0)
		return -1;
	*policy = copy;
	copy = old;
	return 0;
}

int sbx_policy_load(struct sbx_policy *policy, const char *path, const char *profile,
		    struct sbx_error *err)
{
	return change(policy, policy_load, path, profile, err);
}

int sbx_policy_set(struct sbx_policy *policy, const char *key, const char *yaml,
		   struct sbx_error *err)
{
	return change(policy, policy_set_yaml, key, yaml, err);
}

static int find_key(const char *name, struct sbx_error *err)
{
	for (int key = 0; !strncmp(name, "--", 2) && key < KEY_COUNT; key++)
		if (policy_keys[key].flag && !strcmp(policy_keys[key].flag, name + 2))
			return key;
	return policy_find_key(name, err);
}

int sbx_policy_add_fields(struct sbx_policy *policy, const char *key, const char *const *fields,
			  struct sbx_error *err)
{
	int found = find_key(key, err);
	struct value value = { 0 };

	for (size_t i = 0; found >= 0 && fields[i]; i++) {
		if (i && (i == KEY_MAX_FIELDS || !policy_keys[found].fields[i].name))
			return fail(err, EINVAL, "%s: the value has too many fields", key);
		value.fields[i] = fields[i];
	}
	return found >= 0 && policy_add_value(policy, (enum key)found, value, NULL, err) < 0
		       ? fail_in(err, "%s", key)
		       : MIN(found, 0);
}

int sbx_policy_add(struct sbx_policy *policy, const char *key, const char *text,
		   struct sbx_error *err)
{
	return sbx_policy_add_fields(policy, key, WORDS(text), err);
}

int sbx_policy_remove(struct sbx_policy *policy, const char *key, const char *text,
		      struct sbx_error *err)
{
	int found = find_key(key, err);
	auto_buffer kept = { 0 };

	if (found < 0)
		return -1;

	struct setting *setting = &policy->settings[found];

	if (text && (policy_keys[found].fields->name || !strings_hold(&setting->texts, text)))
		return fail(err, ENOENT, "%s has no plain value '%s'", key, text);
	for_each_string(value, &setting->texts)
		if (text && strcmp(value, text) != 0)
			strings_add(&kept, value);
	if (kept.failed)
		return fail_memory(err);
	buffer_free(&setting->texts);
	/* Without its last grant, a list such as programs.allow must still permit nothing. */
	*setting = (struct setting){
		kept, .emptied = text && (setting->emptied ||
					  (policy_keys[found].shape == SHAPE_GRANTS && !kept.size))
	};
	kept = (struct buffer){ 0 };
	return 0;
}

char *sbx_policy_explain(const struct sbx_policy *policy, struct sbx_error *err)
{
	auto_buffer packed = { 0 };

	policy_pack(policy, &packed);
	return connection_ask_text(NULL, MESSAGE(REQUEST_EXPLAIN, .data = packed), err);
}

int sbx_policy_open_output(struct sbx_policy *policy, const char *path, struct sbx_error *err)
{
	return trust_open_output(policy, path, O_TRUNC, err);
}

bool sbx_policy_key(size_t index, struct sbx_key *key)
{
	const struct key_row *row = &policy_keys[MIN(index, KEY_COUNT - 1)];

	*key = (struct sbx_key){ row->name,     row->help,   row->form,     row->flag,
				 row->fallback, row->letter, row->updatable };
	return index < KEY_COUNT;
}

int sbx_policy_default_to_scratch(struct sbx_policy *policy, struct sbx_error *err)
{
	if (policy_has(policy, KEY_WORKSPACE_PATH) || policy_has(policy, KEY_WORKSPACE_MODE))
		return 0;
	return policy_add(policy, KEY_WORKSPACE_MODE, "scratch", err);
}
