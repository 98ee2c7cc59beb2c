/* Keeps each granted file the one that the host has at its path. */
#pragma once

#include "runtime/supervisor/sandbox.h"

/* Adds watches to those of the overmounts, and binds again each file that has been replaced. */
void following_renew(struct sandbox *sandbox);
