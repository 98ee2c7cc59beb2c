/* A policy as JSON, to be shown. What the key table marks as secret stays out. */
#include "runtime/policy/policy.h"

#include "base/json.h"

static json_t *describe_text(const struct key_row *row, const char *text)
{
	const char *at = row->secret == SECRET_USERINFO ? strrchr(text, '@') : NULL;

	text = at ? at + 1 : text;
	return json_of_bytes(text, strcspn(text, row->secret == SECRET_AFTER_EQUALS ? "=" : ""));
}

/* A structured value that has only its first field is shown as that field alone. */
static json_t *describe_list(const struct sbx_policy *policy, enum key key)
{
	const struct key_row *row = &policy_keys[key];
	json_t *items = json_array();

	for_each_value(value, policy, key) {
		json_auto_t *whole = json_object();

		for (size_t i = 0; i < KEY_MAX_FIELDS && row->fields[i].name; i++)
			if (*value.fields[i])
				json_object_set_new(whole, row->fields[i].name,
						    describe_text(row, value.fields[i]));
		json_array_append_new(items, json_object_size(whole) > 1
						     ? json_incref(whole)
						     : describe_text(row, value.fields[0]));
	}
	return items;
}

json_t *policy_describe(const struct sbx_policy *policy)
{
	json_t *whole = json_object();

	for_each_key(key) {
		const struct key_row *row = &policy_keys[key];

		if (row->shape != SHAPE_ONE && policy_restricts(policy, key))
			json_object_set_new(whole, row->name, describe_list(policy, key));
		else if (row->type == VALUE_BOOL)
			json_object_set_new(whole, row->name,
					    json_boolean(policy_number(policy, key)));
		else if (policy_text(policy, key))
			json_object_set_new(whole, row->name,
					    describe_text(row, policy_text(policy, key)));
	}
	return whole;
}
