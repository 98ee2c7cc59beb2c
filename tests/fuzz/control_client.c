/* The library's reading of a supervisor. The first byte picks a call, and packets answer it. */
#include "libsbx/connection.h"
#include "tests/fuzz/packets.h"

struct peer {
	int connection;
	struct packets packets;
};

static void *answer_requests(void *context)
{
	struct peer *peer = context;
	struct packet packet;

	for (bool more = true; more;) {
		auto_message request = { 0 };

		more = channel_receive(peer->connection, &request) > 0 &&
		       packets_next(&peer->packets, &packet);
		if (more)
			packet_send(request.type == REQUEST_FILE ? request.fds[0]
								 : peer->connection,
				    REPLY_DONE, &packet, packet.extras & 16);
		/* A command may wait for a second answer. */
		if (more && (request.type == REQUEST_EXEC || request.type == REQUEST_WAIT)) {
			if (packets_next(&peer->packets, &packet))
				packet_send(peer->connection, REPLY_DONE, &packet, false);
			more = false;
		}
	}
	close(peer->connection);
	return NULL;
}

static bool take_text(char *text)
{
	bool given = text;

	free(text);
	return given;
}

/* Whatever is accepted can be shown, and holds nothing that a terminal would obey. */
static bool take_result(struct sbx_result *result, struct sbx_error *err)
{
	if (!result)
		return false;

	auto_free char *json = sbx_result_json(result, err);
	auto_free char *words = sbx_result_explain(result, err);
	json_auto_t *parsed = json ? json_loads(json, JSON_ALLOW_NUL, NULL) : NULL;

	assert(parsed && words && !strchr(words, '\033'));
	assert(sbx_result_ended(result) <= SBX_ENDED_ERROR);
	sbx_result_status(result);
	sbx_result_free(result);
	return true;
}

static bool run_command(struct sbx_sandbox *sandbox, int input, struct sbx_error *err)
{
	struct sbx_request *request = sbx_request_new((const char *[]){ "true", NULL }, err);

	sbx_request_set_stream(request, 0, input);

	struct sbx_command *command = sbx_command_start(sandbox, request, err);
	bool ran = command && take_result(sbx_command_wait(command, err), err);

	sbx_command_free(command);
	sbx_request_free(request);
	return ran;
}

static bool call(uint8_t choice, struct sbx_sandbox *sandbox, struct sbx_error *err)
{
	static const char large[1 << 17]; /* too much to go within a request */
	auto_free char *room = malloc(16);

	switch ((uint8_t)(choice - '0') % 11) {
	case 0:
		return run_command(sandbox, SBX_STREAM_NULL, err);
	case 1:
		return run_command(sandbox, SBX_STREAM_TERMINAL, err);
	case 2:
		return take_result(sbx_task_wait(sandbox, 1, err), err);
	case 3:
		return sbx_task_read(sandbox, 1, 1, 0, room, 16, &(bool){ false }, err) >= 0;
	case 4:
		return take_text(sbx_sandbox_inspect(sandbox, err));
	case 5:
		return sbx_sandbox_set_lifetime(sandbox, 1000, err) == 0;
	case 6:
		return sbx_file_stat(sandbox, "a", &(struct sbx_entry){ 0 }, err) == 0;
	case 7:
		return take_text(sbx_file_read(sandbox, "a", 16, NULL, err));
	case 8:
		return sbx_file_write(sandbox, "a", "text", 4, 0, err) == 0;
	case 9:
		return sbx_file_write(sandbox, "a", large, sizeof(large), 0, err) == 0;
	default:
		return sbx_file_move(sandbox, "a", "b", err) == 0;
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (!size)
		return 0;

	int before = count_descriptors(), ends[2];
	struct sbx_error err = { 0 };
	struct sbx_sandbox *sandbox = connection_new_handle(&err);
	pthread_t thread;

	assert(sandbox && channel_pair(ends) == 0);

	struct peer peer = { ends[1], { data + 1, data + size } };

	connection_release(sandbox, &ends[0]);
	assert(pthread_create(&thread, NULL, answer_requests, &peer) == 0);
	if (!call(*data, sandbox, &err))
		assert(memchr(err.message, '\0', sizeof(err.message)) &&
		       !strchr(err.message, '\033'));
	sbx_sandbox_free(sandbox);
	assert(pthread_join(thread, NULL) == 0);
	assert(count_descriptors() == before);
	return 0;
}
