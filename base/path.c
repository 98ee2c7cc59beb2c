/* Path handling. Functions that can fail set errno. */
#include "base/path.h"

#include <libgen.h>
#include <linux/openat2.h>
#include <sys/random.h>
#include <sys/syscall.h>

enum { MAX_SYMLINKS = 40 }; /* as in the kernel */

const char *path_below(const char *path, const char *dir)
{
	if (!strcmp(dir, "/"))
		return path[1] ? path : "";

	const char *rest = text_after(path, dir);

	return rest && (*rest == '/' || *rest == '\0') ? rest : NULL;
}

bool path_in_any(const struct buffer *dirs, const char *path)
{
	for_each_string(dir, dirs)
		if (path_below(path, dir))
			return true;
	return false;
}

void path_list_within(const struct buffer *paths, const char *dir, struct buffer *within)
{
	for_each_string(path, paths)
		if (path_below(path, dir) && strcmp(path, dir) != 0)
			strings_add(within, path_below(path, dir) + 1);
}

const char *path_name(const char *path)
{
	return strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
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

char *path_read_symlink(int dir, const char *path, char target[PATH_MAX])
{
	ssize_t size = readlinkat(dir, path, target, PATH_MAX - 1);

	target[size < 0 ? 0 : size] = '\0';
	return size < 0 ? NULL : target;
}

int path_open_direct(int dir, const char *path, int flags)
{
	struct open_how how = { .flags = (unsigned)flags | O_CLOEXEC,
				.mode = flags & O_CREAT ? 0666 : 0,
				.resolve = RESOLVE_NO_SYMLINKS };

	return (int)syscall(SYS_openat2, dir, path, &how, sizeof(how));
}

int path_set_aside(const char *path, struct short_text *aside)
{
	const char *name = path_name(path);
	auto_free char *parent = strndup(path, (size_t)(name - path));
	auto_fd dir = parent ? path_open_direct(AT_FDCWD, parent, O_PATH | O_DIRECTORY) : -1;
	struct stat status;
	uint32_t salt;

	/* A name that could be guessed could be taken beforehand. */
	if (dir < 0 || getrandom(&salt, sizeof(salt), 0) < 0)
		return -1;
	*aside = text_of("%.200s" KEPT_MARK "%08x", name, salt);
	if (renameat(dir, name, dir, aside->text) == 0)
		return 0;
	/* A command may have removed the directory's permissions to stop this. */
	if (errno != EACCES || fstat(dir, &status) < 0 ||
	    chmod(text_of("/proc/self/fd/%d", dir).text, status.st_mode | S_IRWXU) < 0)
		return -1;
	return renameat(dir, name, dir, aside->text);
}

static int set_path(struct resolved *out, const char *path)
{
	errno = ENAMETOOLONG;
	return strlen(path) < PATH_MAX && stpcpy(out->path, path) ? 0 : -1;
}

/* Replaces the path's first symlink by its target. A path without one never comes here. */
static int expand_first_symlink(struct resolved *out)
{
	char head[PATH_MAX], text[PATH_MAX], next[PATH_MAX + 1];

	for (size_t end = 0; out->path[end];) {
		end += 1 + strcspn(out->path + end + 1, "/");
		memcpy(head, out->path, end);
		head[end] = '\0';
		if (!path_read_symlink(AT_FDCWD, head, text) && errno != EINVAL)
			return -1;
		if (!*text)
			continue;
		path_clean(head);
		strings_add(&out->symlinks, head);
		strrchr(head, '/')[1] = '\0';
		print_into(next, "%s%s%s", *text == '/' ? "" : head, text, out->path + end);
		return out->symlinks.failed ? -1 : set_path(out, next);
	}
	return 0;
}

int path_resolve(const char *path, struct resolved *out)
{
	out->symlinks = (struct buffer){ 0 };
	out->status = (struct stat){ 0 };
	if (set_path(out, path) < 0)
		return -1;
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

/* The specification says to ignore a relative one, which would start at the workspace. */
bool path_in_xdg(char path[PATH_MAX], const char *variable, const char *home, const char *usual,
		 const char *name)
{
	const char *base = getenv(variable);

	*path = '\0';
	if (base && *base == '/')
		snprintf(path, PATH_MAX, "%s/%s", base, name);
	else if (home && *home == '/')
		snprintf(path, PATH_MAX, "%s/%s/%s", home, usual, name);
	return *path;
}

int path_of_prefix(char prefix[PATH_MAX], struct sbx_error *err)
{
	if (!path_read_symlink(AT_FDCWD, "/proc/self/exe", prefix))
		return fail_errno(err, "read /proc/self/exe");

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
