/*
 * Finds the files that a piece of code wrote, by looking at its directory before and after. It
 * looks no deeper, and at only so many, so that a call's cost does not grow with the workspace.
 */
#include "runtime/code/outputs.h"

#include "base/fd.h"
#include "base/path.h"

enum { MAX_ENTRIES = 1024 };

struct version {
	uint64_t inode, size, changed_s, changed_ns;
};

static int compare_versions(const void *left, const void *right)
{
	return memcmp(left, right, sizeof(struct version));
}

/* Adds each file to `versions`, or if it is not among `before` to `changed`. */
static void scan(int root, const char *dir, struct buffer *versions, const struct buffer *before,
		 json_t *changed)
{
	char path[PATH_MAX];
	struct stat status;
	int count = 0;

	print_into(path, "%s", dir);
	path_clean(path);

	auto_fd fd = path_open_direct(root, path[1] ? path + 1 : ".", O_PATH);
	auto_dir listing = fd < 0 ? NULL : dir_open(fd, ".");

	for (struct dirent *entry;
	     listing && count++ < MAX_ENTRIES && (entry = dir_next(listing));) {
		if ((entry->d_type != DT_REG && entry->d_type != DT_UNKNOWN) ||
		    fstatat(dirfd(listing), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) < 0 ||
		    !S_ISREG(status.st_mode))
			continue;

		struct version version = { status.st_ino, (uint64_t)status.st_size,
					   (uint64_t)status.st_ctim.tv_sec,
					   (uint64_t)status.st_ctim.tv_nsec };

		if (versions)
			buffer_push(versions, version);
		else if (!before->size ||
			 !bsearch(&version, before->data, before->size / sizeof(version),
				  sizeof(version), compare_versions))
			json_append(changed, "{so so sI}", "name", json_of_text(entry->d_name),
				    "folder", json_of_text(path), "size",
				    (json_int_t)status.st_size);
	}
}

void outputs_note(int root, const char *dir, struct buffer *before)
{
	scan(root, dir, before, NULL, NULL);
	buffer_sort(before, sizeof(struct version), compare_versions);
}

json_t *outputs_since(int root, const char *dir, const struct buffer *before)
{
	json_t *changed = json_array();

	scan(root, dir, NULL, before, changed);
	return changed;
}
