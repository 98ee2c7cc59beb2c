/* The library's policies. */
#include "libsbx/policy.h"

#include <fcntl.h>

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
		policy_free(&policy->policy);
	free(policy);
}

/* A change is made on a copy, so that one that is refused halfway leaves no restriction undone. */
static int adopt(struct sbx_policy *policy, struct policy *temp)
{
	struct policy old = policy->policy;

	policy->policy = *temp;
	*temp = old;
	return 0;
}

int sbx_policy_load(struct sbx_policy *policy, const char *path, const char *profile,
		    struct sbx_error *err)
{
	auto_policy temp = { 0 };

	return policy_copy(&policy->policy, &temp, err) < 0 ||
			       policy_load(&temp, path, profile, err) < 0
		       ? -1
		       : adopt(policy, &temp);
}

int sbx_policy_set(struct sbx_policy *policy, const char *key, const char *yaml,
		   struct sbx_error *err)
{
	auto_policy temp = { 0 };

	return policy_copy(&policy->policy, &temp, err) < 0 ||
			       policy_set_yaml(&temp, key, yaml, err) < 0
		       ? -1
		       : adopt(policy, &temp);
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
	return found >= 0 && policy_add_value(&policy->policy, (enum key)found, value, NULL, err) <
				       0
		       ? fail_in(err, "%s", key)
		       : MIN(found, 0);
}

int sbx_policy_add(struct sbx_policy *policy, const char *key, const char *text,
		   struct sbx_error *err)
{
	return sbx_policy_add_fields(policy, key, (const char *[]){ text, NULL }, err);
}

int sbx_policy_remove(struct sbx_policy *policy, const char *key, const char *text,
		      struct sbx_error *err)
{
	int found = find_key(key, err);
	auto_buffer kept = { 0 };

	if (found < 0)
		return -1;

	struct setting *setting = &policy->policy.settings[found];

	if (text && (policy_keys[found].fields->name || !strings_hold(&setting->texts, text)))
		return fail(err, ENOENT, "%s has no plain value '%s'", key, text);
	for_each_string(value, &setting->texts)
		if (text && strcmp(value, text) != 0)
			strings_add(&kept, value);
	if (kept.failed)
		return fail_memory(err);
	buffer_free(&setting->texts);
	/* Without its last grant, a list such as programs.allow must permit nothing, not
	 * everything. */
	*setting = (struct setting){
		kept, .emptied = text && (setting->emptied ||
					  (policy_keys[found].shape == SHAPE_GRANTS && !kept.size))
	};
	kept = (struct buffer){ 0 };
	return 0;
}

struct visit {
	int (*visit)(const char *profile, struct sbx_policy *policy, void *context,
		     struct sbx_error *err);
	void *context;
};

static int visit_profile(const char *name, struct policy *policy, void *context,
			 struct sbx_error *err)
{
	const struct visit *visit = context;
	struct sbx_policy lent = { *policy };
	int status = visit->visit(name, &lent, visit->context, err);

	*policy = lent.policy;
	return status;
}

int sbx_policy_load_each(const char *path, const char *profile,
			 int (*visit)(const char *profile, struct sbx_policy *policy, void *context,
				      struct sbx_error *err),
			 void *context, struct sbx_error *err)
{
	return policy_load_each(path, profile, visit_profile, &(struct visit){ visit, context },
				err);
}

struct sbx_policy *policy_from(const struct buffer *packed, struct sbx_error *err)
{
	struct sbx_policy *policy = sbx_policy_new(err);

	if (policy && policy_unpack(&policy->policy, packed, err) == 0)
		return policy;
	sbx_policy_free(policy);
	return NULL;
}

char *sbx_policy_explain(const struct sbx_policy *policy, struct sbx_error *err)
{
	auto_buffer packed = { 0 };

	policy_pack(&policy->policy, &packed);
	return connection_ask_text(NULL, &(struct message){ REQUEST_EXPLAIN, .data = packed }, err);
}

int sbx_policy_open_output(struct sbx_policy *policy, const char *path, struct sbx_error *err)
{
	return trust_open_output(&policy->policy, path, O_TRUNC, err);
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
	if (policy_has(&policy->policy, KEY_WORKSPACE_PATH) ||
	    policy_has(&policy->policy, KEY_WORKSPACE_MODE))
		return 0;
	return policy_add(&policy->policy, KEY_WORKSPACE_MODE, "scratch", NULL, err);
}
