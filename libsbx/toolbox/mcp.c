/* The agent tools over the Model Context Protocol: a line of JSON-RPC for each message. */
#include <poll.h>

#include "base/fd.h"
#include "base/process.h"
#include "libsbx/toolbox/toolbox.h"

enum { MAX_MESSAGE_BYTES = 16 << 20, READ_BYTES = 64 << 10, GRACE_MS = 2000 };

/* JSON-RPC's. */
enum {
	PARSE_ERROR = -32700,
	INVALID_REQUEST = -32600,
	NO_METHOD = -32601,
	INVALID_PARAMETERS = -32602,
	INTERNAL_ERROR = -32603
};

#define key_of(ticket) text_of("%lld", (long long)(ticket)).text
#define VERSIONS "2025-11-25 2025-06-18 2025-03-26 2024-11-05"

struct server {
	struct sbx_toolbox *toolbox;
	int from, to;
	int error; /* why an answer could not be written */
	json_t *description;
	json_t *waiting; /* for each ticket, its request's id */
	struct buffer input;
	bool skipping; /* the rest of a line that was too long */
};

/* Takes the body. */
static void send_answer(struct server *server, json_t *id, const char *kind, json_t *body)
{
	json_auto_t *message = json_pack("{ss sO? so}", "jsonrpc", "2.0", "id", id, kind, body);
	auto_free char *text = json_dumps(message, JSON_COMPACT);

	CLEANUP(sigpipe_release) UNUSED struct sigpipe_hold hold = sigpipe_hold(true);

	if (!text || fd_write_line(server->to, text) < 0)
		server->error = text ? errno : ENOMEM;
}

static void send_error(struct server *server, json_t *id, int code, const char *message)
{
	send_answer(server, id, "error",
		    json_pack("{si so}", "code", code, "message", json_of_text(message)));
}

/* NULL unless it is a string that holds no NUL. */
static const char *text_in(const json_t *object, const char *key)
{
	const json_t *value = json_object_get(object, key);
	const char *text = json_string_value(value);

	return text && strlen(text) == json_string_length(value) ? text : NULL;
}

static void initialize(struct server *server, json_t *id, const json_t *parameters)
{
	const char *asked = text_in(parameters, "protocolVersion");

	asked = asked && text_lists(VERSIONS, asked, " ") ? asked : VERSIONS;
	send_answer(server, id, "result",
		    json_pack("{ss% s{s{}} s{ss ss} sO}", "protocolVersion", asked,
			      strcspn(asked, " "), "capabilities", "tools", "serverInfo", "name",
			      "sbx", "version", sbx_version(), "instructions",
			      json_object_get(server->description, "instructions")));
}

static void call_tool(struct server *server, json_t *id, const json_t *parameters)
{
	const char *name = text_in(parameters, "name");
	json_t *given = json_object_get(parameters, "arguments");
	json_auto_t *arguments = given && !json_is_null(given) ? json_incref(given) : json_object();
	struct sbx_error err;

	if (!name || !json_is_object(arguments))
		return send_error(server, id, INVALID_PARAMETERS,
				  "tools/call takes a name, and an object of arguments");

	int64_t ticket = toolbox_call(server->toolbox, name, arguments, &err);

	if (ticket < 0)
		return send_error(server, id,
				  err.code == ENOENT ? INVALID_PARAMETERS : INTERNAL_ERROR,
				  err.message);
	json_object_set(server->waiting, key_of(ticket), id);
}

/* A cancelled request gets no answer. */
static void cancel(struct server *server, const json_t *parameters)
{
	const char *key;
	json_t *id;

	json_object_foreach(server->waiting, key, id)
		if (json_equal(id, json_object_get(parameters, "requestId"))) {
			sbx_toolbox_cancel(server->toolbox, strtoll(key, NULL, 10));
			json_object_del(server->waiting, key);
			return;
		}
}

