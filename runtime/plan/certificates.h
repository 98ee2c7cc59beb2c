/* The certificate authorities that the caller trusts. */
#pragma once

#include "runtime/plan/view.h"

/* Passes on each environment variable that names some, and shows those. */
void certificates_add(struct view *view);

/* Shows those that a tool's settings name. */
void certificates_show_named(struct view *view, const char *settings);
