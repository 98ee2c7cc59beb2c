/*
 * sbx-docker: the docker command, on sbx. A container is a persistent sandbox with a label, whose
 * first task is its main command. Whatever sbx cannot honour is refused by name.
 */
#pragma once

#include "base/json.h"
#include "tools/common/remote.h"
#include "tools/common/verbs.h"

#define LABEL_IMAGE "docker.image"
#define LABEL_DIR "docker.workdir"
#define HOST_IMAGE "host"

enum {
	MAIN_TASK = 1
};

verb_handler docker_run, docker_exec;
verb_handler docker_stop, docker_kill, docker_remove, docker_pause, docker_unpause, docker_wait,
	docker_logs, docker_copy;
verb_handler docker_list, docker_inspect, docker_port, docker_version, docker_images, docker_pull,
	docker_remove_image;

/* flags.c: says why a flag cannot be honoured. Always -1. */
int docker_refuse(struct sbx_error *err, const char *flag, const char *value, const char *why);
/* The argument of --platform, which may be NULL. */
int docker_check_platform(const char *platform, struct sbx_error *err);

/* containers.c: finds one by name or id, sets the call's sandbox, and returns its record. */
json_t *container_find(struct call *call, const char *wanted);
void container_print_id(const char *id);
/* Whether a program is surely not there, from that directory and by any PATH among the variables.
 */
bool container_lacks(struct sbx_sandbox *sandbox, const char *program, const char *dir,
		     const struct buffer *env);

/* describe.c: a new reference to an image's record, or NULL with ENOENT. */
json_t *docker_find_image(const char *name, struct sbx_error *err);
