/* The supervisor's end of the channel to init. */
#pragma once

#include "runtime/protocol/init.h"
#include "runtime/supervisor/sandbox.h"

void init_channel_open(struct sandbox *sandbox);
int init_channel_listen(struct sandbox *sandbox, struct sbx_error *err); /* once init has started */
int init_channel_receive(struct sandbox *sandbox, struct message *message, struct sbx_error *err);
int init_channel_send(struct sandbox *sandbox, const struct message *message); /* sets errno */
#define init_channel_post(sandbox, ...) init_channel_send(sandbox, MESSAGE(__VA_ARGS__))
/* Sends a request, and goes on hearing init until it says INIT_DONE. */
bool init_channel_ask(struct sandbox *sandbox, const struct message *request, int wait_ms);
void init_channel_close(struct sandbox *sandbox);
