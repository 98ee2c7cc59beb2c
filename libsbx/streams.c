/* Connects a command's standard streams. Runs in the caller: a tool, or the library's host. */
#include "libsbx/streams.h"

#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>

#include "base/fd.h"

void streams_open(struct streams *streams, int loop, bool lasting)
{
	*streams = (struct streams){ .loop = loop,
				     .lasting = lasting,
				     .relays = { relay_none(), relay_none(), relay_none() },
				     .input_file = -1,
				     .input_pipe = -1 };
}

/*
 * Opening /dev/stdout checks the pipe's mode, and a root caller's commands are another user. A
 * wider mode is safe: an anonymous pipe can be reached only through a process that holds it.
 */
bool streams_can_pass(int stream, int fd)
{
	struct statfs home;
	struct stat status;

	if (fstat(fd, &status) < 0 || !S_ISFIFO(status.st_mode) || fstatfs(fd, &home) < 0 ||
	    home.f_type != PIPEFS_MAGIC)
		return false;
	if (geteuid() != 0)
		return status.st_uid == geteuid() &&
		       (status.st_mode & (stream ? S_IWUSR : S_IRUSR));
	return fchmod(fd, (status.st_mode & 0777) | (stream ? S_IWOTH : S_IROTH)) == 0;
}

int streams_connect(struct streams *streams, struct spec *spec, int stream, int fd,
		    struct sbx_error *err)
{
	struct stat status;

	if (fstat(fd, &status) < 0)
		return fail_errno(err, "use descriptor %d", fd);
	if (S_ISCHR(status.st_mode) && status.st_rdev == makedev(1, 3))
		return 0;

	auto_fd theirs =
		S_ISCHR(status.st_mode) && isatty(fd) ? fd_reopen_terminal(fd) : fd_dup(fd);

	if (theirs < 0)
		return fail_errno(err, "use descriptor %d", fd);
	if (!streams->lasting && streams_can_pass(stream, fd)) {
		spec->header.streams[stream] = STREAM_PIPE;
		spec->fds[spec->fd_count++] = fd_take(&theirs);
		return 0;
	}
	int ours = spec_add_pipe(spec, stream, err);

	if (ours < 0)
		return -1;
	if (stream == 0 && S_ISREG(status.st_mode)) {
		streams->input_file = fd_dup(fd);
		streams->input_pipe = fd_dup(spec->fds[0]);
	}
	if (relay_start(&streams->relays[stream], streams->loop, stream ? ours : theirs,
			stream ? theirs : ours) < 0)
		error_set_errno(err, "relay descriptor %d", fd);
	fd_take(&theirs);
	return streams->relays[stream].done ? -1 : 0;
}

void streams_finish(struct streams *streams)
{
	struct relay *input = &streams->relays[0];

	/* So that `while read line; do sbx-run ...; done < file` reads every line. */
	if (streams->input_file >= 0)
		lseek(streams->input_file,
		      -(off_t)(fd_unread_bytes(streams->input_pipe) + input->held.size -
			       input->written),
		      SEEK_CUR);
	relay_close(input);
	relay_drain_pipe(&streams->relays[1], streams->lasting);
	relay_drain_pipe(&streams->relays[2], streams->lasting);
}

bool streams_are_done(const struct streams *streams)
{
	return streams->relays[1].done && streams->relays[2].done;
}

void streams_close(struct streams *streams)
{
	for (int stream = 0; stream < 3; stream++)
		relay_close(&streams->relays[stream]);
	fd_close(&streams->input_file);
	fd_close(&streams->input_pipe);
}
