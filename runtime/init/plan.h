/* All that init is told. It never sees the policy, nor anything else of the caller's. */
#pragma once

#include <sched.h>

#include "base/channel.h"
#include "ns/ns.h"
#include "rootfs/rootfs.h"
#include "seccomp/filter.h"

struct init_plan {
	struct ns_plan ns;
	struct rootfs_plan rootfs;
	struct filter filter;
	struct buffer env;        /* of every command */
	struct buffer host_ports; /* in decimal */
	const char *cwd;
	uint64_t max_processes; /* RLIMIT_NPROC; 0 where a cgroup counts them, or nothing does */
	cpu_set_t cores;        /* empty without a CPU limit */
	int cgroup_version;
	bool persistent, has_egress, may_vfork;
};

/* Sends the mounts that are open too, and closes them. Sets errno. */
int init_plan_send(int channel, struct init_plan plan);

/* The plan lies in the message, which must outlive it. */
struct init_plan *init_plan_receive(int channel, struct message *message, struct sbx_error *err);
