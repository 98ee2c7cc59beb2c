/* A supervisor that has no sandbox: the target plays init. */
#pragma once

#include <sys/stat.h>

#include "runtime/server/manage.h"
#include "runtime/server/requests.h"
#include "runtime/supervisor/guarding.h"
#include "runtime/supervisor/init_channel.h"
#include "runtime/supervisor/storage.h"
#include "tests/fuzz/directory.h"
#include "tests/fuzz/packets.h"

#define sandbox_read_helper(name, err) strdup("a driver")
#include "runtime/code/contexts.c" /* NOLINT(bugprone-suspicious-include) */

/* A client can read it and show it, and it holds nothing that a terminal would obey. */
static inline void check_result(const struct message *answer)
{
	auto_result result = { 0 };
	auto_buffer words = { 0 };
	struct sbx_error err;

	assert(result_unpack(&result, answer, &err) == 0);
	result_explain(&result, &words);

	auto_free char *json = json_to_text(result_describe(&result), JSON_PRETTY, &err);

	assert(json && (!words.size || !strchr(words.data, '\033')));
}

static inline void check_answers(int connection)
{
	for (;;) {
		auto_message answer = { 0 };

		if (channel_receive(connection, &answer) <= 0)
			return;
		if (answer.type == REPLY_FAILED)
			assert(answer.data.size == sizeof(struct sbx_error) && !answer.body_size &&
			       ((const struct sbx_error *)(void *)answer.data.data)->code);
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

/* Returns init's end of the channel. The rest is as main and sandbox_prepare leave it. */
static inline int open_server(struct server *server)
{
	struct sandbox *sandbox = &server->sandbox;
	int loop = loop_open(), init;
	struct sbx_error err;

	*server = (struct server){
		.sandbox = { .plan = { .policy = &server->policy,
				       .purpose.persistent = true,
				       .entry = &sandbox->entry,
				       .egress = EGRESS_DENY,
				       .start_dir = "/",
				       .cwd = "/" },
			     .loop = loop,
			     .layers_lock = -1,
			     .audit = -1,
			     .nested.channel = -1,
			     .question_clock.fd = -1,
			     .cgroup = cgroup_none(),
			     .overmounts = { { -1, -1 }, -1, .notices.fd = -1 },
			     .egress = { .program = -1, .outer = -1, .channel.fd = -1 },
			     .commands = TAILQ_HEAD_INITIALIZER(sandbox->commands) },
		.contexts.sandbox = sandbox,
		.install = { sandbox, .channel.fd = -1 },
		.loop = loop,
		.listener = watch_of(loop, -1, requests_accept),
		.killer = -1,
		.clients = TAILQ_HEAD_INITIALIZER(server->clients),
	};
	init_channel_open(sandbox);
	guarding_prepare(sandbox);
	storage_prepare(sandbox);
	make_pair(SOCK_SEQPACKET, &init, &sandbox->channel.fd);
	/* A pause waits for this, so one is always on its way. */
	channel_post(init, INIT_DONE);
	/* Had it to make its runtime directory, it would search /proc for other supervisors. */
	assert(mkdir(text_of("%s/sbx", private_dir).text, 0700) == 0 || errno == EEXIST);
	assert(registry_new(&sandbox->entry, &err) == 0);
	sandbox->entry.record.id = (struct sandbox_id){ "0123456789ab" };
	assert(manage_begin(server, &(struct buffer){ 0 }, &err) == 0);
	return init;
}

/* One turn of the supervisor's main loop. False if there was nothing to do. */
static inline bool step_server(struct server *server)
{
	bool handled = loop_step(server->loop, 0) > 0;

	requests_resume(server);
	return handled;
}

static inline void close_server(struct server *server)
{
	sandbox_lose(&server->sandbox, &(struct sbx_error){ ECANCELED, "the input has ended" });
	egress_stop(&server->sandbox);
	guard_close(&server->sandbox.guard);
	storage_close(&server->sandbox);
	init_channel_close(&server->sandbox);
	requests_close(server);
	contexts_close(&server->contexts);
	sandbox_free(&server->sandbox);
	policy_free(&server->policy);
	watch_close(&server->listener);
	watch_close(&server->idle);
	watch_close(&server->lifetime);
	fd_close(&server->killer);
	fd_close(&server->loop);
}
