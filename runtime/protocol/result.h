/* How a command ended, what it used, and what it was denied. */
#pragma once

#include "netfilter/gateway/protocol.h"
#include "runtime/protocol/control.h"

/* Bits of `enforced` and `unenforced`, in the order of control_names. */
enum control {
	CONTROL_NAMESPACES = 1 << 0,
	CONTROL_SECCOMP = 1 << 1,
	CONTROL_LANDLOCK = 1 << 2,
	CONTROL_CGROUP2 = 1 << 3,
	CONTROL_CGROUP1 = 1 << 4,
	CONTROL_ALLOWLIST = 1 << 5,
	CONTROL_MEMORY = 1 << 6,
	CONTROL_CPUS = 1 << 7,
	CONTROL_PROGRAMS = 1 << 8,
	CONTROL_DISK = 1 << 9,
};

/* The gateway's refusals come first. */
enum reason {
	DENIED_NO_NETWORK = REFUSAL_KINDS,
	DENIED_NO_GATEWAY,
	DENIED_MEMORY,
	DENIED_PIDS,
	DENIED_DISK,
	DENIED_TIMEOUT,
	DENIED_OUTPUT,
	DENIED_UNEXPECTED_FILE,
	DENIED_SYSCALL,
	DENIED_SYSCALL_BY_NAME,
	DENIED_UNLISTED_PROGRAM,
	DENIED_PROGRAM,
	DENIED_LANGUAGE,
	DENIED_INSTALL,
	DENIED_INSTALL_TIME,
	DENIED_INSTALL_HOST,
	DENIED_ONE_ID,
	DENIED_SETTING,
	DENIED_CROSSING,
	DENIED_NESTING,
	DENIED_CGROUP_NAMESPACE,
	DENIED_FOREIGN_CALL,
	/* These come from a trace. */
	DENIED_READ,
	DENIED_WRITE,
	DENIED_SECRET,
	/* These are notes: nothing was refused. */
	NOTE_REVIEW,
	NOTE_APPEARED,
	NOTE_KEPT_BOTH,
	NOTE_STUCK,
	NOTE_SHADOWED,
	NOTE_UNSIGNED,
	NOTE_LOST_WORK,
	NOTE_QUESTION,
	HINT_OUTSIDE_REPOSITORY,
	HINT_OUTSIDE_OBJECTS,
	HINT_LARGE_REVIEW,
	HINT_OTHER_GROUP,
	HINT_NO_REGISTRY,
	REASONS,
};

enum { MAX_DENIALS = 64 };

#define reason_is_traced(reason) ((reason) >= DENIED_READ && (reason) <= DENIED_SECRET)

/* Programs try these, and most do without. */
#define reason_is_probe(reason)        \
	((reason) == DENIED_SYSCALL || \
	 ((reason) >= DENIED_NESTING && (reason) <= DENIED_FOREIGN_CALL))

/* A command can cause any number of these. */
#define reason_can_flood(reason) \
	((reason) < REFUSAL_KINDS || reason_is_probe(reason) || reason_is_traced(reason))

struct denial {
	uint64_t count;
	uint32_t reason;
	bool told; /* the caller has been told already, while the command ran */
	char target[DESTINATION_ROOM], detail[196];
};

enum context_state { STATE_NONE, STATE_KEPT, STATE_LOST };

struct summary {
	uint32_t ended;
	int32_t exit_code, signal; /* -1 and 0 where there is none */
	uint32_t enforced, unenforced;
	uint32_t dropped_denials; /* that found the list full */
	uint32_t nesting;         /* an enum nesting */
	uint32_t state;           /* an enum context_state */
	char kept[12]; /* the id under which its changes are kept, without a NUL; or zeroes */
	uint64_t wall_us, cpu_us, peak_bytes;
};

struct sbx_result {
	struct summary summary;
	struct buffer denials, traffic, published; /* arrays of denial, traffic and forward */
	struct buffer error; /* why the command did not start, if it did not */
	struct buffer principal;
	struct buffer extra;     /* a JSON object of further fields */
	struct buffer output[2]; /* where that was captured */
};

struct sbx_result result_take(struct sbx_result *result); /* and leaves it empty */
void result_free(struct sbx_result *result);

#define auto_result CLEANUP(result_free) struct sbx_result

/* Records that sbx itself failed. */
void result_fail(struct sbx_result *result, const struct sbx_error *err);

/* The texts may be hostile. Returns the denial as it was recorded. */
struct denial result_deny(struct sbx_result *result, unsigned reason, const char *target,
			  const char *detail, uint64_t count);
void result_add_traffic(struct sbx_result *result, const struct traffic *traffic);

/* Records that captured output went past its limit, if any was dropped. */
void result_note_dropped(struct sbx_result *result, uint64_t bytes, uint64_t limit);

/* Appends a line for each thing that a person should be told, with "sbx: " in front. */
void result_explain(const struct sbx_result *result, struct buffer *lines);

/* Appends the words for one of them. */
void result_explain_denial(const struct denial *denial, struct buffer *line);

/* How much output the supervisor may capture under a limit, for it to fit in one result. */
size_t result_output_room(uint64_t limit);

/* New JSON objects. */
struct json_t *result_describe(const struct sbx_result *result);
struct json_t *result_describe_denial(const struct denial *denial);
struct json_t *result_describe_ending(const struct sbx_result *result);

/* A new JSON object with all but how it ended: what a whole sandbox has too. */
struct json_t *result_describe_activity(const struct sbx_result *result);

/* A new JSON array of the names of these controls. */
struct json_t *result_describe_controls(unsigned controls);

/* A new JSON object of a denial, with its words as `advice`. */
struct json_t *result_advise(const struct denial *denial);

/* As REPLY_RESULT. Sending sets errno. */
int result_send(int channel, const struct sbx_result *result);
int result_unpack(struct sbx_result *result, const struct message *reply, struct sbx_error *err);
