/* The programs that the caller has installed outside the system's directories. */
#pragma once

#include "runtime/plan/view.h"

void toolchains_add(struct view *view);

/* Whether a path is, holds or lies in one that is known to have credentials. */
bool toolchains_is_secret(const struct plan *plan, const char *path);

/* Resolves a path of the caller's, unless any sandbox could have made a symlink on its way. */
bool toolchains_resolve(struct view *view, const char *path, struct resolved *place);

/* Shows what such a path leads to, read-only. Returns whether it then shows. */
bool toolchains_show(struct view *view, const char *path);

/* Whether the host's files show at this path. */
bool toolchains_is_shown(const struct view *view, const char *path);
