/* The library's request. */
#pragma once

#include "runtime/protocol/control.h"
#include "runtime/protocol/spec.h"

struct sbx_request {
	uint32_t type; /* REQUEST_EXEC, REQUEST_CODE or REQUEST_INSTALL */
	struct spec_header header;
	struct buffer argv, env, cwd, input;
	int streams[3];
	bool misused;
};

/* Fills in all of a spec but its streams. Its `env` is then the caller's to free. */
int request_to_spec(const struct sbx_request *request, struct spec *spec, struct sbx_error *err);
