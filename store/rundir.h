/*
 * The runtime directory, in which the registry lists the sandboxes that run. Only the registry uses
 * this. For each sandbox it holds:
 *
 *   ID.json    its record. Its supervisor keeps this locked, so an unlocked one is a dead one's
 *   ID.sock    its control socket
 *   ID.gone    in place of both, for a day: why it ended, unless it was killed
 *   NAME.name  a symlink to its id
 *   complete   once only: without it, the directory is new or has been emptied
 *   notes/     once only: see registry_open_notes
 */
#pragma once

#include "store/record.h"

/* `runtime_dir` is the value of $XDG_RUNTIME_DIR, or NULL. */
int rundir_open(const char *runtime_dir, struct sbx_error *err);
int rundir_open_notes(const char *runtime_dir); /* does not look for lost sandboxes */
void rundir_list_paths(const char *runtime_dir, struct buffer *paths); /* the one in use is first */

/* Writes a record or replaces it, and moves its lock to `lock`, which keeps its number. */
int rundir_write(int dir, const struct record *record, int *lock, struct sbx_error *err);
int rundir_claim_name(int dir, const struct record *record, struct sbx_error *err);
int rundir_listen(int dir, const char *id, struct sbx_error *err); /* EADDRINUSE if it does */
void rundir_add_reason(int dir, const char *id, const char *reason);

/* Removes a sandbox's record and socket; and its name, unless a reason is to be found by it. */
void rundir_remove(int dir, const struct record *record, bool keep_reason);

/* Whether a sandbox runs. Replaces `record`. Clears away what a dead supervisor has left. */
bool rundir_read(int dir, const char *id, struct record *record);
char *rundir_read_reason(int dir, const char *id); /* for the caller to free; or NULL */
int rundir_list(int dir, struct buffer *records, struct sbx_error *err);
int rundir_connect(int dir, const char *id); /* sets errno */

/* Returns how many sandboxes have this name, or else an id with this prefix. */
int rundir_find(int dir, const char *wanted, struct sandbox_id *id);

/* Lists again each sandbox that runs but has lost its entries. */
void rundir_recover(int dir);

/* /proc/PID, which serves as a pidfd, if that process holds this sandbox's record. Reads that. */
int rundir_open_supervisor(int pid, const char *id, struct record *record);
