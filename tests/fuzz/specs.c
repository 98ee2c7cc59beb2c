/* Package specs and index entries. What is accepted can be nothing but a name in a registry. */
#include <strings.h>

#include "base/scope.h"
#include "runtime/policy/packages.h"
#include "tests/fuzz/fuzz.h"

static void check_accepted(enum ecosystem ecosystem, const char *spec)
{
	static const char *const archives[] = { ".zip", ".whl", ".tar", ".tar.gz", ".tar.bz2",
						".tgz", ".tbz", ".txz", ".tlz",    ".tar.xz" };
	const char *slash = strchr(spec, '/');
	size_t size = strlen(spec);

	assert(size && !strchr("-./~", *spec) && !strpbrk(spec, ":;\\$`&'\"#%"));
	assert(!strstr(spec, "git+"));
	for (const char *at = spec; *at; at++)
		assert(*at > ' ' && *at < 127);
	for (size_t i = 0; i < COUNT(archives); i++)
		assert(size < strlen(archives[i]) ||
		       strcasecmp(spec + size - strlen(archives[i]), archives[i]) != 0);
	if (ecosystem == ECOSYSTEM_PYTHON)
		assert(!strpbrk(spec, "/@"));
	else
		assert(!strstr(spec, "@.") && (*spec == '@') == (slash != NULL) &&
		       slash == strrchr(spec, '/'));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	auto_free char *text = strndup((const char *)data, size);
	struct sbx_error err;
	int served = 0;

	for (enum ecosystem each = 0; each < ECOSYSTEMS; each++) {
		if (package_check_spec(each, text, &err) == 0)
			check_accepted(each, text);
		else
			assert(err.code == EINVAL && !strpbrk(err.message, "\033\n\r"));
		served += package_index_for(text, each) != NULL;
	}
	if (package_check_index(text, &err) == 0)
		assert(served && !strpbrk(text, " \t\r\n"));
	return 0;
}
