/* The variables and patterns that a policy's paths may hold. */
#pragma once

#include "base/path.h"
#include "runtime/policy/policy.h"

#define WORKSPACE_VARIABLE "${WORKSPACE}"

#define path_is_pattern(text) (strpbrk(text, "*?[") != NULL)

struct path_names {
	const char *home, *workspace; /* for ~ and ${WORKSPACE}; either may be NULL */
};

/*
 * Replaces ${NAME} and ${NAME:-DEFAULT} by environment variables, and a leading ~. ENOENT if one
 * has no value.
 */
int paths_expand(const char *text, struct path_names names, char path[PATH_MAX],
		 struct sbx_error *err);

/* Whether filesystem.hide takes in a clean path, by name or by pattern. */
bool policy_hides(const struct sbx_policy *policy, const char *path);

/* Expands every path of a policy, and drops each optional entry that names nothing. */
int paths_resolve(struct sbx_policy *policy, struct sbx_error *err);
