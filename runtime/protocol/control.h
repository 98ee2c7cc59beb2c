/*
 * What clients and a supervisor say to each other. A connection carries one request at a time, and
 * each has one last reply: REPLY_DONE, REPLY_RESULT or REPLY_FAILED. The comments give each
 * message's body, then its data, and after an arrow those of its REPLY_DONE.
 *
 * Every type but REPLY_FAILED has the version in its upper half, so a mismatch is found at the
 * first message, and can always be reported.
 */
#pragma once

#include "base/channel.h"
#include "store/record.h"

enum { PROTOCOL_VERSION = 3 };

enum control_message {
	REPLY_FAILED = 0, /* an error */
	REPLY_DONE = PROTOCOL_VERSION << 16,
	REPLY_RESULT,   /* a result */
	REPLY_TERMINAL, /* ahead of the result: the master side of the command's terminal */
	/* The first request to a new helper, at HELPER_CHANNEL. */
	REQUEST_CREATE, /* control_create; labels, then a policy -> control_hello */
	REQUEST_PROBE,  /* -> JSON of what the host can enforce */
	REQUEST_STORE,  /* to sbx-store: its arguments, and a descriptor for its output */
	/* Requests to a sandbox. */
	REQUEST_HELLO,   /* -> control_hello */
	REQUEST_EXEC,    /* a spec; the command ends if the connection does */
	REQUEST_DETACH,  /* a spec -> control_task */
	REQUEST_CODE,    /* a spec, whose arguments are a language, a context and code */
	REQUEST_INSTALL, /* a spec, whose arguments are an ecosystem and packages */
	REQUEST_WAIT,    /* control_task */
	REQUEST_READ,    /* control_read -> control_output; bytes */
	REQUEST_SIGNAL,  /* control_signal */
	REQUEST_INSPECT, /* -> JSON */
	REQUEST_POLICY,  /* -> control_policy; a policy */
	REQUEST_UPDATE,  /* control_policy; a policy */
	REQUEST_PAUSE,   /* control_pause */
	REQUEST_KILL,
	/* Notices, which have no reply. */
	REQUEST_SIGNAL_OWN, /* control_signal, for this connection's command; 0 cancels it */
	REQUEST_DISCARD,    /* pipes that a command's background jobs still write to */
	REQUEST_FILE,    /* file steps for init, which replies on the descriptor that comes along */
	REQUEST_EXPLAIN, /* to a new helper: a policy -> JSON of its plan */
	REQUEST_WATCH,   /* -> a REPLY_DONE of JSON for each event, from then on */
	REQUEST_ANSWER,  /* control_answer; a question's target */
	REQUEST_END,
};

struct control_create {
	uint32_t label_bytes;
	uint8_t persistent, detached;
	char name[SANDBOX_MAX_NAME + 1]; /* or "" */
	struct sandbox_id parent;        /* that it is a fork of, or "" */
};

struct control_hello {
	uint64_t output_bytes; /* limits.output */
	struct sandbox_id id;
};

struct control_task {
	uint32_t task;
};

struct control_signal {
	uint32_t task;
	int32_t number;
};

struct control_read {
	uint32_t task, stream;
	uint64_t offset, max_bytes;
};

struct control_output {
	uint32_t task_has_ended;
};

struct control_policy {
	uint32_t revision;
};

struct control_pause {
	uint32_t paused;
};

struct control_answer {
	uint32_t answer; /* an enum sbx_answer */
};
