/*
 * A sandbox's record. The store holds a copy of its lasting fields for as long as the sandbox has
 * files there, and the runtime directory holds a copy of them all while its supervisor runs.
 */
#pragma once

#include "base/json.h"

enum { SANDBOX_ID_LENGTH = 12, SANDBOX_MAX_NAME = 64 };

/* Where a supervisor holds its own record open, for clients to find in /proc. */
#define RECORD_FD 4

struct sandbox_id {
	char text[SANDBOX_ID_LENGTH + 1];
};

enum record_state {
	RECORD_RUNNING,
	RECORD_PAUSED,
	RECORD_EXITED, /* its main command has ended */
	RECORD_KEPT,   /* it has ended, and its changes are kept */
};

extern const char *const record_state_names[];

struct record {
	struct sandbox_id id;
	json_int_t created_ns;
	const char *name, *principal, *workspace; /* or NULL */
	bool cow;                                 /* it keeps changes to its workspace */
	bool reviewed; /* only those to reviewed paths, so that it has no overlay */
	/* Only in the store, where docs/store.md describes them. */
	json_int_t began_ns, inode;
	json_t *dirs, *withheld, *touched, *image;
	/* Only while it runs. */
	enum record_state state;
	bool foreground; /* it is an sbx-run's */
	int pid, status;
	const char *image_name;
	const char *runtime_dir; /* the supervisor's $XDG_RUNTIME_DIR */
	json_t *labels, *cgroups;
	/* Only in a listing of the store. */
	bool in_use, has_changes, unreadable;
	json_t *source; /* holds the strings of a record that was read */
};

bool record_is_id(const char *text);
int record_check_name(const char *name, struct sbx_error *err);

/* A new object: the runtime directory's copy if `running`, and otherwise the store's. */
json_t *record_encode(const struct record *record, bool running);

/* Takes either copy. NULL gives an empty record. */
struct record record_decode(json_t *source, const char *id);

/* A new object, as `ls` and `inspect` show it. */
json_t *record_describe(const struct record *record);

void record_free(struct record *record);
void records_free(struct buffer *records);

#define auto_record CLEANUP(record_free) struct record
#define auto_records CLEANUP(records_free) struct buffer
