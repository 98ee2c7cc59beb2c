/* The audit log. Each of these does nothing while it is off. */
#pragma once

#include "runtime/protocol/spec.h"
#include "runtime/supervisor/sandbox.h"

/* Takes the fields. If it fails, the sandbox is ended. */
int audit_write(struct sandbox *sandbox, const char *event, json_t *fields);
int audit_start(struct sandbox *sandbox, struct sbx_error *err);
int audit_command(struct sandbox *sandbox, const char *event, uint32_t command,
		  const struct spec *spec, struct sbx_error *err);
void audit_denial(struct sandbox *sandbox, const struct denial *denial);
