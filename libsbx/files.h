/*
 * The library's file operations. Init opens and renames, inside the confinement; the bytes move
 * here, through a descriptor that is checked to be a regular file's. A request costs more than
 * a small file does, so those go to init within it, and trees are copied many files to a request.
 */
#pragma once

#include <sys/stat.h>

#include "libsbx/client.h"

struct file_call {
	enum file_operation operation;
	const char *path, *second;
	unsigned mode;
	const int *temp;
	const void *content;
	size_t content_bytes;
};

/* files.c. A call is a request of one step. file_take checks the type of a descriptor. */
void file_add_step(struct buffer *steps, struct file_call call);
int file_ask(struct sbx_sandbox *sandbox, const struct buffer *steps, const int *temp,
	     struct message *answer, struct sbx_error *err);
int file_call(struct sbx_sandbox *sandbox, struct file_call call, struct message *answer,
	      struct sbx_error *err);
int file_take(struct message *answer, size_t index, mode_t type, struct stat *status,
	      struct sbx_error *err);
