/* Which index an installer uses, and the way there. */
#pragma once

#include "runtime/policy/packages.h"
#include "runtime/supervisor/errand.h"

/* Asks the caller's pip or npm. A new object of the settings that an install follows. */
json_t *indexes_ask(struct errand *errand, enum ecosystem ecosystem, const char *script,
		    struct sbx_error *err);

/* Puts the served policy's own indexes in the settings, and lets the errand reach what they name.
 */
int indexes_grant(struct errand *errand, enum ecosystem ecosystem, json_t *settings,
		  struct sbx_error *err);
