/* Reads policies from YAML: profiles, `extends`, and each key by its row in the table. */
#include "runtime/policy/policy.h"

#include <libgen.h>

#include "base/fd.h"
#include "base/path.h"
#include "runtime/policy/document.h"

enum { MAX_PROFILES = 256, MAX_EXTENDS = 16 };

struct reader {
	struct document *document;
	const char *base; /* where relative paths start */
	struct buffer profiles;
	struct sbx_policy *policy;
	sbx_profile_visitor *visit; /* or NULL, to read one profile into `policy` */
	void *context;
	bool seen[KEY_COUNT]; /* in this profile, whether written as `a.b` or nested */
};

static const yaml_node_t *find_value(const struct buffer *pairs, const char *name)
{
	for_each_item(struct pair, pair, pairs)
		if (!strcmp(pair->name, name))
			return pair->value;
	return NULL;
}

static int blame(const struct reader *reader, enum key key, const yaml_node_t *node,
		 struct sbx_error *err)
{
	error_prefix(err, "%s", policy_keys[key].name);
	return document_blame(reader->document, node, err);
}

/* Where a path is expected, a bare ~ is the home directory and not YAML's null. */
static bool is_unset(enum key key, const yaml_node_t *node)
{
	enum value_type type = policy_keys[key].type;
	bool path = type == VALUE_PATH || type == VALUE_PATTERN || type == VALUE_TARGET;

	return node_is_null(node) && !(path && node && *node->data.scalar.value == '~');
}

static int read_fields(struct reader *reader, enum key key, const yaml_node_t *node,
		       struct sbx_error *err)
{
	const struct key_field *fields = policy_keys[key].fields;
	auto_buffer pairs = { 0 }, known = { 0 };
	struct value value = { 0 };

	if (document_pairs(reader->document, node, &pairs, err) < 0)
		return -1;
	for_each_item(struct pair, pair, &pairs) {
		const char **field = NULL;

		known.size = 0;
		for (size_t i = 0; i < KEY_MAX_FIELDS && fields[i].name; i++) {
			field = strcmp(fields[i].name, pair->name) ? field : &value.fields[i];
			bool is_last = i + 1 == KEY_MAX_FIELDS || !fields[i + 1].name;

			buffer_printf(&known, "%s%s",
				      !i        ? ""
				      : is_last ? " and "
						: ", ",
				      fields[i].name);
		}
		if (!field)
			error_set(err, EINVAL, "unknown key '%.200s'; an entry has %s", pair->name,
				  known.data);
		if (!field || !(*field = document_text(reader->document, pair->value, err)))
			return blame(reader, key, pair->key, err);
	}
	if (!value.fields[0])
		error_set(err, EINVAL, "the entry has no %s", fields->name);
	if (!value.fields[0] || policy_add_value(reader->policy, key, value, reader->base, err) < 0)
		return blame(reader, key, node, err);
	return 0;
}

/* A value that is a list becomes its items with spaces between them. */
static int read_pair(struct reader *reader, enum key key, const struct pair *pair,
		     struct sbx_error *err)
{
	auto_buffer entry = { 0 };
	const yaml_node_t *item;

	if (!*pair->name || strchr(pair->name, '='))
		return fail(err, EINVAL, "'%s' cannot be a name", pair->name);
	buffer_printf(&entry, "%s", pair->name);
	for (size_t i = 0;
	     !node_is_null(pair->value) && (item = document_item(reader->document, pair->value, i));
	     i++) {
		const char *text =
			document_text(reader->document, key == KEY_ENV ? pair->value : item, err);

		if (!text)
			return -1;
		buffer_printf(&entry, "%c%s", i ? ' ' : '=', text);
	}
	return entry.failed ? fail_memory(err) : policy_add(reader->policy, key, entry.data, err);
}

static int read_pairs(struct reader *reader, enum key key, const yaml_node_t *node,
		      struct sbx_error *err)
{
	auto_buffer pairs = { 0 };

	if (document_pairs(reader->document, node, &pairs, err) < 0)
		return -1;
	for_each_item(struct pair, pair, &pairs)
		if (read_pair(reader, key, pair, err) < 0)
			return blame(reader, key, pair->key, err);
	return 0;
}

static int read_item(struct reader *reader, enum key key, const yaml_node_t *node,
		     struct sbx_error *err)
{
	if (node->type == YAML_MAPPING_NODE && policy_keys[key].fields->name)
		return read_fields(reader, key, node, err);
	if (node->type == YAML_MAPPING_NODE && policy_keys[key].type == VALUE_PAIR)
		return read_pairs(reader, key, node, err);

	const char *text = document_text(reader->document, node, err);

	if (!text || policy_add_value(reader->policy, key, (struct value){ { text } }, reader->base,
				      err) < 0)
		return blame(reader, key, node, err);
	return 0;
}

static int read_value(struct reader *reader, enum key key, const yaml_node_t *node,
		      struct sbx_error *err)
{
	enum value_shape shape = policy_keys[key].shape;
	const yaml_node_t *item;

