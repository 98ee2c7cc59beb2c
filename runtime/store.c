/* Keeps the store. Runs in a supervisor, or in sbx-ctl. */
#include "runtime/store.h"

#include <sys/file.h>

#include "base/fd.h"
#include "base/path.h"
#include "base/tree.h"
#include "runtime/places.h"

const char *store_locate(struct arena *arena, struct sbx_error *err)
{
	auto_free char *path = places_store();
	auto_resolved place = { 0 };

	if (!path) {
		error_set(err, ENOENT,
			  "there is nowhere to keep a sandbox's files; set HOME or XDG_DATA_HOME");
		return NULL;
	}
	if (tree_make_folders(arena_printf(arena, "%s/sandboxes", path), 0700) < 0 ||
	    path_resolve(path, &place) < 0) {
		error_set_errno(err, "make the folder %s", path);
		error_advise(err, "set XDG_DATA_HOME to one that you can write");
		return NULL;
	}
	auto_fd checked = places_open_state(place.path, err);

	return checked < 0 ? NULL : arena_printf(arena, "%s", place.path);
}

static int open_sandboxes(const char *store)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/sandboxes", store);
	return open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

/* The shared lock keeps a sweep from taking the folder before its own lock is held. */
int store_claim(const char *store, const char *id, struct sbx_error *err)
{
	auto_fd all = open_sandboxes(store);
	auto_fd folder = all < 0 || flock(all, LOCK_SH) < 0 || mkdirat(all, id, 0700) < 0
				 ? -1
				 : openat(all, id, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (folder < 0 || flock(folder, LOCK_EX) < 0)
		return fail_errno(err, "make a folder in %s", store);
	return fd_take(&folder);
}

void store_release(const char *store, const char *id, int *folder)
{
	auto_fd all = *folder < 0 ? -1 : open_sandboxes(store);

	if (all >= 0)
		tree_remove(all, id);
	fd_close(folder);
}

void store_sweep(const char *store)
{
	auto_fd all = open_sandboxes(store);
	auto_dir dir = all < 0 ? NULL : dir_open(all, ".");

	for (struct dirent *entry; dir && (entry = dir_next(dir));) {
		auto_fd folder = openat(all, entry->d_name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

		if (folder < 0 || flock(all, LOCK_EX | LOCK_NB) < 0)
			continue;

		bool stale = flock(folder, LOCK_EX | LOCK_NB) == 0;

		flock(all, LOCK_UN);
		if (stale)
			tree_remove(all, entry->d_name);
	}
}
