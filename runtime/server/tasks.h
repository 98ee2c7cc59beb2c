/* Requests about commands. A task is a command whose output and result the supervisor keeps. */
#pragma once

#include "runtime/server/server.h"

request_handler tasks_start, tasks_wait, tasks_read, tasks_signal;

/* A new array, of the commands that run and the tasks that are kept. */
json_t *tasks_describe(const struct server *server);
