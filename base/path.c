/* Path handling. Functions that can fail set errno. */
#include "base/path.h"

#include <fcntl.h>
#include <libgen.h>
#include <linux/openat2.h>
#include <sys/syscall.h>

#include "base/text.h"

enum {
	MAX_SYMLINKS = 40
}; /* as in the kernel */

const char *path_below(const char *path, const char *dir)
{
	if (!strcmp(dir, "/"))
		return path[1] ? path : "";

	const char *rest = text_after(path, dir);

	return rest && (*rest == '/' || *rest == '\0') ? rest : NULL;
}

void path_clean(char *path)
{
	char *end = path;

	for (const char *part = path; *(part += strspn(part, "/"));) {
		size_t length = strcspn(part, "/");

		if (length == 2 && !memcmp(part, "..", 2)) {
			while (end > path && *--end != '/')
				;
		} else if (length != 1 || *part != '.') {
			*end++ = '/';
			memmove(end, part, length);
			end += length;
		}
		part += length;
	}
	if (end == path)
		*end++ = '/';
	*end = '\0';
}

char *path_absolute(const char *path)
{
	auto_free char *current = *path == '/' ? NULL : getcwd(NULL, 0);
	char *whole;

	if (!current)
		return *path == '/' ? strdup(path) : NULL;
	return asprintf(&whole, "%s/%s", current, path) < 0 ? NULL : whole;
}

int path_open_direct(int dir, const char *path, int flags)
{
	struct open_how how = { .flags = (unsigned)flags | O_CLOEXEC,
				.mode = flags & O_CREAT ? 0666 : 0,
				.resolve = RESOLVE_NO_SYMLINKS };

	return (int)syscall(SYS_openat2, dir, path, &how, sizeof(how));
}

/*
 * Replaces the first link in the path by what it says. Only a path that holds a link comes here,
 * so the usual one costs a single call.
 */
static int expand_first_symlink(struct resolved *out)
{
	char head[PATH_MAX], text[PATH_MAX];

	for (size_t end = 0; out->path[end];) {
		end += 1 + strcspn(out->path + end + 1, "/");
		memcpy(head, out->path, end);
		head[end] = '\0';

		ssize_t size = readlink(head, text, sizeof(text) - 1);

		if (size < 0 && errno == EINVAL)
			continue;
		if (size < 0)
			return -1;
		text[size] = '\0';
		path_clean(head);
		strings_add(&out->links, head);
		strrchr(head, '/')[1] = '\0';

		auto_free char *next = NULL;

		if (asprintf(&next, "%s%s%s", *text == '/' ? "" : head, text, out->path + end) < 0)
			return -1;
		if (strlen(next) >= sizeof(out->path)) {
			errno = ENAMETOOLONG;
			return -1;
		}
		memcpy(out->path, next, strlen(next) + 1);
		break;
	}
	return out->links.failed ? -1 : 0;
}

int path_resolve(const char *path, struct resolved *out)
{
	out->links = (struct buffer){ 0 };
	out->status = (struct stat){ 0 };
	if (strlen(path) >= sizeof(out->path)) {
		errno = ENAMETOOLONG;
		return -1;
	}
	memcpy(out->path, path, strlen(path) + 1);
	for (int links = 0; links <= MAX_SYMLINKS; links++) {
		auto_fd fd = path_open_direct(AT_FDCWD, out->path, O_PATH);

		if (fd >= 0 || errno == ENOENT || errno == ENOTDIR) {
			path_clean(out->path);
			return fd < 0 ? 0 : fstat(fd, &out->status);
		}
		if (errno != ELOOP || expand_first_symlink(out) < 0)
			return -1;
	}
	errno = ELOOP;
	return -1;
}

int path_of_prefix(char prefix[PATH_MAX], struct sbx_error *err)
{
	ssize_t size = readlink("/proc/self/exe", prefix, PATH_MAX - 1);

	if (size < 0)
		return fail_errno(err, "read /proc/self/exe");
	prefix[size] = '\0';

	char *dir = dirname(prefix), *tail = dir + strlen(dir) - strlen("/" HELPERS);

	*(tail >= dir && !strcmp(tail, "/" HELPERS) ? tail : strrchr(dir, '/')) = '\0';
	return 0;
}

int path_of_helper(const char *name, char path[PATH_MAX], struct sbx_error *err)
{
	if (path_of_prefix(path, err) < 0)
		return -1;
	snprintf(path + strlen(path), PATH_MAX - strlen(path), "/" HELPERS "/%s", name);
	return 0;
}
