/* A supervisor's reading of its clients. Two clients send packets, and this file plays init. */
#include "tests/fuzz/server.h"

enum { CLIENTS = 2, MAX_PACKETS = 16 };

/* A command with an odd id ends at once, and any other when it is signalled. */
static void play_init(struct sandbox *sandbox, int channel)
{
	for (;;) {
		auto_message order = { 0 };
		struct spec spec;
		uint32_t ended = 0;

		if (channel_receive(channel, &order) <= 0)
			return;
		if (order.type == INIT_SPAWN) {
			assert(spec_unpack(&spec, &order, NO_ERROR) == 0 &&
			       spec_count_fds(&spec) == order.fd_count);
			ended = spec.header.command % 2 ? spec.header.command : 0;
		} else if (order.type == INIT_SIGNAL_ALL) {
			channel_post(channel, INIT_DONE);
		} else if (order.type != INIT_FILE) {
			assert(message_body(&order, init_signal));
			ended = message_body(&order, init_signal)->command;
		}
		if (ended)
			command_hear(sandbox, MESSAGE(INIT_EXITED, BODY(init_exit, ended)));
	}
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
		make_pair(SOCK_SEQPACKET, &clients[i], &theirs);
		assert(requests_add_client(&server, theirs, &err) == 0);
	}
	for (int i = 0; i < MAX_PACKETS && !server.ending && packets_next(&packets, &packet); i++) {
		packet_send(clients[packet.extras >> 4 & 1], REPLY_DONE, &packet, false);
		while (!server.ending && step_server(&server))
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
