/* Presets are small policy files, which add up beneath the policy that names them. */
#pragma once

#include "base/path.h"
#include "runtime/policy/policy.h"

#define presets_own_dir(path) \
	path_in_xdg(path, "XDG_CONFIG_HOME", getenv("HOME"), ".config", "sbx/presets")

/* Brings in a policy's presets, and expands its paths. Only sbx's own programs can call this. */
int presets_resolve(struct sbx_policy *policy, struct sbx_error *err);

/* A new JSON array of each one's name, summary and file. */
struct json_t *presets_list(struct sbx_error *err);