static void take_message(struct server *server, const char *line, size_t size)
{
	json_error_t problem;
	json_auto_t *message = json_loadb(line, size, JSON_DECODE_ANY | JSON_ALLOW_NUL, &problem);
	const char *method = text_in(message, "method");
	const char *version = text_in(message, "jsonrpc");
	json_t *id = json_object_get(message, "id"),
	       *parameters = json_object_get(message, "params");
	bool good_id = json_is_string(id) || json_is_integer(id);

	if (!message)
		return send_error(server, NULL, PARSE_ERROR, "the message is not JSON");
	/* We ask nothing, so an answer is to nothing. */
	if (!method && (json_object_get(message, "result") || json_object_get(message, "error")))
		return;
	if (!method || !version || strcmp(version, "2.0") != 0 || (id && !good_id))
		return send_error(server, good_id ? id : NULL, INVALID_REQUEST,
				  "the message is not one JSON-RPC 2.0 request");
	if (!id && !strcmp(method, "notifications/cancelled"))
		cancel(server, parameters);
	else if (id && !strcmp(method, "initialize"))
		initialize(server, id, parameters);
	else if (id && !strcmp(method, "ping"))
		send_answer(server, id, "result", json_object());
	else if (id && !strcmp(method, "tools/list"))
		send_answer(
			server, id, "result",
			json_pack("{sO}", "tools", json_object_get(server->description, "tools")));
	else if (id && !strcmp(method, "tools/call"))
		call_tool(server, id, parameters);
	else if (id)
		send_error(server, id, NO_METHOD, "there is no such method");
}

static bool is_too_long(struct server *server, size_t size)
{
	if (size > MAX_MESSAGE_BYTES && !server->skipping) {
		send_error(server, NULL, INVALID_REQUEST, "a message may have at most 16 MiB");
		server->skipping = true;
	}
	return server->skipping;
}

/* Returns false at the end of the input. */
static bool read_input(struct server *server)
{
	struct buffer *input = &server->input;
	char *room = buffer_reserve(input, READ_BYTES), *start = input->data, *end = room;
	ssize_t got = room ? read(server->from, room, READ_BYTES) : 0;

	if (got < 0 && (errno == EAGAIN || errno == EINTR))
		return true;
	if (!room)
		return false;
	if (got <= 0)
		*room = '\n';
	buffer_grow(input, got > 0 ? (size_t)got : 1);
	for (; (end = memchr(end, '\n', input->size - (size_t)(end - input->data)));
	     start = ++end) {
		size_t size = (size_t)(end - start);

		if (!is_too_long(server, size) && strspn(start, " \t\r") < size)
			take_message(server, start, size);
		server->skipping = false;
	}
	memmove(input->data, start, input->size -= (size_t)(start - input->data));
	if (is_too_long(server, input->size))
		input->size = 0;
	return got > 0;
}

/* Figures leave the text, and follow it as images. */
static void deliver(struct server *server, json_t *id, const char *text)
{
	json_auto_t *answer = json_loads(text, JSON_ALLOW_NUL, NULL);
	json_auto_t *figures = json_incref(json_object_get(answer, "figures"));

	json_object_del(answer, "figures");

	auto_free char *rest = figures ? json_dumps(answer, JSON_COMPACT) : NULL;
	json_t *content = json_pack("[{ss ss}]", "type", "text", "text", rest ? rest : text);

	for_each_json(figure, figures)
		json_append(content, "{ss sO sO}", "type", "image", "data",
			    json_object_get(figure, "data"), "mimeType",
			    json_object_get(figure, "mime_type"));
	send_answer(server, id, "result",
		    json_pack("{so sb}", "content", content, "isError",
			      json_object_get(answer, "error") != NULL));
}

static void deliver_all(struct server *server)
{
	int64_t ticket;

	for (char *text; (text = sbx_toolbox_next(server->toolbox, &ticket)); free(text)) {
		deliver(server, json_object_get(server->waiting, key_of(ticket)), text);
		json_object_del(server->waiting, key_of(ticket));
	}
}

/* Once the input has ended, calls that are under way get a moment to finish. */
static void serve(struct server *server)
{
	struct pollfd sources[] = { { server->from, POLLIN, 0 },
				    { sbx_toolbox_fd(server->toolbox), POLLIN, 0 } };
	uint64_t leave_us = UINT64_MAX;

	while (!server->error && (sources[0].fd >= 0 || (json_object_size(server->waiting) &&
							 clock_now_us() < leave_us))) {
		if (poll(sources, COUNT(sources), sources[0].fd < 0 ? 100 : -1) <= 0)
			continue;
		if (sources[0].revents && !read_input(server)) {
			sources[0].fd = -1;
			leave_us = clock_now_us() + GRACE_MS * 1000ULL;
		}
		deliver_all(server);
	}
}

int sbx_toolbox_serve_mcp(struct sbx_toolbox *toolbox, int input, int output, struct sbx_error *err)
{
	json_auto_t *description = json_from_text(sbx_toolbox_describe(toolbox, err), err),
		    *waiting = json_object();
	struct server server = { toolbox, input, output, 0, description, waiting };

	if (!description)
		return -1;
	serve(&server);
	buffer_free(&server.input);
	return (errno = server.error) ? fail_errno(err, "write an answer") : 0;
}
