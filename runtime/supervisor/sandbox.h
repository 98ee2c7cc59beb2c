/*
 * A running sandbox and its commands, as the supervisor holds them: on the host, single-threaded,
 * and driven by one event loop. sbx-run is a supervisor with one task.
 */
#pragma once

#include <sys/queue.h>

#include "base/loop.h"
#include "runtime/protocol/control.h"
#include "runtime/protocol/init.h"
#include "runtime/protocol/result.h"
#include "runtime/protocol/spec.h"

struct task {
	LIST_ENTRY(task) siblings;
	struct sandbox *sandbox; /* NULL unless it is running */
	uint32_t id;
	struct cgroup cgroup;
	struct watch clock;
	uint64_t started_us, timeout_ms, refused_forks_before;
	enum sbx_ending killed_for; /* SBX_ENDED_EXIT until it is killed */
	char program[DESTINATION_ROOM];
	struct result result;
	/* Set by whoever starts it. After `ended`, the task is the starter's again. */
	void (*opened_terminal)(struct task *task, int master);
	void (*ended)(struct task *task);
};

struct overmounts {
	struct rootfs root;
	int mounts;         /* the mount namespace */
	struct buffer dirs; /* the descriptors of those that are watched */
	struct watch notices;
};

struct port {
	LIST_ENTRY(port) siblings;
	struct sandbox *sandbox;
	struct gateway_listener listener;
	struct watch probe; /* holds the socket until the gateway has it */
};

struct egress_state {
	int program; /* the gateway's file */
	int outer;   /* the listeners' network namespace, once they are handed over */
	pid_t pid;   /* 0 until something needs it; -1 once it has ended */
	struct watch channel;
	struct buffer start; /* its first message */
	LIST_HEAD(, port) ports;
	struct sbx_error failure;
};

struct sandbox {
	struct plan *plan;
	int loop;
	const char *id;
	pid_t init;
	struct watch channel;  /* to init */
	struct buffer backlog; /* its messages, taken in but not yet acted on */
	struct watch backlog_clock;
	struct cgroup cgroup;
	struct buffer spent_cgroups; /* of commands that ended but left jobs running */
	struct watch memory, memory_again;
	int memory_checks_left;
	struct overmounts overmounts;
	struct egress_state egress;
	LIST_HEAD(, task) tasks;
	size_t task_count;
	uint32_t last_task;
	struct watch refusals; /* of the filter */
	int dir;               /* in the store */
	bool registered;       /* its id has been given out */
	bool audited;
	uint64_t audit_full_us, audit_dropped;
	bool paused, lost;
	struct sbx_error loss; /* why it is lost */
	struct result total;   /* what all its commands have been denied, and their traffic */
};

/* sandbox.c. However the start goes, sandbox_stop is due. */
int sandbox_start(struct sandbox *sandbox, struct plan *plan, int loop, struct sbx_error *err);
void sandbox_stop(struct sandbox *sandbox, const char *reason); /* which may be NULL */
int sandbox_pause(struct sandbox *sandbox, bool paused, struct sbx_error *err);

/* Kills everything in it, and ends each task with this error. */
void sandbox_lose(struct sandbox *sandbox, const struct sbx_error *why);

/* Records a denial for the sandbox and for every task that is running. */
void sandbox_deny(struct sandbox *sandbox, unsigned reason, const char *target, const char *detail);

/* Records one for the sandbox and for this result alone. */
void sandbox_deny_to(struct sandbox *sandbox, struct result *result, unsigned reason,
		     const char *target, const char *detail, uint64_t count);

/* Fills in what every result of this sandbox has. */
void sandbox_begin_result(const struct sandbox *sandbox, struct result *result);

/* Has it lost at the loop's next turn, for code that cannot have tasks end under it. */
void sandbox_doom(struct sandbox *sandbox, const struct sbx_error *why);

/* talk.c */
void init_channel_open(struct sandbox *sandbox);
int init_channel_listen(struct sandbox *sandbox, struct sbx_error *err); /* once init has started */
int init_channel_receive(struct sandbox *sandbox, struct message *message, struct sbx_error *err);
int init_channel_send(struct sandbox *sandbox, const struct message *message); /* sets errno */
#define init_channel_post(sandbox, ...) init_channel_send(sandbox, &(struct message){ __VA_ARGS__ })
/* Sends a request, and goes on hearing init until it says INIT_DONE. */
bool init_channel_ask(struct sandbox *sandbox, const struct message *request, int wait_ms);
void init_channel_close(struct sandbox *sandbox);

/* audit.c */
static inline bool audit_is_on(const struct sandbox *sandbox)
{
	return sandbox->plan->audit > 0;
}

void audit_note(struct sandbox *sandbox, const char *event, struct json_t *fields);
int audit_start(struct sandbox *sandbox, struct sbx_error *err);
int audit_command(struct sandbox *sandbox, const char *event, uint32_t task,
		  const struct message *request, struct sbx_error *err);
void audit_denial(struct sandbox *sandbox, const struct denial *denial);
void audit_end(struct sandbox *sandbox);

/* directory.c: what a sandbox keeps in the store. */
int dir_create(struct sandbox *sandbox, struct sbx_error *err);
int dir_refuse_mounts(const struct plan *plan, struct sbx_error *err);
int dir_record(struct sandbox *sandbox, struct sbx_error *err);
bool dir_has_changes(const struct sandbox *sandbox);
void dir_release(struct sandbox *sandbox, bool started);

/* task.c. The request's pipes stay the caller's to close. */
int task_start(struct sandbox *sandbox, struct task *task, const struct message *request,
	       struct sbx_error *err);
void task_signal(struct task *task, int number);
void task_kill(struct task *task, enum sbx_ending why);
void task_hear(struct sandbox *sandbox, struct message *message);
void task_abandon(struct task *task, const struct sbx_error *why);
int tasks_watch_memory(struct sandbox *sandbox, struct sbx_error *err);

/* covers.c */
int overmounts_watch(struct sandbox *sandbox, struct message *root, struct sbx_error *err);
void overmounts_move_unexpected(struct sandbox *sandbox);
void overmounts_close(struct overmounts *overmounts);

/* ports.c: the listeners that the gateway serves. */
int ports_add(struct sandbox *sandbox, struct gateway_listener listener, int *socket,
	      struct sbx_error *err);
int ports_publish(struct sandbox *sandbox, struct sbx_error *err);
bool ports_have_traffic(const struct sandbox *sandbox);
void ports_hand_over(struct sandbox *sandbox);
void ports_close(struct sandbox *sandbox);

/* egress.c: the gateway process. */
int egress_prepare(struct sandbox *sandbox, struct sbx_error *err);
void egress_wake(struct sandbox *sandbox);
void egress_send_rules(struct sandbox *sandbox);

/* Brings denials and traffic up to date.  */
void egress_collect(struct sandbox *sandbox, enum report_time when);
void egress_stop(struct sandbox *sandbox);
