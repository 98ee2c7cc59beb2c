/* The connections that wait, under network.ask, for the user's answer. */
#pragma once

#include "runtime/supervisor/sandbox.h"

void questions_prepare(struct sandbox *sandbox);

/* The target comes from the gateway, and may be hostile. */
void questions_raise(struct sandbox *sandbox, const char *target);
int questions_answer(struct sandbox *sandbox, const char *target, enum sbx_answer answer,
		     struct sbx_error *err);

/* Closes those that the rules have come to decide. */
void questions_review(struct sandbox *sandbox);
