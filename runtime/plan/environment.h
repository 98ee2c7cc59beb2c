/* The environment variables of every command. */
#pragma once

#include "runtime/plan/view.h"

/* Gives npm a place for global packages, unless it has one that a command can write. */
void environment_place_npm(struct view *view);

void environment_plan(struct plan *plan);
