/* What the supervisor and init say to each other. Init finds the channel on its standard input. */
#pragma once

#include "runtime/protocol/control.h"

enum init_message {
	INIT_FAILED, /* from init: an error, after which it ends. The same in every version */
	/* To init. */
	INIT_PLAN = PROTOCOL_VERSION << 16, /* a packed init_plan; always the first */
	INIT_TREE = 1,     /* one for each mount that the plan says the supervisor has opened */
	INIT_SPAWN,        /* a spec; the command's cgroup descriptors follow its own */
	INIT_SIGNAL,       /* init_signal */
	INIT_KILL,         /* init_signal: SIGKILL, for the command and all its descendants */
	INIT_SIGNAL_ALL,   /* init_signal -> INIT_DONE */
	INIT_OPEN_SOCKETS, /* a channel, on which to give the gateway sockets for published ports */
	INIT_FILE,         /* as REQUEST_FILE */
	INIT_ASK_IDLE,     /* -> INIT_IDLE, if init has no other process */
	INIT_END,          /* kill everything but init -> INIT_DONE */
	/* From init, which the supervisor does not trust. */
	INIT_ROOT,      /* descriptors of the root, the backing directory and the mount namespace */
	INIT_HOST_PORT, /* init_port, and its listeners on the sandbox's loopback */
	INIT_NETWORK,   /* the gateway's listeners */
	INIT_FILTER,    /* the seccomp listener, where refused system calls can be seen */
	INIT_READY,

	INIT_TERMINAL,     /* init_command, and the master side of its terminal */
	INIT_SPAWN_FAILED, /* init_spawn_failure; an error. INIT_EXITED follows */
	INIT_EXITED,       /* init_exit */
	INIT_IDLE,         /* init_idle */
	INIT_DONE,
};

enum { MAX_COMMANDS = 128 };

/* Each body that is about a command starts with its id. */
struct init_command {
	uint32_t command;
};

struct init_signal {
	uint32_t command;
	int32_t number;
};

struct init_spawn_failure {
	uint32_t command;
	uint32_t in_exec; /* it was execve that failed, and not a step before it */
};

struct init_exit {
	uint32_t command;
	int32_t wait_status;
	uint64_t cpu_us, peak_bytes;
	uint64_t unrouted; /* attempts to reach a network that the sandbox does not have */
	uint32_t alone;    /* init has no other process */
	uint32_t writes;   /* as in init_idle */
};

struct init_idle {
	uint32_t writes; /* how many commands and changing file requests came before */
};

struct init_port {
	uint16_t port;
};
