/* Package ecosystems, and which specs name a package in a registry. Pure functions. */
#pragma once

#include "netfilter/rules.h"

enum ecosystem { ECOSYSTEM_PYTHON, ECOSYSTEM_NODE, ECOSYSTEMS };

/* By name, or by its installer's. */
int ecosystem_find(const char *name, struct sbx_error *err);
const char *ecosystem_name(enum ecosystem ecosystem);

/* Refuses whatever an installer could take for an option, a path, a URL or an archive. */
int package_check_spec(enum ecosystem ecosystem, const char *spec, struct sbx_error *err);

/* Checks an entry of package_install.indexes: "[ECOSYSTEM=]URL", or a rule for another host. */
int package_check_index(const char *entry, struct sbx_error *err);

/* An entry's URL or rule if it is for this ecosystem, or NULL. */
const char *package_index_for(const char *entry, enum ecosystem ecosystem);

/* Refuses any but an http:// or https:// URL. */
int package_read_url(const char *text, struct url *url, struct sbx_error *err);
