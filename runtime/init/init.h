/* Init's state: pid 1 of a sandbox, and the commands that it has started. */
#pragma once

#include <sys/resource.h>

#include "base/loop.h"
#include "netfilter/link.h"
#include "runtime/init/plan.h"
#include "runtime/protocol/init.h"
#include "runtime/protocol/spec.h"

/* Far above any limit on locks that someone would set. */
#define TAG_BASE ((rlim_t)1 << 40)

struct child {
	pid_t pid; /* 0 once it has been reaped */
	uint64_t killed_at_us;
	struct init_exit report; /* its command is 0 in a free slot */
};

struct init {
	const struct init_plan *plan;
	struct message plan_message;
	int channel, loop;
	uint64_t cookie; /* see FILTER_COOKIE_MARK */
	struct rootfs root;
	struct worker root_work;
	int ruleset;
	struct link link;
	struct watch requests, deaths, sockets;
	uint64_t unrouted;
	uint32_t writes; /* as in init_idle */
	size_t killing;  /* how many commands are being killed */
	struct child children[MAX_COMMANDS];
};

int init_confine(struct init *init, struct sbx_error *err);

/* Returns the command's pid. */
pid_t init_spawn(struct init *init, const struct spec *spec, struct sbx_error *err);

void init_serve_file(const struct init *init, struct message *request);

bool init_has_children(void);
struct child *init_find(struct init *init, uint32_t command);
void init_reap(struct init *init);
void init_kill(struct init *init, struct child *child);
void init_end_everything(struct init *init);
void init_report_exit(struct init *init, struct child *child);
