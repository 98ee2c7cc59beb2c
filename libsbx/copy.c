/*
 * Copies trees into a sandbox, out of one, or between two. The sandbox's half is done by a fork of
 * init, under the commands' own confinement. On the host no symlink below the destination is
 * followed, since the sandbox may have planted it.
 */
#include "base/copy.h"

#include <libgen.h>

#include "base/fd.h"
#include "libsbx/files.h"
#include "runtime/policy/trust.h"

/* Starts the sandbox's half, and returns the channel to it. */
static int begin_copy(struct sbx_sandbox *sandbox, struct file_call call, struct sbx_error *err)
{
	auto_pair(ends);

	if (channel_pair(ends) < 0)
		return fail_errno(err, "make a channel for the copy");
	call.temp = &ends[1];
	return file_call(sandbox, call, NULL, err) < 0 ? -1 : fd_take(&ends[0]);
}

int file_copy_between(struct sbx_sandbox *from, struct sbx_sandbox *to, const char *path,
		      struct sbx_error *err)
{
	auto_fd source = begin_copy(from, (struct file_call){ FILE_SEND_TREE, path }, err);
	auto_fd destination = source < 0
				      ? -1
				      : begin_copy(to,
						   (struct file_call){ FILE_RECEIVE_TREE, path,
								       .mode = COPY_SKIP_SOCKETS },
						   err);

	return destination < 0 ? -1 : copy_forward(source, destination, err);
}

/* Such as /dev/null or /dev/fd/63, which are used as they are. */
static bool is_device(const char *path)
{
	return text_after(path, "/dev/") && !text_after(path, "/dev/shm/");
}

static int resolve(struct sbx_sandbox *sandbox, const char *path, struct resolved *out,
		   struct sbx_error *err)
{
	auto_sbx(policy) policy = sbx_sandbox_policy(sandbox, err);
	return policy ? trust_resolve_own(policy, path, out, err) : -1;
}

/* The name under which a source goes into a directory. For "dir/." that is the directory itself. */
static const char *last_name(const char *path, char copy[PATH_MAX])
{
	snprintf(copy, PATH_MAX, "./%s", path);

	const char *name = basename(copy);

	return strcmp(name, "..") ? name : ".";
}

static bool is_dir(struct sbx_sandbox *sandbox, const char *path)
{
	auto_buffer inside = { 0 };

	buffer_printf(&inside, "%s/.", path);
	return inside.data &&
	       sbx_file_stat(sandbox, inside.data, &(struct sbx_entry){ 0 }, NO_ERROR) == 0;
}

/* What the caller named may be a pipe, or a file in /proc, which does not know its size. */
static bool is_stream(const struct resolved *place)
{
	return !S_ISDIR(place->status.st_mode) &&
	       (!S_ISREG(place->status.st_mode) || path_below(place->path, "/proc") ||
		path_below(place->path, "/sys"));
}

int sbx_file_copy_in(struct sbx_sandbox *sandbox, const char *from, const char *to,
		     struct sbx_error *err)
{
	char name[PATH_MAX];
	auto_buffer within = { 0 };
	auto_resolved place = { 0 };

	if (!is_device(from) && resolve(sandbox, from, &place, err) < 0)
		return -1;

	int flags = is_stream(&place) ? O_RDONLY | O_NOCTTY : O_PATH;
	auto_fd source = is_device(from) ? open(from, flags | O_CLOEXEC)
					 : path_open_direct(AT_FDCWD, place.path, flags);

	if (source < 0)
		return fail_errno(err, "read %s", from);
	buffer_printf(&within, "%s/%s", to, last_name(from, name));
	if (within.failed)
		return fail_memory(err);
	if ((*to && to[strlen(to) - 1] == '/') || is_dir(sandbox, to))
		to = within.data;
	if (is_stream(&place))
		return sbx_file_upload(sandbox, to, source, 0, err);

	auto_fd channel = begin_copy(sandbox, (struct file_call){ FILE_RECEIVE_TREE, to }, err);

	return channel < 0 ? -1 : copy_send(source, channel, err);
}

int sbx_file_copy_out(struct sbx_sandbox *sandbox, const char *from, const char *to,
		      struct sbx_error *err)
{
	auto_resolved place = { 0 };
	auto_buffer shown = { 0 };
	char last[PATH_MAX];

	if (is_device(to)) {
		auto_fd device = open(to, O_WRONLY | O_APPEND | O_NOCTTY | O_CLOEXEC);

		return device < 0 ? fail_errno(err, "open %s", to)
				  : sbx_file_download(sandbox, from, device, err);
	}
	if (resolve(sandbox, to, &place, err) < 0)
		return -1;

	bool into = S_ISDIR(place.status.st_mode);
	const char *name = last_name(into ? from : place.path, last);
	auto_fd dir = path_open_direct(AT_FDCWD, into ? place.path : dirname(place.path),
				       O_PATH | O_DIRECTORY);

	if (dir < 0)
		return fail_errno(err, "write %s", to);
	buffer_printf(&shown, into ? "%s/%s" : "%s", to, name);

	auto_copy_writer writer = shown.data ? copy_writer_new(dir, name, shown.data, 0) : NULL;
	auto_fd channel =
		writer ? begin_copy(sandbox, (struct file_call){ FILE_SEND_TREE, from }, err)
		       : fail_memory(err);

	return channel < 0 ? -1 : copy_receive(channel, writer, err);
}
