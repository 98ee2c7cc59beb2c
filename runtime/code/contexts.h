/* Runs code in a sandbox, in interpreters that keep their variables where the language allows. */
#pragma once

#include "runtime/supervisor/command.h"

struct contexts {
	struct sandbox *sandbox;
	LIST_HEAD(, context) all;
	size_t resting_count; /* interpreters that are running no code */
};

/* The spec's arguments are the language, the context's name, and the code. May be WORK_LATER. */
int contexts_run(struct contexts *contexts, const struct spec *spec, struct waiter *waiter,
		 struct sbx_error *err);
void contexts_close(struct contexts *contexts);