	if (shape != SHAPE_ADDS)
		policy_unset(reader->policy, key);
	if (is_unset(key, node))
		return 0;
	if (shape == SHAPE_ONE)
		return read_item(reader, key, node, err);
	if (!document_item(reader->document, node, 0)) {
		policy_unset(reader->policy, key);
		reader->policy->settings[key].emptied = true;
	}
	for (size_t i = 0; (item = document_item(reader->document, node, i)); i++)
		if (!is_unset(key, item) && read_item(reader, key, item, err) < 0)
			return -1;
	return 0;
}

static bool is_section(const char *name)
{
	for_each_key(key) {
		const char *rest = text_after(policy_keys[key].name, name);

		if (rest && *rest == '.')
			return true;
	}
	return false;
}

static int read_named(struct reader *reader, const char *name, const yaml_node_t *place,
		      const yaml_node_t *value, struct sbx_error *err)
{
	auto_buffer pairs = { 0 };

	if (!is_section(name)) {
		int key = policy_find_key(name, err);

		if (key >= 0 && reader->seen[key])
			key = fail(err, EINVAL, "the key '%s' is repeated", name);
		if (key < 0)
			return place ? document_blame(reader->document, place, err) : -1;
		reader->seen[key] = true;
		return read_value(reader, (enum key)key, value, err);
	}
	if (!node_is_null(value) && value->type != YAML_MAPPING_NODE)
		return fail_at(reader->document, value, err, EINVAL,
			       "%s: expected keys with values, as in `key: value`", name);
	if (document_pairs(reader->document, value, &pairs, err) < 0)
		return -1;
	for_each_item(struct pair, pair, &pairs)
		if (read_named(reader, text_of("%s.%s", name, pair->name).text, pair->key,
			       pair->value, err) < 0)
			return -1;
	return 0;
}

static const yaml_node_t *find_profile(const struct reader *reader, const char *name,
				       struct sbx_error *err)
{
	const yaml_node_t *profile = find_value(&reader->profiles, name);
	auto_buffer names = { 0 };

	if (profile)
		return profile;
	for_each_item(struct pair, pair, &reader->profiles)
		buffer_printf(&names, "%s%.64s", names.size ? ", " : "", pair->name);
	error_set(err, ENOENT, "no profile is named '%.200s'; the file has %s", name,
		  names.data ? names.data : "none");
	return NULL;
}

/* The profile that a node names. */
static const yaml_node_t *follow(struct reader *reader, const yaml_node_t *node,
				 struct sbx_error *err)
{
	const char *name = document_text(reader->document, node, err);
	const yaml_node_t *profile = name ? find_profile(reader, name, err) : NULL;

	if (!profile)
		document_blame(reader->document, node, err);
	return profile;
}

/* As in Compose files, such a key is a place to keep anchors. */
static bool is_extension(const char *name)
{
	return text_after(name, "x-");
}

static int read_profile(struct reader *reader, const yaml_node_t *node, int depth,
			struct sbx_error *err)
{
	auto_buffer pairs = { 0 };

	if (document_pairs(reader->document, node, &pairs, err) < 0)
		return -1;

	const yaml_node_t *extends = find_value(&pairs, "extends"), *parent;

	if (extends && depth >= MAX_EXTENDS)
		return fail_at(reader->document, extends, err, ELOOP,
			       "`extends` goes round in a cycle, or more than 16 deep");
	if (extends && (!(parent = follow(reader, extends, err)) ||
			read_profile(reader, parent, depth + 1, err) < 0))
		return -1;
	memset(reader->seen, 0, sizeof(reader->seen));
	for_each_item(struct pair, pair, &pairs)
		if (strcmp(pair->name, "extends") != 0 && !is_extension(pair->name) &&
		    read_named(reader, pair->name, pair->key, pair->value, err) < 0)
			return -1;
	return 0;
}

/* Checks every profile, so that a mistake shows now and not when someone first picks it. */
static int check_profiles(const struct reader *reader, const struct buffer *top,
			  struct sbx_error *err)
{
	for_each_item(struct pair, pair, top) {
		if (text_lists("profiles default_profile", pair->name, " ") ||
		    is_extension(pair->name))
			continue;
		error_set(err, EINVAL,
			  "unknown key '%.200s'; beside profiles there is only default_profile",
			  pair->name);
		return document_blame(reader->document, pair->key, err);
	}
	if (reader->profiles.size > MAX_PROFILES * sizeof(struct pair))
		return fail(err, E2BIG, "%s: more than 256 profiles", reader->document->name);
	for_each_item(struct pair, pair, &reader->profiles) {
		auto_policy scratch = { 0 };
		struct reader trial = *reader;

		trial.policy = &scratch;
		if (read_profile(&trial, pair->value, 0, err) < 0)
			return -1;
	}
	return 0;
}

