/*
 * What a supervisor and a gateway hear from other processes. The first byte picks who listens:
 *
 *   'P'    the gateway, to a proxy's answer
 *   'D'    the gateway, to DNS queries over TCP
 *   'G'    the gateway, to its start or its rules. The next byte is their rule_bytes
 *   other  a supervisor that runs a command and some code, to packets. The two spare bits of each
 *          say who sends it: init, the gateway, or with 2 or 3 the interpreter, as bare bytes
 */
#include "base/fd.h"
#include "netfilter/gateway/tunnel.h"
#include "tests/fuzz/server.h"

/* NOLINTBEGIN(bugprone-suspicious-include) */
#define HELPER_CHANNEL (-1) /* its refusals go nowhere */
#define take_answer take_users_answer
#include "netfilter/gateway/control.c"
#include "netfilter/gateway/gateway.c"

#define hear hear_egress
#include "runtime/supervisor/egress.c"
/* NOLINTEND(bugprone-suspicious-include) */

enum { MAX_PACKETS = 16 };

/* Only a 2xx opens the tunnel, and what follows the answer is left for the client, whole. */
static void hear_proxy(const uint8_t *data, size_t size)
{
	const uint8_t *head = data, *end;
	auto_fd ours = -1, theirs = -1;
	int status, left;

	make_pair(SOCK_STREAM, &ours, &theirs);

	struct tunnel tunnel = { &(struct proxy){ 0 }, NULL, ours };

	assert(write(theirs, data, size / 2) == (ssize_t)(size / 2));
	status = tunnel_hear(&tunnel);
	assert(write(theirs, data + size / 2, size - size / 2) >= 0 && !shutdown(theirs, SHUT_WR));
	status = status ? status : tunnel_hear(&tunnel);
	assert(status != 0 && ioctl(ours, FIONREAD, &left) == 0);
	if (status < 0)
		return;
	while ((end = memmem(head, (size_t)(data + size - head), "\r\n\r\n", 4)) && head[9] == '1')
		head = end + 4;
	assert(end && !memcmp(head, "HTTP/1.", 7) && head[9] == '2' &&
	       end + 4 + left == data + size);
}

/* Each answer has its length in front, and the id of the query in the same place in the stream. */
static void hear_queries(const uint8_t *data, size_t size)
{
	static struct gateway gateway = { .rules.egress = EGRESS_DENY };
	struct connection connection = { .gateway = &gateway };
	auto_fd ours = -1, theirs = -1;
	uint8_t answer[1024];

	make_pair(SOCK_STREAM, &ours, &theirs);
	connection.sides[INSIDE].fd = ours;
	assert(write(theirs, data, size) == (ssize_t)size);
	answer_stream(&connection);
	for (; read(theirs, answer, 2) == 2; data += 2 + (data[0] << 8 | data[1])) {
		ssize_t length = answer[0] << 8 | answer[1];

		assert(length <= 1024 && read(theirs, answer, (size_t)length) == length);
		assert(!memcmp(answer, data + 2, 2));
	}
}

static void hear_orders(uint8_t rule_bytes, const uint8_t *data, size_t size)
{
	static struct gateway gateway;
	auto_free char *copy = calloc(size + 1, 1);
	struct buffer lists = buffer_of(memcpy(copy, data, size), size);
	struct message *start = MESSAGE(GATEWAY_START, BODY(gateway_start, 0), .data = lists);
	struct message *rules = MESSAGE(
		GATEWAY_RULES, BODY(gateway_rules, EGRESS_ALLOWLIST, rule_bytes), .data = lists);
	struct sbx_error err = { 0 };

	succeeded(read_proxies(&gateway, start, &err), &err);
	succeeded(handle_request(&gateway, rules, &err), &err);
}

static void settle(struct server *server)
{
	while (step_server(server))
		;
}

/* Returns the client's end. */
static int start_task(struct server *server, uint32_t type, const char *const *words)
{
	auto_buffer argv = { 0 };
	struct message request = { type };
	struct sbx_error err;
	int ours, theirs;

	make_pair(SOCK_SEQPACKET, &ours, &theirs);
	strings_add_all(&argv, words);
	assert(requests_add_client(server, theirs, &err) == 0);

	struct spec spec = { .cwd = "/", .argv = argv }; /* the message borrows its header */

	assert(spec_pack(&spec, &request, &err) == 0);
	assert(channel_send(ours, &request) == 0);
	buffer_free(&request.data);
	settle(server);
	return ours;
}

static int take_driver_channel(int init)
{
	auto_message order = { 0 };

	assert(channel_receive(init, &order) > 0 && order.type == INIT_SPAWN &&
	       order.fd_count == 3);
	return fd_take(&order.fds[2]);
}

/* Whatever was said, each line of the log is one object, in plain ASCII. */
static void check_audit(int log)
{
	auto_free char *text =
		lseek(log, 0, SEEK_SET) == 0 ? fd_read_all(log, 1 << 24, NULL) : NULL;

	assert(text && !strchr(text, '\033'));
	for (char *rest = text, *line; *(line = strsep(&rest, "\n"));) {
		json_auto_t *event = json_loads(line, JSON_ALLOW_NUL, NULL);

		assert(rest && json_is_string(json_object_get(event, "event")));
	}
}

static void hear_peers(struct packets packets)
{
	struct server server;
	struct sandbox *sandbox = &server.sandbox;
	struct packet packet;
	struct sbx_error err;
	auto_fd init = open_server(&server), log = fd_of_memory("", 0), gateway = -1;

	sandbox->audit = fd_dup(log);
	sandbox->plan.enforced = CONTROL_PROGRAMS;
	assert(init_channel_listen(sandbox, &err) == 0);
	/* Its pid stays 0, so that losing it kills nothing. */
	sandbox->egress.channel = watch_of(server.loop, -1, hear_gateway);
	make_pair(SOCK_SEQPACKET, &gateway, &sandbox->egress.channel.fd);
	assert(watch_set(&sandbox->egress.channel, EPOLLIN) == 0);

	auto_fd coder = start_task(&server, REQUEST_CODE, WORDS("python", "", "1"));
	auto_fd driver = take_driver_channel(init);
	auto_fd runner = start_task(&server, REQUEST_EXEC, WORDS("true"));

	for (int i = 0; i < MAX_PACKETS && !sandbox->lost && packets_next(&packets, &packet); i++) {
		if (packet.extras & 32)
			send(driver, packet.bytes.data, packet.bytes.size,
			     MSG_DONTWAIT | MSG_NOSIGNAL);
		else if (packet.extras & 16)
			packet_send(gateway, GATEWAY_TRAFFIC, &packet, false);
		else
			packet_send(init, INIT_ROOT, &packet, false);
		settle(&server);
	}
	sandbox_lose(sandbox, &(struct sbx_error){ ECANCELED, "the input has ended" });
	check_answers(coder);
	check_answers(runner);
	check_audit(log);
	close_server(&server);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	int before = count_descriptors();

	if (size && *data == 'P')
		hear_proxy(data + 1, size - 1);
	else if (size && *data == 'D')
		hear_queries(data + 1, size - 1);
	else if (size > 1 && *data == 'G')
		hear_orders(data[1], data + 2, size - 2);
	else if (size)
		hear_peers((struct packets){ data + 1, data + size });
	assert(count_descriptors() == before);
	return 0;
}
