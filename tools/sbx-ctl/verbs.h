/* sbx-ctl's verbs. */
#pragma once

#include "tools/common/print.h"
#include "tools/common/verbs.h"

verb_handler ctl_create, ctl_fork, ctl_list, ctl_inspect, ctl_pause, ctl_update, ctl_kill, ctl_copy;
verb_handler ctl_exec, ctl_code, ctl_install, ctl_wait, ctl_logs, ctl_signal;
verb_handler ctl_explain, ctl_suggest, ctl_doctor, ctl_watch;
