/*
 * A running sandbox as the supervisor holds it: on the host, single-threaded, and driven by one
 * event loop. sbx-run is a supervisor with one command.
 */
#pragma once

#include "runtime/guard/guard.h"
#include "runtime/supervisor/egress.h"
#include "runtime/supervisor/overmounts.h"
#include "runtime/supervisor/work.h"

struct storage {
	int index; /* git's, as a cow workspace had it at the start; -1 once the scanner has it */
	struct helper scanner;
	struct buffer indexes; /* an array of held_index */
	struct watch clock;    /* for the next search for changes */
	uint64_t rested_us;    /* when that may be */
	bool is_due;
};

/* The helper that renames and removes for nested mount namespaces. */
struct nested {
	struct helper helper;
	int channel;
};

struct sandbox {
	struct registry_entry entry;
	struct plan plan;
	int loop;
	int layers_lock; /* keeps `image rm` from its layers until its own record names them */
	pid_t init;
	struct watch channel;  /* to init */
	struct buffer backlog; /* its messages, taken in but not yet acted on */
	struct watch backlog_clock;
	struct watch refusals; /* of the filter */
	struct cgroup cgroup;
	struct buffer spent_cgroups; /* of commands that ended but left jobs running */
	struct watch memory, memory_again;
	int memory_checks_left;
	struct overmounts overmounts;
	struct guard guard;
	uint32_t writes;           /* as in init_idle */
	struct sbx_result unheard; /* what the guard has told while no command ran */
	struct sbx_result *failed; /* the result that its hints are for */
	/* For the owner to set: tells the caller of a denial at once, and returns whether it has.
	 */
	bool (*announce)(struct sandbox *sandbox, const struct denial *denial);
	/* And tells those who watch. Returns whether there are any. */
	bool (*broadcast)(struct sandbox *sandbox, const json_t *event);
	json_t *recent; /* the latest denials, oldest first */
	uint64_t denied_us, unrouted;
	json_t *questions; /* when each that is open was raised, by its target */
	json_t *declined;  /* the targets that have been answered with no */
	struct watch question_clock;
	struct buffer locks;      /* descriptors of its home and its caches */
	struct buffer extensions; /* an array of plans, for the paths that it was given later */
	struct nested nested;
	struct storage storage;
	struct egress_state egress;
	TAILQ_HEAD(commands, command) commands; /* oldest first */
	LIST_HEAD(, drain) drains;
	size_t running_count;
	uint32_t last_command, finished_installs;
	int audit; /* the log, or -1 */
	uint64_t audit_full_us, audit_dropped;
	bool audited;     /* the log has its start */
	bool announced;   /* its id has been given out */
	bool had_traffic; /* on a published port, since the owner last cleared this */
	bool work_ended;  /* since the owner last cleared this */
	bool paused, lost;
	struct sbx_error loss;   /* why it is lost */
	struct sbx_error error;  /* of steps that no request was waiting for */
	struct sbx_result total; /* what all its commands have been denied, and their traffic */
};

/*
 * Gathers what the plan needs, and makes it. The policy must outlive the sandbox. However this
 * goes, sandbox_stop and sandbox_free are due.
 */
int sandbox_prepare(struct sandbox *sandbox, struct sbx_policy *policy, struct plan_purpose purpose,
		    int loop, struct sbx_error *err);
int sandbox_start(struct sandbox *sandbox, struct sbx_error *err);
int sandbox_spawn_init(struct sandbox *sandbox, struct sbx_error *err); /* called by those two */

/* Under identity.user, a plan must see the host's files as that user does. */
int sandbox_plan_as_user(struct plan *plan, int (*step)(struct plan *, struct sbx_error *),
			 struct sbx_error *err);
int sandbox_pause(struct sandbox *sandbox, bool paused, struct sbx_error *err);

/* Kills everything in it, and removes all but its changes. The reason may be NULL. */
void sandbox_stop(struct sandbox *sandbox, const char *reason);
void sandbox_free(struct sandbox *sandbox);

/* Kills everything in it, and ends each command with this error. */
void sandbox_lose(struct sandbox *sandbox, const struct sbx_error *why);

/* The same at the loop's next turn, for code that cannot have commands end under it. */
void sandbox_lose_later(struct sandbox *sandbox, const struct sbx_error *why);

/* Adds to `error`, which `inspect` shows and `kill` returns. */
void sandbox_note_error(struct sandbox *sandbox, const struct sbx_error *err);

/* Records a denial for the sandbox, and for this result or with NULL for each running command. */
void sandbox_deny_to(struct sandbox *sandbox, struct sbx_result *result, unsigned reason,
		     const char *target, const char *detail, uint64_t count);

#define sandbox_deny(sandbox, ...) sandbox_deny_to(sandbox, NULL, __VA_ARGS__, 1)

/* Gives a waiter a result that says that the policy does not permit this. Always 0. */
int sandbox_refuse(struct sandbox *sandbox, struct waiter *waiter, enum reason reason,
		   const char *target);

/* Fills in what every result of this sandbox has. */
void sandbox_begin_result(const struct sandbox *sandbox, struct sbx_result *result);

/* The text of a file in libexec/sbx, for the caller to free. */
char *sandbox_read_helper(const char *name, struct sbx_error *err);
