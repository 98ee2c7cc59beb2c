/* The helper has only the caller's own rights, and acts only on descriptors that it is given. */
#include "store/changes/access.h"

#include <linux/limits.h>
#include <sys/xattr.h>

#include "base/channel.h"
#include "base/copy.h"

static int copy_acl(int from, int to, const char *name)
{
	static char acl[XATTR_SIZE_MAX];
	ssize_t size = fgetxattr(from, name, acl, sizeof(acl));

	if (size >= 0)
		return fsetxattr(to, name, acl, (size_t)size, 0);
	return (errno == ENODATA && fremovexattr(to, name) == 0) || errno == ENODATA ||
			       errno == ENOTSUP
		       ? 0
		       : -1;
}

/* Without its group, a file must not give the group that it gets the same rights. */
static int copy_here(int from, int to)
{
	struct stat old, new;

	if (fstat(from, &old) < 0 || fstat(to, &new) < 0 || copy_acl(from, to, ACL_ATTRIBUTE) < 0 ||
	    (S_ISDIR(new.st_mode) && copy_acl(from, to, DEFAULT_ACL_ATTRIBUTE) < 0))
		return -1;
	if (old.st_gid != new.st_gid && fchown(to, (uid_t)-1, old.st_gid) < 0)
		new.st_mode &= ~(mode_t)S_IRWXG | new.st_mode << 3;
	return fchmod(to, new.st_mode & 07777);
}

static int serve(void *context, UNUSED struct sbx_error *err)
{
	int *ends = context;

	close(ends[0]);
	for (;;) {
		auto_message request = { 0 };

		if (channel_receive(ends[1], &request) <= 0 || request.fd_count != 2)
			return 0;
		channel_post(ends[1],
			     copy_here(request.fds[0], request.fds[1]) < 0 ? (uint32_t)errno : 0);
	}
}

int access_start(struct access_helper *access, struct sbx_error *err)
{
	auto_pair(ends);

	access->channel = -1;
	if (geteuid() == 0)
		return 0;
	if (channel_pair(ends) < 0)
		return fail_errno(err, "start a helper");
	if (helper_start(&access->helper, 0, serve, ends, err) < 0)
		return -1;
	access->channel = fd_take(&ends[0]);
	return 0;
}

void access_stop(struct access_helper *access)
{
	if (access->channel < 0)
		return;
	fd_close(&access->channel);
	helper_finish(&access->helper, NO_ERROR);
}

int access_copy(const struct access_helper *access, int from, int to)
{
	auto_message answer = { 0 };

	if (access->channel < 0)
		return copy_here(from, to);
	if (channel_post(access->channel, .fds = { from, to }, 2) < 0 ||
	    channel_receive(access->channel, &answer) <= 0)
		return errno = EPIPE, -1;
	return (errno = (int)answer.type) ? -1 : 0;
}
