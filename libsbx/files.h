/*
 * The library's file operations. Init opens and renames, inside the confinement; the bytes move
 * here, through a descriptor that is checked to be a regular file's. A request costs more than
 * a small file does, so those go to init within it.
 */
#pragma once

#include <sys/stat.h>

#include "libsbx/connection.h"
#include "runtime/protocol/files.h"

struct file_call {
	enum file_operation operation;
	const char *path, *second;
	unsigned mode;
	const int *temp;
	const void *content;
	size_t content_bytes;
};

int file_call(struct sbx_sandbox *sandbox, struct file_call call, struct message *answer,
	      struct sbx_error *err);
#define file_request(sandbox, answer, err, ...) \
	file_call(sandbox, (struct file_call){ __VA_ARGS__ }, answer, err)

/* Takes an answer's descriptor, and checks its type. */
int file_take(struct message *answer, mode_t type, struct stat *status, struct sbx_error *err);

/* Copies a directory to the same path in another sandbox. Leaves out sockets. */
int file_copy_between(struct sbx_sandbox *from, struct sbx_sandbox *to, const char *path,
		      struct sbx_error *err);
