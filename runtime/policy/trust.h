/* Which of the host's paths a sandbox could have tampered with, in this run or an earlier one. */
#pragma once

#include "base/path.h"
#include "runtime/policy/policy.h"

/* Lists the untrusted trees: the workspace, and each writable grant. */
int trust_list(const struct sbx_policy *policy, struct buffer *untrusted, struct sbx_error *err);

/* As path_resolve, but refuses a symlink that lies in an untrusted tree. */
int trust_resolve(const struct buffer *untrusted, const char *path, struct resolved *out,
		  struct sbx_error *err);

/* Whether neither the path nor any symlink on its way lies in an untrusted tree. */
bool trust_is_safe(const struct buffer *untrusted, const char *path);

/* As trust_resolve, for a path that the caller gave, which may be relative. */
int trust_resolve_own(const struct sbx_policy *policy, const char *path, struct resolved *out,
		      struct sbx_error *err);

/* Opens such a path to write, and adds it to the files that no sandbox can change. */
int trust_open_output(struct sbx_policy *policy, const char *path, int flags,
		      struct sbx_error *err);
