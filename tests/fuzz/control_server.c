/* A supervisor's reading of its clients. Two clients send packets, and this file plays init. */
#include <sys/stat.h>

#include "runtime/server/server.h"
#include "tests/fuzz/packets.h"

enum {
	CLIENTS = 2,
	MOST_PACKETS = 16
};

static char runtime[] = "/tmp/sbx-fuzz-XXXXXX";

static void remove_runtime(void)
{
	auto_fd folder = open(runtime, O_PATH | O_CLOEXEC);

	unlinkat(folder, "sbx", AT_REMOVEDIR);
	rmdir(runtime);
}

__attribute__((constructor)) static void make_runtime(void)
{
	assert(mkdtemp(runtime) && setenv("XDG_RUNTIME_DIR", runtime, 1) == 0);
	assert(atexit(remove_runtime) == 0);
}

/* A command with an odd id ends at once, and any other when it is signalled. */
static void play_init(struct sandbox *sandbox, int channel)
{
	struct exit_report report = { 0 };

	for (;;) {
		auto_message order = { 0 };
		size_t pipe_count;

		if (channel_receive(channel, &order) <= 0)
			return;
		if (order.type == INIT_SPAWN)
			assert(command_check(&order, &pipe_count) && pipe_count == order.fd_count);
		if (order.type == INIT_SIGNAL_ALL)
			channel_post(channel, INIT_DONE);
		else if (order.type != INIT_FILE && (order.type != INIT_SPAWN || order.id % 2))
			task_hear(sandbox,
				  &(struct message){ INIT_EXITED, order.id, WITH_BODY(report) });
	}
}

static void check_answers(int connection)
{
	for (;;) {
		auto_message answer = { 0 };
		auto_result result = { 0 };
		struct sbx_error err;

		if (channel_receive(connection, &answer) <= 0)
			return;
		if (answer.type == CONTROL_FAILED)
			assert(answer.size == sizeof(err) &&
			       message_body(&answer, struct sbx_error)->code);
		else if (answer.type == CONTROL_RESULT)
			assert(result_unpack(&result, answer.data, answer.size, &err) == 0);
		else
			assert(answer.type == CONTROL_DONE);
	}
}

static void make_pair(int *ours, int *theirs)
{
	int ends[2];

	assert(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) == 0);
	*ours = ends[0];
	*theirs = ends[1];
}

/* Returns init's end of the channel. */
static int open_server(struct server *server)
{
	int loop = loop_open(), init;
	struct sbx_error err;

	*server = (struct server){
		.plan = { .policy = &server->policy, .persistent = true, .egress = EGRESS_DENY },
		.sandbox = { .plan = &server->plan,
			     .loop = loop,
			     .id = "0123456789ab",
			     .cgroup = cgroup_none(),
			     .covers = { { -1, -1 }, -1, .notices.fd = -1 },
			     .egress = { .program = -1, .channel.fd = -1 } },
		.loop = loop,
		.lock = -1,
		.killer = -1,
		.jobs = TAILQ_HEAD_INITIALIZER(server->jobs),
	};
	make_pair(&init, &server->sandbox.channel.fd);
	/* A pause waits for this, so one is always on its way. */
	channel_post(init, INIT_DONE);
	assert(manage_register(server, "", &(struct buffer){ 0 }, &err) == 0);
	return init;
}

static void close_server(struct server *server)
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

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	/* An update with this key would listen on the machine's own ports. */
	if (memmem(data, size, "publish", strlen("publish")))
		return 0;

	struct packets packets = { data, data + size };
	struct server server;
	struct packet packet;
	struct sbx_error err;
	int before = count_descriptors(), init = open_server(&server), clients[CLIENTS], theirs;

	for (int i = 0; i < CLIENTS; i++) {
		make_pair(&clients[i], &theirs);
		assert(clients_add(&server, theirs, &err) == 0);
	}
	for (int i = 0; i < MOST_PACKETS && !server.ending && packets_next(&packets, &packet);
	     i++) {
		packet_send(clients[packet.extras >> 4 & 1], &packet, false);
		while (!server.ending && loop_step(server.loop, 0) > 0)
			play_init(&server.sandbox, init);
		for (int client = 0; client < CLIENTS; client++)
			check_answers(clients[client]);
	}
	close_server(&server);
	for (int i = 0; i < CLIENTS; i++)
		close(clients[i]);
	close(init);
	assert(count_descriptors() == before);
	return 0;
}
