/*
 * What was asked for. One table of keys drives YAML, flags, --help and the reference page. Values
 * are checked as they are set, and paths made absolute; nothing here looks at what the host can do.
 */
#pragma once

#include "netfilter/rules.h"

enum key {
	KEY_WITH,
	KEY_WORKSPACE_PATH,
	KEY_WORKSPACE_MODE,
	KEY_WORKSPACE_AT,
	KEY_HOME,
	KEY_READ,
	KEY_WRITE,
	KEY_CACHE,
	KEY_HIDE,
	KEY_HIDE_UNTRACKED,
	KEY_PROTECT,
	KEY_REVIEW,
	KEY_EGRESS,
	KEY_ALLOW,
	KEY_ALLOW_PRIVATE,
	KEY_REGISTRIES,
	KEY_ASK,
	KEY_HOST_PORTS,
	KEY_PUBLISH,
	KEY_PROXY,
	KEY_MEMORY,
	KEY_CPUS,
	KEY_PIDS,
	KEY_DISK,
	KEY_CGROUP_PARENT,
	KEY_TIMEOUT,
	KEY_OUTPUT,
	KEY_IDLE,
	KEY_LIFETIME,
	KEY_ENV,
	KEY_CLIPBOARD,
	KEY_NESTING,
	KEY_SYSCALLS_ALLOW,
	KEY_SYSCALLS_DENY,
	KEY_PROGRAMS_ALLOW,
	KEY_PROGRAMS_DENY,
	KEY_LANGUAGES,
	KEY_LANGUAGE_PROGRAMS,
	KEY_LANGUAGE_COMMANDS,
	KEY_INSTALL_ECOSYSTEMS,
	KEY_INSTALL_TIMEOUT,
	KEY_INSTALL_INDEXES,
	KEY_IMAGE,
	KEY_IMAGE_USER,
	KEY_READ_ONLY_ROOT,
	KEY_HOSTNAME,
	KEY_PRINCIPAL,
	KEY_USER,
	KEY_AUDIT,
	KEY_TRACE,
	KEY_STRICT,
	KEY_COUNT,
};

#define for_each_key(key) for (enum key key = 0; (key) < KEY_COUNT; (key)++)

enum workspace_mode {
	WORKSPACE_RW,
	WORKSPACE_RO,
	WORKSPACE_COW,
	WORKSPACE_SCRATCH,
	WORKSPACE_NONE
};

#define SCRATCH_AT "/workspace"

enum value_type {
	VALUE_TEXT,
	VALUE_PAIR,    /* "NAME=VALUE", which YAML may write as a mapping */
	VALUE_PROGRAM, /* a name, or with a slash a path */
	VALUE_PATH,
	VALUE_PATTERN, /* a path, or a pattern of them */
	VALUE_TARGET,  /* an absolute path inside the sandbox */
	VALUE_CHOICE,
	VALUE_BOOL,
	VALUE_BYTES,
	VALUE_TIME,  /* milliseconds */
	VALUE_CORES, /* thousandths */
	VALUE_COUNT,
};

enum value_shape {
	SHAPE_ONE,
	SHAPE_GRANTS, /* a list that a later profile or --set replaces */
	SHAPE_ADDS,   /* a list that only grows, so that no restriction is lost by accident */
};

/* The part of a value that is never shown. A key that has one is also never written to disk. */
enum secret_part { SECRET_NONE, SECRET_AFTER_EQUALS, SECRET_USERINFO };

enum { KEY_MAX_FIELDS = 4 };

/* A field of a structured value, which YAML writes as a mapping. The first one is required. */
struct key_field {
	const char *name;
	enum value_type type;
};

/* One value of a key. A plain value is its first field. A field that is not set is "" or NULL. */
struct value {
	const char *fields[KEY_MAX_FIELDS];
};

enum { BIND_PATH, BIND_AT, BIND_OPTIONAL };
enum { REGISTRY_TOOL, REGISTRY_PROBE };

