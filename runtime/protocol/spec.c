/* Packs and checks specs. The data is the working directory, the arguments and the environment. */
#include "runtime/protocol/spec.h"

#include <fcntl.h>
#include <sys/stat.h>

static bool fits(const struct spec *spec)
{
	return strlen(spec->cwd) + spec->argv.size + spec->env.size <= SPEC_MAX_BYTES &&
	       strings_count(&spec->env) <= SPEC_MAX_VARIABLES;
}

int spec_pack(struct spec *spec, struct message *message, struct sbx_error *err)
{
	if (spec->argv.failed || spec->env.failed)
		return fail_memory(err);
	if (!spec->argv.size)
		return fail(err, EINVAL, "no command was given");
	if (!fits(spec))
		return fail(
			err, E2BIG,
			"a command may have at most 4 MiB of arguments and 4096 environment variables");
	spec->header.argv_bytes = (uint32_t)spec->argv.size;
	*message = (struct message){ message->type, BODY_OF(spec->header),
				     .fd_count = spec->fd_count };
	memcpy(message->fds, spec->fds, sizeof(spec->fds));
	strings_add(&message->data, spec->cwd);
	buffer_append(&message->data, spec->argv);
	buffer_append(&message->data, spec->env);
	return 0;
}

int spec_unpack(struct spec *spec, const struct message *message, struct sbx_error *err)
{
	const struct spec_header *header = message_body(message, spec_header);
	const char *data = message->data.data;
	size_t argv_at = strlen(data) + 1, env_at = argv_at + (header ? header->argv_bytes : 0);

	if (env_at > argv_at && env_at <= message->data.size && !data[env_at - 1]) {
		*spec = (struct spec){ *header, data, buffer_of(data + argv_at, env_at - argv_at),
				       buffer_of(data + env_at, message->data.size - env_at),
				       .fd_count = message->fd_count };
		memcpy(spec->fds, message->fds, sizeof(spec->fds));
		if (fits(spec) && spec_count_fds(spec) <= spec->fd_count &&
		    header->role <= ROLE_LAST && header->streams[0] < STREAM_MERGE &&
		    header->streams[1] != STREAM_MERGE &&
		    MAX(header->streams[1], header->streams[2]) <= STREAM_CAPTURE)
			return 0;
	}
	return fail(err, EBADMSG, "received a malformed command");
}

size_t spec_count_fds(const struct spec *spec)
{
	size_t count = spec->header.has_channel != 0;

	for (int stream = 0; stream < 3; stream++)
		count += spec->header.streams[stream] == STREAM_PIPE;
	return count;
}

int spec_add_pipe(struct spec *spec, int stream, struct sbx_error *err)
{
	int ends[2];

	if (pipe2(ends, O_CLOEXEC) < 0)
		return fail_errno(err, "make a pipe");
	spec->header.streams[stream] = STREAM_PIPE;
	spec->fds[spec->fd_count++] = ends[stream != 0];

	auto_fd ours = ends[stream == 0];

	/* Opening /dev/stdout checks the pipe's mode, and root's commands are another user. */
	if (geteuid() == 0)
		fchmod(ours, 0600 | (stream ? S_IWOTH : S_IROTH));
	return fcntl(ours, F_SETFL, O_NONBLOCK) < 0 ? fail_errno(err, "make a pipe")
						    : fd_take(&ours);
}
