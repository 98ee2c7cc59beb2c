/* How sbx's own programs, which have the library built in, find the supervisor. */
#include "libsbx/client.h"

#include "store/paths.h"

int client_find_helper(const char *name, char path[PATH_MAX], struct sbx_error *err)
{
	char prefix[PATH_MAX];

	if (paths_prefix(prefix, err) < 0)
		return -1;
	snprintf(path, PATH_MAX, "%s/" HELPERS "/%s", prefix, name);
	return 0;
}
