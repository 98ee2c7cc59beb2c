/* The library's requests. Setters cannot fail: what went wrong is reported when one is used. */
#include "libsbx/request.h"

struct sbx_request *sbx_request_new(const char *const *argv, struct sbx_error *err)
{
	struct sbx_request *request = malloc(sizeof(*request));

	if (!request)
		return fail_null(fail_memory(err));
	*request = (struct sbx_request){ REQUEST_EXEC,
					 .streams = { SBX_STREAM_NULL, SBX_STREAM_CAPTURE,
						      SBX_STREAM_CAPTURE },
					 .header.size = { .ws_row = 24, .ws_col = 80 } };
	strings_add_all(&request->argv, argv);
	return request;
}

static struct sbx_request *new_typed(uint32_t type, const char *const *words, struct sbx_error *err)
{
	struct sbx_request *request = sbx_request_new(words, err);

	if (request) {
		request->type = type;
		request->streams[1] = request->streams[2] = SBX_STREAM_NULL;
	}
	return request;
}

struct sbx_request *sbx_request_new_code(const char *language, const char *context,
					 const char *code, struct sbx_error *err)
{
	return new_typed(REQUEST_CODE, WORDS(language, context ? context : "", code), err);
}

struct sbx_request *sbx_request_new_install(const char *ecosystem, const char *const *specs,
					    struct sbx_error *err)
{
	struct sbx_request *request = new_typed(REQUEST_INSTALL, WORDS(ecosystem), err);

	if (request)
		strings_add_all(&request->argv, specs);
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

void sbx_request_set_cwd(struct sbx_request *request, const char *dir)
{
	buffer_free(&request->cwd);
	strings_add(&request->cwd, dir ? dir : "");
}

void sbx_request_set_timeout(struct sbx_request *request, uint64_t ms)
{
	request->header.timeout_ms = ms;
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
	request->header.size = (struct winsize){ (unsigned short)rows, (unsigned short)columns };
}

void sbx_request_set_terminal(struct sbx_request *request, const struct termios *modes,
			      const struct winsize *size)
{
	request->header.size = *size;
	request->header.has_modes = modes != NULL;
	if (modes)
		request->header.modes = *modes;
}

int request_to_spec(const struct sbx_request *request, struct spec *spec, struct sbx_error *err)
{
	*spec = (struct spec){ request->header, request->cwd.size ? request->cwd.data : "",
			       request->argv };
	if (request->misused)
		return fail(err, EINVAL, "a command has the streams 0, 1 and 2");
	for (int stream = 0; stream < 3; stream++)
		if (request->type != REQUEST_EXEC && request->streams[stream] != SBX_STREAM_NULL)
			return fail(err, EINVAL,
				    "code and installs take no streams, and cannot be tasks");
	for_each_string(entry, &request->env) {
		if (!*entry || *entry == '=')
			return fail(err, EINVAL, "an environment variable needs a name");
		strings_add_variable(&spec->env, entry);
	}
	return request->env.failed || request->cwd.failed || request->input.failed
		       ? fail_memory(err)
		       : 0;
}
