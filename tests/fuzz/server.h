/* A supervisor that has no sandbox: the target plays init. */
#pragma once

#include "runtime/server/server.h"
#include "tests/fuzz/folder.h"
#include "tests/fuzz/packets.h"

/* A client can read it and show it, and it holds nothing that a terminal would obey. */
static inline void check_result(const struct message *answer)
{
	auto_result result = { 0 };
	auto_buffer words = { 0 };
	struct sbx_error err;

	assert(result_unpack(&result, answer->data, answer->size, &err) == 0);
	result_explain(&result, "sbx", &words);

	auto_free char *json = result_to_json(&result);

	assert(json && (!words.size || !strchr(words.data, '\033')));
}

static inline void check_answers(int connection)
{
	for (;;) {
		auto_message answer = { 0 };

		if (channel_receive(connection, &answer) <= 0)
			return;
		if (answer.type == REPLY_FAILED)
			assert(answer.size == sizeof(struct sbx_error) &&
			       message_body(&answer, struct sbx_error)->code);
		else if (answer.type == REPLY_RESULT)
			check_result(&answer);
		else
			assert(answer.type == REPLY_DONE || answer.type == REPLY_TERMINAL);
	}
}

static inline void make_pair(int type, int *ours, int *theirs)
{
	int ends[2];

	assert(socketpair(AF_UNIX, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) == 0);
	*ours = ends[0];
	*theirs = ends[1];
}

/* Returns init's end of the channel. */
static inline int open_server(struct server *server)
{
	int loop = loop_open(), init;
	struct sbx_error err;

	*server = (struct server){
		.plan = { .policy = &server->policy,
			  .purpose.persistent = true,
			  .egress = EGRESS_DENY },
		.sandbox = { .plan = &server->plan,
			     .loop = loop,
			     .id = "0123456789ab",
			     .cgroup = cgroup_none(),
			     .overmounts = { { -1, -1 }, -1, .notices.fd = -1 },
			     .egress = { .program = -1, .outer = -1, .channel.fd = -1 } },
		.loop = loop,
		.lock = -1,
		.killer = -1,
		.jobs = TAILQ_HEAD_INITIALIZER(server->jobs),
	};
	make_pair(SOCK_SEQPACKET, &init, &server->sandbox.channel.fd);
	/* A pause waits for this, so one is always on its way. */
	channel_post(init, INIT_DONE);
	assert(manage_register(server, "", &(struct buffer){ 0 }, &err) == 0);
	return init;
}

static inline void close_server(struct server *server)
{
	sandbox_lose(&server->sandbox, &(struct sbx_error){ ECANCELED, "the input has ended" });
	clients_close(server);
	jobs_close(server);
	state_retire(server->state, server->sandbox.id, NULL);
	json_decref(server->record);
	result_free(&server->sandbox.total);
	policy_free(&server->policy);
	watch_close(&server->listener);
	watch_close(&server->idle);
	watch_close(&server->lifetime);
	fd_close(&server->killer);
	fd_close(&server->lock);
	fd_close(&server->state);
	fd_close(&server->loop);
}