struct key_row {
	const char *name, *flag;
	char letter;
	enum value_type type;
	enum value_shape shape;
	const char *form;     /* of the flag's argument; for a choice, the choices */
	const char *fallback; /* the default, as a value */
	uint64_t min, max;
	int (*check)(const char *text, struct sbx_error *err);
	const char *help;
	bool updatable; /* in a running sandbox */
	enum secret_part secret;
	struct key_field fields[KEY_MAX_FIELDS]; /* in place of `type`, for structured values */
};

extern const struct key_row policy_keys[KEY_COUNT];

struct setting {
	struct buffer texts; /* each field of each value */
	uint64_t number;     /* of a choice, a switch or an amount; 0 for `none` */
	bool emptied;        /* a list was set to [], which also drops what it holds by default */
};

struct sbx_policy {
	struct setting settings[KEY_COUNT];
	struct buffer files; /* that it was read from */
	uint32_t revision;   /* how often it has been updated, if it is a running sandbox's */
	bool resolved;       /* it holds what its presets do, and its paths have no variables */
};

void policy_free(struct sbx_policy *policy);

#define auto_policy CLEANUP(policy_free) struct sbx_policy

/* The key with this name, or -1 and an error that names the nearest. */
int policy_find_key(const char *name, struct sbx_error *err);

/* Sets a key, or adds to a list. Relative paths start at `base`, or at the current directory. */
int policy_add(struct sbx_policy *policy, enum key key, const char *text, struct sbx_error *err);
int policy_add_value(struct sbx_policy *policy, enum key key, struct value value, const char *base,
		     struct sbx_error *err);
void policy_unset(struct sbx_policy *policy, enum key key);

/* Reads a profile from a file, or with NULL from the user's own file if there is one. */
int policy_load(struct sbx_policy *policy, const char *path, const char *profile,
		struct sbx_error *err);

/* Sets a key, or a section of keys, from YAML text. */
int policy_set_yaml(struct sbx_policy *policy, const char *name, const char *yaml,
		    struct sbx_error *err);

/* Writes the path of the user's own file. False without a home directory. */
#define policy_default_path(path) \
	path_in_xdg(path, "XDG_CONFIG_HOME", getenv("HOME"), ".config", "sbx/policy.yaml")

/* A new JSON object of the keys that have a value. */
struct json_t *policy_describe(const struct sbx_policy *policy);

/* Into an empty one. */
int policy_copy(const struct sbx_policy *policy, struct sbx_policy *copy, struct sbx_error *err);

/* A policy as a list of strings, to cross a socket. */
void policy_pack(const struct sbx_policy *policy, struct buffer *list);
int policy_unpack(struct sbx_policy *policy, const struct buffer *list, struct sbx_error *err);

static inline bool policy_has(const struct sbx_policy *policy, enum key key)
{
	return policy->settings[key].texts.size > 0;
}

/* Of a list that permits everything until it is set, even to []. */
static inline bool policy_restricts(const struct sbx_policy *policy, enum key key)
{
	return policy_has(policy, key) || policy->settings[key].emptied;
}

static inline const struct buffer *policy_list(const struct sbx_policy *policy, enum key key)
{
	return &policy->settings[key].texts;
}

/* These give the default where the key is not set: NULL or 0 if there is none. */
const char *policy_text(const struct sbx_policy *policy, enum key key);
uint64_t policy_number(const struct sbx_policy *policy, enum key key);

/* Steps to a key's next value, or from a zeroed one to its first. False after the last. */
bool policy_next(const struct sbx_policy *policy, enum key key, struct value *value);
#define for_each_value(item, policy, key) \
	for (struct value item = { 0 }; policy_next(policy, key, &(item));)

bool policy_holds(const struct sbx_policy *policy, enum key key, struct value wanted);

/* Of the text of a switch that has been checked, or of an empty one. */
bool policy_is_true(const char *text);

/* network.egress, whose default depends on the other network keys. */
enum egress policy_egress(const struct sbx_policy *policy);
