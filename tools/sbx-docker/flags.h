/* The flags of `run` and `exec`, and what they ask for. */
#pragma once

#include <sys/resource.h>

#include "tools/sbx-docker/docker.h"

struct flags {
	const char *detach, *interactive, *tty, *dir, *user;
	const char *remove, *name, *entrypoint, *hostname, *network, *platform, *pull, *read_only;
	const char *memory, *cpus, *pids, *init, *refused[4];
	struct buffer env, volumes, ports, labels, ulimits;
};

struct ulimit {
	const char *text; /* in the flags */
	enum __rlimit_resource resource;
	struct rlimit limit;
};

struct setup {
	struct policy policy;
	struct buffer sources; /* of volumes */
	struct buffer ulimits; /* for this process, from which the sandbox inherits them */
};

int flags_read_run(struct call *call, struct flags *flags);
int flags_read_exec(struct call *call, struct flags *flags);
void flags_free(struct flags *flags);

/* Adds to the policy that the setup holds already. */
int flags_to_setup(const struct flags *flags, const char *image, struct setup *setup,
		   struct sbx_error *err);
void setup_free(struct setup *setup);
