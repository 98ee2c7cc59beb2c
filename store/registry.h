/*
 * The registry owns each sandbox's life: it creates, finds, stops, keeps and removes them. Nothing
 * else touches their records, their locks or their directories in the store.
 */
#pragma once

#include "store/record.h"
#include "store/store.h"

/* How to reach a sandbox, even if the environment changes. It may have ended. */
struct sandbox_ref {
	struct sandbox_id id;
	char runtime_dir[PATH_MAX];
};

void registry_refer(struct sandbox_id id, struct sandbox_ref *ref);

/* By id, unique prefix or name. `with_kept` includes those of which only their changes are left. */
int registry_find(const char *wanted, bool with_kept, struct sandbox_ref *ref,
		  struct sbx_error *err);

/* The record of one that runs. */
int registry_read(const struct sandbox_ref *ref, struct record *record, struct sbx_error *err);
int registry_connect(const struct sandbox_ref *ref, struct sbx_error *err);

/* Says why a connection has ended. Always -1. */
int registry_explain_absence(const struct sandbox_ref *ref, struct sbx_error *err);

/* As registry_read. Its supervisor also goes on if stopped, and makes a lost socket again. */
int registry_wake(const struct sandbox_ref *ref, struct record *record, struct sbx_error *err);

/* Ends it, even if its supervisor is stopped or stuck. Returns whether it was running. */
enum { REGISTRY_STOP = 1 }; /* the type of the message that asks for that, in every version */
int registry_stop(const struct sandbox_ref *ref, struct sbx_error *err);

/* Arrays of records: those that run or have changes, oldest first; those that run; and all in the
 * store. */
int registry_list(struct buffer *records, struct sbx_error *err);
int registry_list_running(struct buffer *records, struct sbx_error *err);
int registry_list_stored(struct buffer *records, struct sbx_error *err);

/* The packed policy that was kept with its changes. Sets errno. */
int registry_read_policy(const struct sandbox_id *id, struct buffer *packed);

/* Opens a directory for notes that only save time, which last until a logout. Sets errno. */
int registry_open_notes(void);

/* Every directory that may hold this user's sandboxes, and that none of them may see. */
void registry_list_private(struct buffer *paths);

/* A sandbox as its owner holds it: its supervisor, or later `apply`. An import has one too. */
struct registry_entry {
	struct record record;
	struct store store;       /* empty if it keeps nothing on disk */
	struct sandbox_id parent; /* that it is a fork of; or empty */
	int dir;                  /* its directory in the store, locked; or -1 */
	int rundir, lock; /* the runtime directory and its record there, once it is published */
};

/* A new sandbox, with an id, of which nothing is written yet. */
int registry_new(struct registry_entry *entry, struct sbx_error *err);

/* Makes it a fork, which takes over what the parent's record says of its files. */
int registry_inherit(struct registry_entry *entry, const struct sandbox_id *parent,
		     struct sbx_error *err);

/* Makes and locks its directory in the store. A fork's gets a copy of the parent's files. */
int registry_create_dir(struct registry_entry *entry, struct sbx_error *err);

/* Writes its record there, and its packed policy unless that is NULL. */
int registry_save(struct registry_entry *entry, const struct buffer *policy, bool durable,
		  struct sbx_error *err);

/*
 * Shows it to clients, with its record as it is now. Where that takes a new control socket, as the
 * first time and after a logout, `listener` gets it.
 */
int registry_publish(struct registry_entry *entry, int *listener, struct sbx_error *err);

/* Leaves a reason for its end, which clients are given for a day. */
void registry_add_reason(struct registry_entry *entry, const char *reason);

/* Opens one that is in the store, without its lock. Without a record there, its own stays empty. */
int registry_open(struct registry_entry *entry, const struct sandbox_ref *ref,
		  struct sbx_error *err);
int registry_reread(struct registry_entry *entry, struct sbx_error *err);

/* Stops it, takes its lock, and reads its record again. */
int registry_seize(struct registry_entry *entry, const struct sandbox_ref *ref,
		   struct sbx_error *err);

/* The path of its directory, or unless NULL of something in that. */
struct store registry_path(const struct registry_entry *entry, const char *name);
bool registry_has_changes(int dir);

/* Removes its directory. */
int registry_remove(struct registry_entry *entry, struct sbx_error *err);

/* Removes the directories of supervisors that died, unless they hold changes. */
void registry_sweep(const struct store *store);

/* Withdraws it from clients, and lets go of it. What is in the store is kept. */
void registry_close(struct registry_entry *entry);
