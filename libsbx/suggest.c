/* Turns results into the policy that would have allowed what they were denied. */
#include "base/fd.h"
#include "base/json.h"
#include "runtime/policy/policy.h"

enum { MAX_RESULT_BYTES = 64 << 20 };

/* The keys that can allow a denial, and the field whose value to add. A limit is raised instead. */
static const struct remedy {
	enum key key;
	const char *kind, *field;
} remedies[] = {
	{ KEY_ALLOW, "network", "target" },
	{ KEY_ALLOW_PRIVATE, "network", "detail" },
	{ KEY_READ, "file", "target" },
	{ KEY_WRITE, "file", "target" },
	{ KEY_NESTING, "syscall", "detail" },
	{ KEY_SYSCALLS_ALLOW, "syscall", "target" },
	{ KEY_PROGRAMS_ALLOW, "program", "target" },
	{ KEY_LANGUAGES, "operation", "target" },
	{ KEY_INSTALL_ECOSYSTEMS, "operation", "target" },
	{ KEY_INSTALL_INDEXES, "network", "target" },
	{ KEY_MEMORY, "limit" },
	{ KEY_PIDS, "limit" },
	{ KEY_DISK, "limit" },
	{ KEY_TIMEOUT, "limit" },
	{ KEY_OUTPUT, "limit" },
	{ KEY_INSTALL_TIMEOUT, "limit" },
};

/* Twice the limit that was hit, unless another result asks for more. */
static int raise_limit(struct sbx_policy *policy, enum key key, const char *hit,
		       struct sbx_error *err)
{
	enum value_type type = policy_keys[key].type;
	auto_policy scratch = { 0 };

	if (policy_add(&scratch, key, hit, err) < 0)
		return -1;

	uint64_t wanted = 2 * policy_number(&scratch, key);
	struct short_text doubled = type == VALUE_COUNT
					    ? text_of("%llu", (unsigned long long)wanted)
				    : type == VALUE_TIME ? text_of_ms(wanted)
							 : text_of_bytes(wanted);

	return wanted > policy->settings[key].number ? policy_add(policy, key, doubled.text, err)
						     : 0;
}

/* Leaves out a value that would need escaping, since YAML does not read all of JSON's escapes. */
static bool add_item(struct sbx_policy *policy, json_t *seen, enum key key, const char *value)
{
	char safe[PATH_MAX], label[PATH_MAX + 16];

	text_escape(safe, sizeof(safe), value, strlen(value));
	print_into(label, "%d %s", key, safe);
	if (strcmp(safe, value) != 0)
		return false;
	if (key == KEY_NESTING && !strcmp(policy_text(policy, key), "mounts"))
		return true;
	if (!json_object_get(seen, label) && policy_add(policy, key, value, NO_ERROR) < 0)
		return false;
	json_object_set_new(seen, label, json_true());
	return true;
}

/* A result may have been written by anyone, so each value goes through the policy's own checks. */
static void take_denial(struct sbx_policy *policy, json_t *seen, const json_t *denial,
			struct buffer *out)
{
	struct sbx_error err;

	for_each_row(remedy, remedies) {
		const char *value =
			json_text_in(denial, remedy->field ? remedy->field : "detail", "");

		if (strcmp(policy_keys[remedy->key].name, json_text_in(denial, "rule", "")) != 0 ||
		    strcmp(remedy->kind, json_text_in(denial, "kind", "")) != 0)
			continue;
		if (remedy->field ? add_item(policy, seen, remedy->key, value)
				  : raise_limit(policy, remedy->key, value, &err) == 0)
			return;
	}
	/* Error messages are escaped, so one is borrowed here. */
	error_set(&err, 0, "# No line to add for the %.100s denial of %.300s: see %.100s",
		  json_text_in(denial, "kind", ""), json_text_in(denial, "target", ""),
		  json_text_in(denial, "rule", ""));
	buffer_printf(out, "%s\n", err.message);
}

static int take_result(struct sbx_policy *policy, json_t *seen, const char *path,
		       struct buffer *out, struct sbx_error *err)
{
	auto_fd file = strcmp(path, "-") ? open(path, O_RDONLY | O_CLOEXEC) : dup(STDIN_FILENO);
	auto_free char *text = file < 0 ? NULL : fd_read_all(file, MAX_RESULT_BYTES, NULL);
	json_error_t problem;
	json_auto_t *result = text ? json_loads(text, JSON_ALLOW_NUL, &problem) : NULL;
	const json_t *denials = json_object_get(result, "denials");

	if (!text)
		return fail_errno(err, "read %s", path);
	if (!json_is_array(denials))
		return fail(err, EINVAL, "%s is not a result: %s", path,
			    result ? "it has no denials" : problem.text);
	for_each_json(denial, denials)
		take_denial(policy, seen, denial, out);
	return 0;
}

/* JSON's strings and lists are YAML's too. */
static void add_setting(const struct sbx_policy *policy, enum key key, const char **section,
			struct buffer *out)
{
	const char *name = policy_keys[key].name, *dot = strchr(name, '.');
	json_auto_t *items = json_array();

	for_each_value(item, policy, key)
		json_array_append_new(items, json_of_text(*item.fields));

	auto_free char *value = json_dumps(items, 0);

	if (dot && strncmp(*section, name, (size_t)(dot - name) + 1) != 0)
		buffer_printf(out, "%.*s:\n", (int)(dot - name), name);
	buffer_printf(out, "%s%s: %s\n", dot ? "  " : "", dot ? dot + 1 : name,
		      policy_keys[key].shape == SHAPE_ONE ? policy_text(policy, key) : value);
	*section = name;
}

char *sbx_policy_suggest(const char *const *paths, struct sbx_error *err)
{
	auto_policy policy = { 0 };
	json_auto_t *seen = json_object(); /* the items of its lists, as a set */
	auto_buffer out = { 0 };
	const char *section = "";

	for (; *paths; paths++)
		if (take_result(&policy, seen, *paths, &out, err) < 0)
			return NULL;
	for_each_key(key)
		if (policy_has(&policy, key))
			add_setting(&policy, key, &section, &out);
	buffer_printf(
		&out,
		*section
			? "# The sandbox chose these: read them before you add them to your lists.\n"
			: "# Nothing to add.\n");
	return out.failed ? fail_null(fail_memory(err)) : buffer_take(&out).data;
}
