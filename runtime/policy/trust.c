/*
 * Paths through trees that sandboxes write. A symlink there may have been planted by an earlier
 * run, to turn the operator's `--read data` into `--read ~/.ssh`, so none is followed.
 */
#include "runtime/policy/trust.h"

#include "base/fd.h"
#include "runtime/policy/paths.h"

static int add_tree(struct buffer *untrusted, const char *path, struct sbx_error *err)
{
	auto_resolved tree;

	if (path_resolve(path, &tree) < 0)
		return fail_errno(err, "open %s", path);
	strings_add(untrusted, tree.path);
	return 0;
}

int trust_list(const struct sbx_policy *policy, struct buffer *untrusted, struct sbx_error *err)
{
	const char *workspace = policy_text(policy, KEY_WORKSPACE_PATH);
	bool bound = policy_number(policy, KEY_WORKSPACE_MODE) < WORKSPACE_SCRATCH;
	char current[PATH_MAX];

	if (bound && workspace && add_tree(untrusted, workspace, err) < 0)
		return -1;
	if (bound && !workspace && !getcwd(current, sizeof(current)))
		return fail_errno(err, "find the current directory");
	if (bound && !workspace)
		strings_add(untrusted, current);
	for_each_value(bind, policy, KEY_WRITE)
		if (add_tree(untrusted, bind.fields[BIND_PATH], err) < 0)
			return -1;
	return untrusted->failed ? fail_memory(err) : 0;
}

int trust_resolve(const struct buffer *untrusted, const char *path, struct resolved *out,
		  struct sbx_error *err)
{
	if (path_resolve(path, out) < 0)
		return fail_errno(err, "open %s", path);
	for_each_string(link, &out->symlinks)
		if (path_in_any(untrusted, link))
			return fail(
				err, ELOOP,
				"%s is a symlink that a sandbox could have made; if you mean %s, name that",
				link, out->path);
	return 0;
}

/* Opening such a path again would start at its beginning, over what the command has written. */
static bool names_descriptor(const char *path, int *fd)
{
	const char *number = text_after(path, "/dev/fd/");
	uint64_t value = !strcmp(path, "/dev/stdout") ? 1 : 2;

	number = number ? number : text_after(path, "/proc/self/fd/");
	if (number ? !text_to_count(number, strlen(number), INT_MAX, &value)
		   : !text_lists("/dev/stdout /dev/stderr", path, " "))
		return false;
	*fd = (int)value;
	return true;
}

int trust_resolve_own(const struct sbx_policy *policy, const char *path, struct resolved *out,
		      struct sbx_error *err)
{
	auto_free char *whole = path_absolute(path);
	auto_buffer untrusted = { 0 };
	auto_policy expanded = { 0 };

	if (!whole)
		return fail_errno(err, "find %s", path);
	if (!policy->resolved &&
	    (policy_copy(policy, &expanded, err) < 0 || paths_resolve(&expanded, err) < 0))
		return -1;
	if (trust_list(policy->resolved ? policy : &expanded, &untrusted, err) < 0 ||
	    trust_resolve(&untrusted, whole, out, err) < 0)
		return -1;

	mode_t mode = out->status.st_mode;

	/* Opening a FIFO would wait for ever. */
	if (mode && !S_ISREG(mode) && !S_ISDIR(mode) && path_in_any(&untrusted, out->path))
		return fail(err, EINVAL, "%s is not a regular file", path);
	return 0;
}

int trust_open_output(struct sbx_policy *policy, const char *path, int flags, struct sbx_error *err)
{
	auto_resolved file = { 0 };
	int fd;

	if (names_descriptor(path, &fd)) {
		fd = fd_dup(fd);
		return fd < 0 ? fail_errno(err, "open %s", path) : fd;
	}
	if (trust_resolve_own(policy, path, &file, err) < 0)
		return -1;
	fd = path_open_direct(AT_FDCWD, file.path, O_WRONLY | O_CREAT | O_NOCTTY | flags);
	if (fd < 0)
		return fail_errno(err, "open %s", path);
	strings_add(&policy->files, file.path);
	return fd;
}

bool trust_is_safe(const struct buffer *untrusted, const char *path)
{
	auto_resolved place;

	return trust_resolve(untrusted, path, &place, NO_ERROR) == 0 &&
	       !path_in_any(untrusted, place.path);
}