static int take_profile(struct reader *reader, const char *name, const yaml_node_t *node,
			struct sbx_error *err)
{
	auto_policy one = { 0 };
	struct reader own = *reader;

	if (!reader->visit)
		return read_profile(reader, node, 0, err);
	own.policy = &one;
	reader->document->spent = 0;
	buffer_append(&one.files, reader->policy->files);
	if (one.files.failed)
		return fail_memory(err);
	return read_profile(&own, node, 0, err) < 0
		       ? -1
		       : reader->visit(name, &one, reader->context, err);
}

static int read_file(struct reader *reader, const char *wanted, struct sbx_error *err)
{
	const yaml_node_t *root = yaml_document_get_root_node(&reader->document->yaml);
	auto_buffer top = { 0 };

	if (document_pairs(reader->document, root, &top, err) < 0)
		return -1;

	const yaml_node_t *profiles = find_value(&top, "profiles"), *chosen = NULL;
	const yaml_node_t *fallback = find_value(&top, "default_profile");

	if (!profiles && !fallback && (!wanted || !strcmp(wanted, "default")))
		return take_profile(reader, "default", root, err);
	if (document_pairs(reader->document, profiles, &reader->profiles, err) < 0 ||
	    (profiles && check_profiles(reader, &top, err) < 0) ||
	    (fallback && !(chosen = follow(reader, fallback, err))))
		return -1;
	if (wanted || !chosen)
		chosen = find_profile(reader, wanted ? wanted : "default", err);
	if (!chosen && !wanted)
		error_advise(err, "set default_profile, or pick one with --profile");
	if (!chosen)
		return fail_in(err, "%s", reader->document->name);
	const char *name = wanted     ? wanted
			   : fallback ? (const char *)fallback->data.scalar.value
				      : "default";

	if (take_profile(reader, name, chosen, err) < 0)
		return -1;
	for_each_item(struct pair, pair, &reader->profiles)
		if (reader->visit && !wanted && strcmp(pair->name, name) != 0 &&
		    take_profile(reader, pair->name, pair->value, err) < 0)
			return -1;
	return 0;
}

static int parse_file(struct document *document, int fd, struct sbx_error *err)
{
	size_t size;
	auto_free char *text = fd_read_all(fd, DOCUMENT_MAX_BYTES, &size);

	if (!text && errno == EFBIG)
		return fail(err, EFBIG, "%s: a policy file may hold at most 1 MiB", document->name);
	if (!text)
		return fail_errno(err, "read the policy %s", document->name);
	return document_parse(document, text, size, err);
}

static int load_open_file(struct reader *reader, int fd, const char *profile, struct sbx_error *err)
{
	const char *path = reader->document->name;
	auto_free char *whole = path_absolute(path);

	if (!whole)
		return fail_errno(err, "read the policy %s", path);
	if (parse_file(reader->document, fd, err) < 0)
		return -1;
	strings_add(&reader->policy->files, whole);
	reader->base = dirname(whole);

	int status =
		reader->policy->files.failed ? fail_memory(err) : read_file(reader, profile, err);

	buffer_free(&reader->profiles);
	return status;
}

static int load(struct reader reader, const char *named, const char *profile, struct sbx_error *err)
{
	char own[PATH_MAX];
	const char *path = named ? named : policy_default_path(own) ? own : NULL;
	auto_fd fd = path ? open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY) : -1;
	auto_document document = { path };

	reader.document = &document;
	if (fd >= 0)
		return load_open_file(&reader, fd, profile, err);
	/* Under su or sudo, HOME may be another user's and closed to us. That is no error. */
	if (named || (path && errno != ENOENT && errno != ENOTDIR && access(own, F_OK) == 0))
		return fail_errno(err, "read the policy %s", path);
	if (profile && strcmp(profile, "default") != 0)
		return fail(
			err, ENOENT,
			"no profile is named '%s', as there is no policy file; name one with --policy",
			profile);
	return take_profile(&reader, "default", NULL, err);
}

int policy_load(struct sbx_policy *policy, const char *path, const char *profile,
		struct sbx_error *err)
{
	return load((struct reader){ .policy = policy }, path, profile, err);
}

int sbx_policy_load_each(const char *path, const char *profile, sbx_profile_visitor *visit,
			 void *context, struct sbx_error *err)
{
	auto_policy files = { 0 };

	return load((struct reader){ .policy = &files, .visit = visit, .context = context }, path,
		    profile, err);
}

int policy_set_yaml(struct sbx_policy *policy, const char *name, const char *yaml,
		    struct sbx_error *err)
{
	auto_document document = { 0 };
	struct reader reader = { &document, .policy = policy };

	if (strlen(yaml) > DOCUMENT_MAX_BYTES)
		return fail(err, E2BIG, "%s: a value may hold at most 1 MiB", name);
	if (document_parse(&document, yaml, strlen(yaml), err) < 0)
		return fail_in(err, "%s", name);
	return read_named(&reader, name, NULL, yaml_document_get_root_node(&document.yaml), err);
}
