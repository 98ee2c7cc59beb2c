/* sbx-docker's verbs. Whatever sbx cannot honour is refused by name. */
#pragma once

#include "tools/common/print.h"
#include "tools/common/verbs.h"

verb_handler docker_run, docker_exec;
verb_handler docker_stop, docker_kill, docker_remove, docker_pause, docker_wait, docker_logs,
	docker_copy;
verb_handler docker_list, docker_inspect, docker_port, docker_version, docker_images, docker_pull,
	docker_remove_image;
