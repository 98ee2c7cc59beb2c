/* How the shared library finds its supervisor: in the nearest libexec above the library itself. */
#include "libsbx/connection.h"

#include <dlfcn.h>

#include "base/path.h"

enum { MAX_LEVELS = 3 }; /* as from PREFIX/lib/x86_64-linux-gnu */

int connection_find_helper(const char *name, char path[PATH_MAX], struct sbx_error *err)
{
	static const char anchor;
	char origin[PATH_MAX], dir[PATH_MAX];
	Dl_info library;
	void *handle;

	/* The loader saved this directory at load time, so a later chdir does not matter. */
	if (!dladdr1(&anchor, &library, &handle, RTLD_DL_LINKMAP) ||
	    dlinfo(handle, RTLD_DI_ORIGIN, origin) < 0 || !realpath(origin, dir))
		return fail(err, ENOENT, "cannot find the directory that holds libsbx");
	for (int level = 0; level < MAX_LEVELS && *dir; level++) {
		*strrchr(dir, '/') = '\0';
		snprintf(path, PATH_MAX, "%s/" HELPERS "/%s", dir, name);
		if (access(path, X_OK) == 0)
			return 0;
	}
	return fail(err, ENOENT, "cannot find " HELPERS "/%s above %s; install sbx whole", name,
		    origin);
}
