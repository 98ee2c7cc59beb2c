/* The sandbox's first process, and what it and the supervisor say to each other. */
#pragma once

#include "runtime/plan/plan.h"

enum init_message {
	/* To init. */
	INIT_MAPPED = 1,   /* a privileged supervisor has written the id maps */
	INIT_SPAWN,        /* a command (see command.h); its cgroup entries follow its pipes */
	INIT_SIGNAL,       /* an int, for a command */
	INIT_KILL,         /* a command, with all its descendants */
	INIT_SIGNAL_ALL,   /* an int */
	INIT_OPEN_SOCKETS, /* a channel, on which to hand the gateway sockets for published ports */
	INIT_FILE,         /* as REQUEST_FILE */
	INIT_END,          /* everything but init */
	/* From init, as it starts. The supervisor believes none of it blindly. */
	INIT_ROOT,      /* the root, the store and the mount namespace */
	INIT_HOST_PORT, /* listeners on the sandbox's loopback; the id is the port */
	INIT_NETWORK,   /* the gateway's listeners */
	INIT_FILTER,    /* where refused calls can be seen */
	INIT_READY,
	INIT_FAILED,       /* an sbx_error; init then ends */
	INIT_TERMINAL,     /* the master side of a command's terminal */
	INIT_SPAWN_FAILED, /* an sbx_error; INIT_EXITED follows */
	INIT_EXITED,       /* an exit_report */
	INIT_DONE,         /* with INIT_SIGNAL_ALL or INIT_END */
};

enum {
	MAX_COMMANDS = 128
};

enum {
	STATUS_TIMEOUT = 124,
	STATUS_REFUSED,
	STATUS_CANNOT_RUN,
	STATUS_NOT_FOUND
};

struct exit_report {
	uint64_t cpu_us, peak_bytes;
	uint64_t unrouted; /* tries to reach a network that the sandbox does not have */
	int64_t wait_status;
};

/* Runs in the child of ns_fork. */
_Noreturn void init_main(const struct plan *plan, int channel);
