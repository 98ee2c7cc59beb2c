/* The library's requests. Setters cannot fail: what went wrong is reported when one is used. */
#include "runtime/client/client.h"

struct sbx_request *sbx_request_new(const char *const *argv, struct sbx_error *err)
{
	struct sbx_request *request = malloc(sizeof(*request));

	if (!request)
		return fail_null(fail_memory(err));
	*request = (struct sbx_request){ .streams = { SBX_STREAM_NULL, SBX_STREAM_CAPTURE,
						      SBX_STREAM_CAPTURE },
					 .size = { .ws_row = 24, .ws_col = 80 } };
	strings_add_all(&request->argv, argv);
	return request;
}

void sbx_request_free(struct sbx_request *request)
{
	if (!request)
		return;
	buffer_free(&request->argv);
	buffer_free(&request->env);
	buffer_free(&request->cwd);
	buffer_free(&request->input);
	free(request);
}

void sbx_request_set_env(struct sbx_request *request, const char *const *variables)
{
	buffer_free(&request->env);
	strings_add_all(&request->env, variables);
}

void sbx_request_set_cwd(struct sbx_request *request, const char *folder)
{
	buffer_free(&request->cwd);
	strings_add(&request->cwd, folder ? folder : "");
}

void sbx_request_set_timeout(struct sbx_request *request, uint64_t ms)
{
	request->timeout_ms = ms;
}

void sbx_request_set_input(struct sbx_request *request, const void *data, size_t size)
{
	buffer_free(&request->input);
	buffer_add(&request->input, data, size);
	request->streams[0] = SBX_STREAM_CAPTURE;
}

void sbx_request_set_stream(struct sbx_request *request, int stream, int fd_or_kind)
{
	if (stream >= 0 && stream <= 2)
		request->streams[stream] = fd_or_kind;
	else
		request->misused = true;
}

void sbx_request_set_terminal_size(struct sbx_request *request, unsigned rows, unsigned columns)
{
	request->size = (struct winsize){ (unsigned short)rows, (unsigned short)columns };
}

int request_pack(const struct sbx_request *request, const uint8_t kinds[3], struct buffer *out,
		 struct sbx_error *err)
{
	auto_free const char **argv = strings_vector(&request->argv);
	auto_free const char **env = strings_vector(&request->env);
	struct command_header header = { .timeout_ms = request->timeout_ms, .size = request->size };

	if (request->misused)
		return fail(err, EINVAL, "a command has the streams 0, 1 and 2");
	if (!argv || !env || request->argv.failed || request->env.failed || request->cwd.failed ||
	    request->input.failed)
		return fail_memory(err);
	memcpy(header.streams, kinds, sizeof(header.streams));
	return command_pack(out, header, request->cwd.data, argv, env, err);
}
