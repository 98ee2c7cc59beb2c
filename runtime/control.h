/*
 * What clients and a supervisor say to each other. A connection carries one request at a time, and
 * each has one last answer: CONTROL_DONE, CONTROL_RESULT or CONTROL_FAILED.
 *
 * Every type but CONTROL_FAILED has the version in its upper half, so a mismatch is found at the
 * first message, and can always be reported.
 */
#pragma once

#include <stdint.h>

enum {
	CONTROL_VERSION = 2,
	CONTROL_CHANNEL = 3,
	SANDBOX_ID_LENGTH = 12
};

enum control_message {
	CONTROL_FAILED = 0, /* an sbx_error */
	/* Answers. */
	CONTROL_DONE = CONTROL_VERSION << 16,
	CONTROL_RESULT,   /* a packed result */
	CONTROL_TERMINAL, /* ahead of the result: the master side of the command's terminal */
	/* The first request to a new supervisor, at CONTROL_CHANNEL. */
	CONTROL_CREATE, /* the id is create_flags; strings: a name, a parent, labels, "", a policy.
			 * As HELLO
			 */
	CONTROL_PROBE,  /* answers with JSON, and ends */
	CONTROL_STORE,  /* to sbx-store: its arguments, and a file for its output */
	/* Requests. */
	CONTROL_HELLO,   /* answers with a control_hello */
	CONTROL_EXEC,    /* a command, which ends if the connection does */
	CONTROL_DETACH,  /* a command, then the other ends of its pipes; the answer's id is the
			    task's */
	CONTROL_CODE,    /* as a command, whose words are a language, a context and code */
	CONTROL_INSTALL, /* as a command, whose words are an ecosystem and specs */
	CONTROL_WAIT,    /* for the task with this id */
	CONTROL_READ, /* a control_read; the answer is bytes, with the id 1 if the task has ended */
	CONTROL_SIGNAL,  /* an int, for the task with this id */
	CONTROL_INSPECT, /* answers with JSON */
	CONTROL_POLICY,  /* answers with a policy, whose revision is the id */
	CONTROL_UPDATE,  /* a policy, with the revision that it was made from */
	CONTROL_PAUSE,   /* the id says whether */
	CONTROL_KILL,
	/* Notices, which have no answer. */
	CONTROL_NUDGE,   /* an int: a signal for this connection's command; 0 cancels it */
	CONTROL_DISCARD, /* pipes that a command's leftover jobs still write to */
	CONTROL_FILE,    /* for init, which answers on the descriptor that comes with it */
	CONTROL_END,
};

/* The id of CONTROL_EXEC and CONTROL_DETACH: what the command's end means, as in a container. */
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
	uint64_t offset, most;
	uint64_t stream;
};

enum file_operation {
	FILE_STAT,        /* answers with a struct stat */
	FILE_OPEN,        /* answers with a descriptor */
	FILE_OPEN_FOLDER, /* likewise */
	FILE_DRAFT,       /* answers with a descriptor, and its temporary path if it has one */
	FILE_COMMIT,      /* the draft comes back, and its temporary path as the second */
	FILE_MAKE_FOLDER,
	FILE_MAKE_LINK,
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
