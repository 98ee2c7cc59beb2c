/*
 * What clients and a supervisor say to each other. A connection carries one request at a time, and
 * each has one last answer: REPLY_DONE, REPLY_RESULT or REPLY_FAILED.
 *
 * Every type but REPLY_FAILED has the version in its upper half, so a mismatch is found at the
 * first message, and can always be reported.
 */
#pragma once

#include <stdint.h>

enum {
	PROTOCOL_VERSION = 2,
	HELPER_CHANNEL = 3,
	SANDBOX_ID_LENGTH = 12
};

enum control_message {
	REPLY_FAILED = 0, /* an sbx_error */
	/* Answers. */
	REPLY_DONE = PROTOCOL_VERSION << 16,
	REPLY_RESULT,   /* a packed result */
	REPLY_TERMINAL, /* ahead of the result: the master side of the command's terminal */
	/* The first request to a new supervisor, at HELPER_CHANNEL. */
	REQUEST_CREATE, /* the id is create_flags; strings: a name, a parent, labels, "", a policy.
			 * As HELLO
			 */
	REQUEST_PROBE,  /* answers with JSON, and ends */
	REQUEST_STORE,  /* to sbx-store: its arguments, and a file for its output */
	/* Requests. */
	REQUEST_HELLO,   /* answers with a control_hello */
	REQUEST_EXEC,    /* a command, which ends if the connection does */
	REQUEST_DETACH,  /* a command, then the other ends of its pipes; the answer's id is the
			    task's */
	REQUEST_CODE,    /* as a command, whose words are a language, a context and code */
	REQUEST_INSTALL, /* as a command, whose words are an ecosystem and specs */
	REQUEST_WAIT,    /* for the task with this id */
	REQUEST_READ, /* a control_read; the answer is bytes, with the id 1 if the task has ended */
	REQUEST_SIGNAL,  /* an int, for the task with this id */
	REQUEST_INSPECT, /* answers with JSON */
	REQUEST_POLICY,  /* answers with a policy, whose revision is the id */
	REQUEST_UPDATE,  /* a policy, with the revision that it was made from */
	REQUEST_PAUSE,   /* the id says whether */
	REQUEST_KILL,
	/* Notices, which have no answer. */
	REQUEST_SIGNAL_OWN, /* an int: a signal for this connection's command; 0 cancels it */
	REQUEST_DISCARD,    /* pipes that a command's leftover jobs still write to */
	REQUEST_FILE,       /* for init, which answers on the descriptor that comes with it */
	REQUEST_END,
};

/* The id of REQUEST_EXEC and REQUEST_DETACH: what the command's end means, as in a container. */
enum command_role {
	ROLE_ANY,
	ROLE_MAIN, /* every process is killed, and no other can start; files and output stay */
	ROLE_LAST, /* the sandbox ends */
};

enum create_flags {
	CREATE_PERSISTENT = 1,
	CREATE_DETACHED = 2
};

struct control_hello {
	uint64_t output_bytes; /* limits.output */
	char id[16];
};

struct control_read {
	uint64_t offset, max;
	uint64_t stream;
};

enum file_operation {
	FILE_STAT,     /* answers with a struct stat */
	FILE_OPEN,     /* answers with a descriptor */
	FILE_OPEN_DIR, /* likewise */
	FILE_TEMP,     /* answers with a descriptor, and its temporary path if it has one */
	FILE_COMMIT,   /* the draft comes back, and its temporary path as the second */
	FILE_MAKE_DIR,
	FILE_MAKE_SYMLINK,
	FILE_MOVE,
	FILE_REMOVE,
	FILE_REMOVE_TREE, /* does a part; the answer's id is 1 while there is more */
	FILE_WRITE,       /* a small file, from draft to commit */
	FILE_OPERATIONS,
};

/*
 * A file request is a run of steps, with no padding, which ends at the first that fails. It has one
 * answer, with the descriptors of them all. After each of these come two strings, the path and a
 * second one or "", and then the contents for FILE_WRITE.
 */
struct file_step {
	uint16_t operation, content_bytes;
	uint32_t mode;
};
