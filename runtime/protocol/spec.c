/* Packs and checks requests to run a command. */
#include "runtime/protocol/spec.h"

#include "base/text.h"

int command_pack(struct buffer *out, struct command_header header, const char *cwd,
		 const char *const *argv, const char *const *env, struct sbx_error *err)
{
	size_t variables = 0;

	if (!argv || !*argv)
		return fail(err, EINVAL, "no command was given");
	while (argv[header.argument_count])
		header.argument_count++;
	buffer_add(out, &header, sizeof(header));
	strings_add(out, cwd ? cwd : "");
	strings_add_all(out, argv);
	for (; env && env[variables]; variables++) {
		const char *entry = env[variables], *value;

		if (!*entry || *entry == '=')
			return fail(err, EINVAL, "a variable needs a name");
		if (strchr(entry, '='))
			strings_add(out, entry);
		else if ((value = getenv(entry)))
			buffer_printf(out, "%s=%s%c", entry, value, 0);
	}
	if (out->size > COMMAND_MAX_BYTES || variables > COMMAND_MAX_VARIABLES)
		return fail(err, E2BIG,
			    "a command may have at most 4 MiB of arguments and 4096 variables");
	return out->failed ? fail_memory(err) : 0;
}

const struct command_header *command_check(const struct message *request, size_t *pipe_count)
{
	const struct command_header *header = message_body(request, struct command_header);
	struct buffer strings = message_strings(request, sizeof(*header));
	size_t count = strings_count(&strings);

	if (!header || request->size > COMMAND_MAX_BYTES || header->argument_count == 0 ||
	    count <= header->argument_count ||
	    count - header->argument_count - 1 > COMMAND_MAX_VARIABLES)
		return NULL;
	*pipe_count = header->has_channel != 0;
	for (int i = 0; i < 3; i++) {
		if (header->streams[i] > STREAM_TERMINAL)
			return NULL;
		*pipe_count += header->streams[i] == STREAM_PIPE;
	}
	return *pipe_count <= request->fd_count ? header : NULL;
}

char *command_describe(const struct message *request)
{
	const struct command_header *header = request->data;
	struct buffer strings = message_strings(request, sizeof(*header));
	const char *word = strings_next(&strings, NULL);
	char line[256], *end = line;

	for (uint32_t i = 0; i < header->argument_count && end < line + sizeof(line) - 8; i++) {
		word = strings_next(&strings, word);
		if (i > 0)
			*end++ = ' ';
		text_escape(end, sizeof(line) - (size_t)(end - line), word, strlen(word));
		end += strlen(end);
	}
	return strdup(line);
}
