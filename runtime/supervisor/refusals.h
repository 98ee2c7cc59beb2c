/* The system calls that wait at the filter's listener. */
#pragma once

#include "runtime/supervisor/sandbox.h"

watch_handler refusals_hear;
