/*
 * The library's file operations. Init opens and renames, inside the confinement; the bytes move
 * here, through a descriptor that is checked to be a regular file's. A request costs more than
 * a small file does, so those go to init within it, and trees are copied many files to a request.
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

/* file_call makes a request of one step. file_take checks the type of a descriptor. */
void file_add_step(struct buffer *steps, struct file_call call);
int file_ask(struct sbx_sandbox *sandbox, const struct buffer *steps, const int *temp,
	     struct message *answer, struct sbx_error *err);
int file_call(struct sbx_sandbox *sandbox, struct file_call call, struct message *answer,
	      struct sbx_error *err);
#define file_request(sandbox, answer, err, ...) \
	file_call(sandbox, (struct file_call){ __VA_ARGS__ }, answer, err)
int file_take(struct message *answer, size_t index, mode_t type, struct stat *status,
	      struct sbx_error *err);

int file_open_typed(struct sbx_sandbox *sandbox, const char *path, mode_t type, struct stat *status,
		    struct sbx_error *err);

/* As sbx_file_list, but lends `visit` each regular file, opened. For other entries `file` is -1. */
typedef int file_visitor(const struct sbx_entry *entry, int file, void *context);
int file_list_opened(struct sbx_sandbox *sandbox, const char *path, file_visitor *visit,
		     void *context, struct sbx_error *err);

/*
 * A batch holds changes back, to send many in one request. They are made in order, up to the first
 * that fails, whose error may thus come from a later call. Every batch must be flushed in the end.
 */
struct file_batch {
	struct sbx_sandbox *sandbox;
	struct buffer steps;
	size_t count;
};
int batch_add(struct file_batch *batch, struct file_call call, struct sbx_error *err);
int batch_upload(struct file_batch *batch, const char *path, int fd, unsigned mode,
		 struct sbx_error *err);
int batch_flush(struct file_batch *batch, struct sbx_error *err);

/* Copies a directory to the same path in another sandbox. Leaves out special files. */
int file_copy_between(struct sbx_sandbox *from, struct sbx_sandbox *to, const char *path,
		      struct sbx_error *err);
