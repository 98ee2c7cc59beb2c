/* What a sandbox keeps in the store. */
#pragma once

#include "runtime/supervisor/sandbox.h"

void storage_prepare(struct sandbox *sandbox);
int storage_create(struct sandbox *sandbox, struct sbx_error *err);
int storage_refuse_mounts(const struct plan *plan, struct sbx_error *err);

/* While init is at work, and before any command can change a thing. */
int storage_record(struct sandbox *sandbox, struct sbx_error *err);
bool storage_has_changes(const struct sandbox *sandbox);

/* Has the bases of a cow workspace's changes kept as it writes. */
void storage_note_activity(struct sandbox *sandbox);

/* Keeps the bases of a cow workspace's changes: now, or soon if the sandbox goes on. */
void storage_note_changes(struct sandbox *sandbox);
void storage_close(struct sandbox *sandbox);
