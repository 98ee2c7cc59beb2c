/*
 * The state directory, through which clients find sandboxes. For each it holds:
 *
 *   ID.json    its record. Its supervisor keeps this locked, so an unlocked one is a dead one's
 *   ID.sock    its control socket
 *   ID.gone    in place of both, for a day: why it ended, unless it was killed
 *   NAME.name  a link that says its id
 */
#pragma once

#include <jansson.h>

#include "base/buffer.h"
#include "runtime/protocol/control.h"

enum {
	SANDBOX_MAX_NAME = 64
};

struct sandbox_id {
	char text[SANDBOX_ID_LENGTH + 1];
};

int state_open(struct sbx_error *err);

int state_check_name(const char *name, struct sbx_error *err);
int state_claim_name(int state, const char *name, const char *id, struct sbx_error *err);

/* Writes a record, or replaces it. `lock` holds the descriptor that keeps it alive. */
int state_write(int state, const char *id, const json_t *record, int *lock, struct sbx_error *err);

/* The record of a sandbox that lives, or NULL. */
json_t *state_read(int state, const char *id);

int state_listen(int state, const char *id, struct sbx_error *err);

/* Leaves the reason for a sandbox's end for whoever comes looking. */
void state_leave_reason(int state, const char *id, const char *reason);

/* Takes a sandbox's record and socket away, and its name unless that is NULL. */
void state_retire(int state, const char *id, const char *name);

/* Finds a sandbox by id, unique prefix or name. It may have ended. */
int state_find(int state, const char *wanted, struct sandbox_id *id, struct sbx_error *err);

int state_connect(int state, const char *id, struct sbx_error *err);

/* Says why a sandbox does not answer, and clears its remains if it is dead. Always -1. */
int state_explain_absence(int state, const char *id, struct sbx_error *err);

/* A new array of the records of all that live. Clears the remains of the rest. */
json_t *state_list(int state, struct sbx_error *err);
