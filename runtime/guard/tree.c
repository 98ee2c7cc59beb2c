/* Lists, watches and repairs the trees that a sandbox writes. They are hostile, and changing. */
#include "runtime/guard/tree.h"

#include "base/fd.h"

enum { MAX_REPAIRS = 10 };

static bool is_top(const struct guard *guard, const struct mount_op *op)
{
	if (op->kind != MOUNT_BIND || !op->writable || op->overlay || !S_ISDIR(op->mode) ||
	    !strings_hold(&guard->plan->untrusted, op->source))
		return false;
	for_each_repository(repository, guard)
		if (path_below(op->source, repository->mirror.path))
			return false;
	return true;
}

/* The caller's shell stays in its directory, wherever the sandbox moves that. */
void tree_list_tops(const struct guard *guard, struct buffer *dirs)
{
	char start[PATH_MAX];

	for_each_op(op, &guard->plan->rootfs)
		if (is_top(guard, op) && !strings_hold(dirs, op->source))
			strings_add(dirs, op->source);
	if (guard->start_dir < 0 || !path_read_symlink(AT_FDCWD, fd_path(guard->start_dir), start))
		return;
	for (; *start && plan_find_writer(guard->plan, start) && !strings_hold(dirs, start);
	     *strrchr(start, '/') = '\0')
		if (!strstr(start, "/.git/") && strcmp(path_name(start), ".git") != 0)
			strings_add(dirs, start);
}

void tree_list_children(const struct guard *guard, struct buffer *dirs)
{
	for_each_op(op, &guard->plan->rootfs) {
		auto_dir top = is_top(guard, op) ? dir_open(AT_FDCWD, op->source) : NULL;

		for_each_entry(entry, top)
			if (dir_entry_type(top, entry) == DT_DIR &&
			    strcmp(entry->d_name, ".git") != 0) {
				buffer_add(dirs, op->source, strlen(op->source));
				buffer_add(dirs, "/", 1);
				strings_add(dirs, entry->d_name);
			}
	}
}

void tree_watch(struct guard *guard, const char *dir, unsigned events)
{
	if (!guard->armed)
		return;

	const json_t *known = json_object_get(guard->watches, dir);
	int fd = known ? (int)json_integer_value(known) : -1;

	/* A second request on one descriptor adds to the first. */
	if (fd < 0 || !file_is_same(fd, "", AT_FDCWD, dir)) {
		guard->room += fd >= 0;
		fd_close(&fd);
		fd = guard->room > 0 ? path_open_direct(AT_FDCWD, dir, O_RDONLY | O_DIRECTORY) : -1;
		guard->room -= fd >= 0;
	}
	json_object_set_new_nocheck(guard->watches, dir,
				    json_integer(dir_watch(fd, GUARD_TREE_SIGNAL, events)));
}

void tree_unwatch(struct guard *guard)
{
	const char *dir;
	json_t *fd;

	json_object_foreach(guard->watches, dir, fd)
		fd_close(&(int){ (int)json_integer_value(fd) });
	json_object_clear(guard->watches);
}

/* Each time leaves a moment in which the host could run it, so a loop must not go on. */
void tree_note_repair(struct guard *guard, const char *path, enum reason reason, const char *aside)
{
	json_int_t count = json_number_in(guard->repairs, path) + 1;
	struct sbx_error why;

	guard->tell(guard, reason, path, aside);
	json_object_set_new_nocheck(guard->repairs, path, json_integer(count));
	if (count < MAX_REPAIRS || guard->alone)
		return;
	error_set(&why, EPERM,
		  "the sandbox was ended, as it kept making %s, which the host would run", path);
	guard->give_up(guard, &why);
}

bool tree_set_aside(struct guard *guard, const char *path, enum reason reason)
{
	struct short_text aside;
	int status = path_set_aside(path, &aside);

	if (status < 0 && errno == ENOENT)
		return true;
	tree_note_repair(guard, path, status < 0 ? DENIED_UNEXPECTED_FILE : reason,
			 status < 0 ? "that failed, so check it yourself" : aside.text);
	return status == 0;
}

void tree_put_back(const char *path, struct buffer text)
{
	auto_free char *parent = strndup(path, (size_t)(path_name(path) - path));
	auto_fd dir = parent ? path_open_direct(AT_FDCWD, parent, O_PATH | O_DIRECTORY) : -1;
	auto_fd file = dir < 0 ? -1 : fd_create(dir, path_name(path), 0644);
	struct stat owner;

	if (file >= 0 && (fd_write_all(file, text.data, text.size) < 0 || fstat(dir, &owner) < 0 ||
			  (geteuid() == 0 && fchown(file, owner.st_uid, owner.st_gid) < 0)))
		unlinkat(dir, path_name(path), 0);
}
