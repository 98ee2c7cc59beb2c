/* The flags of `run` and `exec`, and what they ask for. */
#pragma once

#include <sys/resource.h>

#include "tools/common/verbs.h"

struct flags {
	const char *detach, *interactive, *tty, *dir, *user;
	const char *remove, *name, *entrypoint, *hostname, *network, *platform, *pull, *read_only;
	const char *memory, *cpus, *pids, *init, *refused[4];
	const char **env, **volumes, **ports, **labels, **ulimits;
	/* From flags_to_policy. */
	struct buffer sources; /* of volumes */
	struct buffer limits;  /* of struct ulimit: for this process, and so the sandbox */
};

struct ulimit {
	const char *text; /* in the flags */
	enum __rlimit_resource resource;
	struct rlimit limit;
};

int flags_read_run(struct call *call, struct flags *flags);
int flags_read_exec(struct call *call, struct flags *flags);
void flags_free(struct flags *flags);

/* Adds to what the policy holds already. */
int flags_to_policy(struct flags *flags, const char *image, struct sbx_policy *policy,
		    struct sbx_error *err);

/* Says why a flag cannot be honoured. Always -1. */
int docker_refuse(struct sbx_error *err, const char *flag, const char *value, const char *why);

/* The argument of --platform, which may be NULL. */
int docker_check_platform(const char *platform, struct sbx_error *err);
