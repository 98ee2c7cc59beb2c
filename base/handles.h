/* Variables that free the library's objects when their scope ends. */
#pragma once

#include "base/error.h"
#include "base/scope.h"

DEFINE_CLEANUP(struct sbx_policy, sbx_policy_free)
DEFINE_CLEANUP(struct sbx_request, sbx_request_free)
DEFINE_CLEANUP(struct sbx_result, sbx_result_free)
DEFINE_CLEANUP(struct sbx_sandbox, sbx_sandbox_free)
DEFINE_CLEANUP(struct sbx_watch, sbx_watch_free)
DEFINE_CLEANUP(struct sbx_command, sbx_command_free)

#define auto_sbx(object) CLEANUP(sbx_##object##_free_at) struct sbx_##object *
