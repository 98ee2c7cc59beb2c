/* The files that differ between the sides even when they agree. Both set errno. */
#pragma once

#include "runtime/mirror/unit.h"

int merge_config(const struct job *job, const struct version versions[SIDES]);
int merge_index(const struct job *job, const struct version versions[SIDES]);
