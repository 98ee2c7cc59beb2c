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
				     .ends = { -1, -1, -1 },
				     .relays = { relay_none(), relay_none(), relay_none() },
				     .input_file = -1,
				     .input_pipe = -1 };
}

static int copy_of(int fd)
{
	return fcntl(fd, F_DUPFD_CLOEXEC, 3);
}

/*
 * Opening /dev/stdout checks the pipe's mode, and a root caller's commands are someone else. The
 * only way to an anonymous pipe is through a process that holds it, so this opens it to nobody new.
 */
static bool let_command_reopen(int pipe, int stream, const struct stat *status)
{
	if (geteuid() != 0)
		return status->st_uid == geteuid() &&
		       (status->st_mode & (stream ? S_IWUSR : S_IRUSR));
	return fchmod(pipe, (status->st_mode & 0777) | (stream ? S_IWOTH : S_IROTH)) == 0;
}

int streams_make_pipe(struct streams *streams, int stream, struct sbx_error *err)
{
	int ends[2];

	if (pipe2(ends, O_CLOEXEC) < 0)
		return fail_errno(err, "make a pipe");
	streams->kinds[stream] = STREAM_PIPE;
	streams->ends[stream] = ends[stream != 0];

	auto_fd ours = ends[stream == 0];

	let_command_reopen(ours, stream, &(struct stat){ .st_mode = 0600 });
	return fcntl(ours, F_SETFL, O_NONBLOCK) < 0 ? fail_errno(err, "make a pipe")
						    : fd_take(&ours);
}

int streams_reopen_terminal(int fd)
{
	const int flags = O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC;
	char path[32];
	int packets, own = -1;

	/* Opening a master side again would make a new terminal. */
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	if (ioctl(fd, TIOCGPKT, &packets) == 0)
		return copy_of(fd);
	own = open(path, flags);
	/* After su the device is another user's, but it can still be had as the controlling one. */
	if (own < 0 && tcgetsid(fd) == getsid(0))
		own = open("/dev/tty", flags);
	return own < 0 ? copy_of(fd) : own;
}

static bool can_pass(int stream, int fd, const struct stat *status)
{
	struct statfs home;

	return S_ISFIFO(status->st_mode) && fstatfs(fd, &home) == 0 &&
	       home.f_type == PIPEFS_MAGIC && let_command_reopen(fd, stream, status);
}

int streams_connect(struct streams *streams, int stream, int fd, struct sbx_error *err)
{
	struct stat status;

	if (fstat(fd, &status) < 0)
		return fail_errno(err, "use descriptor %d", fd);
	if (S_ISCHR(status.st_mode) && status.st_rdev == makedev(1, 3))
		return 0;

	auto_fd theirs =
		S_ISCHR(status.st_mode) && isatty(fd) ? streams_reopen_terminal(fd) : copy_of(fd);

	if (theirs < 0)
		return fail_errno(err, "use descriptor %d", fd);
	if (!streams->lasting && can_pass(stream, fd, &status)) {
		streams->kinds[stream] = STREAM_PIPE;
		streams->ends[stream] = fd_take(&theirs);
		return 0;
	}
	int ours = streams_make_pipe(streams, stream, err);

	if (ours < 0)
		return -1;
	if (stream == 0 && S_ISREG(status.st_mode)) {
		streams->input_file = copy_of(fd);
		streams->input_pipe = copy_of(streams->ends[0]);
	}
	if (relay_start(&streams->relays[stream], streams->loop, stream ? ours : theirs,
			stream ? theirs : ours) < 0)
		error_set_errno(err, "relay descriptor %d", fd);
	fd_take(&theirs);
	return streams->relays[stream].done ? -1 : 0;
}

int streams_pass_input(struct streams *streams, int pipe, struct sbx_error *err)
{
	struct stat status;

	if (fstat(pipe, &status) < 0 || !can_pass(0, pipe, &status) ||
	    (streams->ends[0] = copy_of(pipe)) < 0)
		return fail(err, EINVAL, "descriptor %d is not an anonymous pipe of this user's",
			    pipe);
	streams->kinds[0] = STREAM_PIPE;
	return 0;
}

bool streams_are_same(int left, int right)
{
	struct stat a, b;

	return fstat(left, &a) == 0 && fstat(right, &b) == 0 && a.st_dev == b.st_dev &&
	       a.st_ino == b.st_ino;
}

int streams_merge(struct streams *streams, struct sbx_error *err)
{
	streams->kinds[2] = streams->kinds[1];
	if (streams->kinds[1] == STREAM_PIPE && (streams->ends[2] = copy_of(streams->ends[1])) < 0)
		return fail_errno(err, "share a pipe");
	return 0;
}

int streams_capture(struct streams *streams, int stream, struct buffer *into, size_t *room,
		    struct sbx_error *err)
{
	int ours = streams_make_pipe(streams, stream, err);

	if (ours < 0)
		return -1;
	if (relay_start_capture(&streams->relays[stream], streams->loop, ours, into, room) < 0)
		return fail_errno(err, "capture output");
	return 0;
}

int streams_feed(struct streams *streams, const void *data, size_t size, struct sbx_error *err)
{
	auto_fd file = fd_of_memory(data, size);

	if (file < 0)
		return fail_errno(err, "hold the command's input");
	return streams_connect(streams, 0, file, err);
}

void streams_attach(struct streams *streams, struct message *request)
{
	for (int stream = 0; stream < 3; stream++)
		if (streams->ends[stream] >= 0)
			request->fds[request->fd_count++] = fd_take(&streams->ends[stream]);
}

static size_t unread_bytes(int pipe)
{
	int count = 0;

	return pipe >= 0 && ioctl(pipe, FIONREAD, &count) == 0 ? (size_t)count : 0;
}

void streams_drain(struct relay *output, bool lasting)
{
	output->keeps_source = lasting;
	/* One more, to learn whether anyone still holds the pipe. */
	if (!output->done)
		relay_drain(output, unread_bytes(output->from.fd) + 1);
}

void streams_finish(struct streams *streams)
{
	struct relay *input = &streams->relays[0];

	/* So that `while read line; do sbx-run ...; done < file` reads every line. */
	if (streams->input_file >= 0)
		lseek(streams->input_file,
		      -(off_t)(unread_bytes(streams->input_pipe) + input->held.size -
			       input->written),
		      SEEK_CUR);
	relay_close(input);
	streams_drain(&streams->relays[1], streams->lasting);
	streams_drain(&streams->relays[2], streams->lasting);
}

bool streams_are_done(const struct streams *streams)
{
	return streams->relays[1].done && streams->relays[2].done;
}

int streams_check(const struct streams *streams, struct sbx_error *err)
{
	for (int stream = 1; stream <= 2; stream++)
		if ((errno = streams->relays[stream].error))
			return fail_errno(err, "write the command's standard %s",
					  stream == 1 ? "output" : "error");
	return 0;
}

void streams_close(struct streams *streams)
{
	for (int stream = 0; stream < 3; stream++) {
		relay_close(&streams->relays[stream]);
		fd_close(&streams->ends[stream]);
	}
	fd_close(&streams->input_file);
	fd_close(&streams->input_pipe);
}
