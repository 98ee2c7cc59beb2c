/* Changes that concern git, by the rules that decide what crosses from a mirror. */
#pragma once

#include "store/changes/changes.h"

/* Withholds, drops or rewrites one. Returns whether that has also settled any conflict. */
bool gitdirs_judge(struct changes *changes, struct change *change);
