/* Finds sbx's programs and its state. Nothing depends on where it was built or installed. */
#include "store/paths.h"

#include <fcntl.h>
#include <libgen.h>
#include <sys/stat.h>

int paths_prefix(char prefix[PATH_MAX], struct sbx_error *err)
{
	ssize_t size = readlink("/proc/self/exe", prefix, PATH_MAX - 1);

	if (size < 0)
		return fail_errno(err, "read /proc/self/exe");
	prefix[size] = '\0';

	char *dir = dirname(prefix), *tail = dir + strlen(dir) - strlen("/libexec/sbx");

	if (tail >= dir && !strcmp(tail, "/libexec/sbx"))
		*tail = '\0';
	else
		*strrchr(dir, '/') = '\0';
	return 0;
}

void paths_list_state(struct buffer *dirs)
{
	const char *runtime = getenv("XDG_RUNTIME_DIR");
	uid_t uid = geteuid();
	struct stat status;

	/* After su, the variable still names the first user's directory. */
	if (runtime && *runtime == '/' && stat(runtime, &status) == 0 && status.st_uid == uid)
		buffer_printf(dirs, "%s/sbx%c", runtime, 0);
	buffer_printf(dirs, "/tmp/sbx-%u%c/run/user/%u/sbx%c", uid, 0, uid, 0);
}

char *paths_store(void)
{
	const char *data = getenv("XDG_DATA_HOME"), *home = getenv("HOME");
	struct buffer path = { 0 };

	if (data && *data == '/')
		buffer_printf(&path, "%s/sbx", data);
	else if (home && *home == '/')
		buffer_printf(&path, "%s/.local/share/sbx", home);
	return path.data;
}

int paths_open_state(const char *path, struct sbx_error *err)
{
	const int flags = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
	auto_fd dir = open(path, flags);
	struct stat status;

	if (dir < 0 && errno == ENOENT && (mkdir(path, 0700) == 0 || errno == EEXIST))
		dir = open(path, flags);
	if (dir < 0 || fstat(dir, &status) < 0)
		return fail_errno(err, "open the state directory %s", path);
	if (status.st_uid != geteuid() || (status.st_mode & 077))
		return fail(
			err, EPERM,
			"the directory %s is not this user's alone; remove it, or move it with XDG_RUNTIME_DIR or XDG_DATA_HOME",
			path);
	return fd_take(&dir);
}
