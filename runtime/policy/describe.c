/* A policy as JSON, to be shown. Secrets stay out: the values of variables, and users in URLs.
 */
#include "runtime/policy/policy.h"

#include "base/json.h"

static json_t *describe_text(enum key key, const char *text)
{
	const char *at = strrchr(text, '@');

	if ((key == KEY_PROXY || key == KEY_INSTALL_INDEXES) && at)
		return json_of_text(at + 1);
	return json_of_bytes(text, key == KEY_ENV ? strcspn(text, "=") : strlen(text));
}

static json_t *describe_list(const struct policy *policy, enum key key)
{
	const struct buffer *list = policy_list(policy, key);
	json_t *items = json_array();

	for_each_string(text, list) {
		json_t *item = describe_text(key, text);

		if (policy_keys[key].type == VALUE_BIND && *(text = strings_next(list, text)))
			item = json_pack("{so so}", "path", item, "at", json_of_text(text));
		json_array_append_new(items, item);
	}
	return items;
}

json_t *policy_describe(const struct policy *policy)
{
	json_t *whole = json_object();

	for (enum key key = 0; key < KEY_COUNT; key++) {
		const struct key_row *row = &policy_keys[key];

		if (row->shape != SHAPE_ONE &&
		    (policy_has(policy, key) || policy->settings[key].emptied))
			json_object_set_new(whole, row->name, describe_list(policy, key));
		else if (row->type == VALUE_BOOL)
			json_object_set_new(whole, row->name,
					    json_boolean(policy_number(policy, key)));
		else if (policy_text(policy, key))
			json_object_set_new(whole, row->name,
					    describe_text(key, policy_text(policy, key)));
	}
	return whole;
}
