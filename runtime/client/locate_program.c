/* How sbx's own programs, which have the library built in, find the supervisor. */
#include "runtime/client/client.h"

#include "runtime/places.h"

int client_find_helper(const char *name, char path[PATH_MAX], struct sbx_error *err)
{
	char prefix[PATH_MAX];

	if (places_prefix(prefix, err) < 0)
		return -1;
	snprintf(path, PATH_MAX, "%s/" HELPERS "/%s", prefix, name);
	return 0;
}
