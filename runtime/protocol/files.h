/* File operations, which the library asks for and init carries out. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

enum file_operation {
	FILE_STAT,     /* answers with a struct stat */
	FILE_OPEN,     /* answers with a descriptor */
	FILE_OPEN_DIR, /* likewise */
	FILE_TEMP,     /* answers with a descriptor, and its temporary path if it has one */
	FILE_COMMIT,   /* takes that descriptor back, and its temporary path as the second */
	FILE_MAKE_DIR,
	FILE_MAKE_SYMLINK,
	FILE_MOVE,
	FILE_REMOVE,
	FILE_REMOVE_TREE,  /* does a part; answers with a file_progress */
	FILE_WRITE,        /* a small file, in one step */
	FILE_SEND_TREE,    /* takes a channel, on which a fork of init does half of a copy */
	FILE_RECEIVE_TREE, /* likewise; its mode holds copy_flags */
	FILE_OPERATIONS,
};

/*
 * A file request is one of these, then two strings, the path and a second one or "", and then the
 * contents for FILE_WRITE.
 */
struct file_step {
	uint16_t operation, content_bytes;
	uint32_t mode;
};

/* Whether a request, which need not be well formed, may change something. */
static inline bool file_request_writes(const char *data, size_t size)
{
	struct file_step step = { FILE_WRITE };

	memcpy(&step, data, size < sizeof(step) ? 0 : sizeof(step));
	return step.operation > FILE_OPEN_DIR && step.operation != FILE_SEND_TREE;
}

struct file_progress {
	uint32_t has_more;
};
