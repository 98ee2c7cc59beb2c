/*
 * The reader of git's configuration. It is compiled in here with a placeholder for file_read, so
 * that no include leads to a file of the host's: every file named "config" holds the input.
 */
#include "base/fd.h"
#include "tests/fuzz/fuzz.h"

static const uint8_t *input;
static size_t input_size, reads;

static char *read_input(UNUSED int dir, const char *path, UNUSED size_t max)
{
	errno = ENOENT;
	reads++;
	return strcmp(strrchr(path, '/'), "/config") ? NULL
						     : strndup((const char *)input, input_size);
}

#define file_read read_input
#include "runtime/plan/gitconfig.c" /* NOLINT(bugprone-suspicious-include) */

/* The planner's, without its record of failures. */
bool view_found(UNUSED struct view *view, int status, UNUSED const char *path)
{
	return status >= 0;
}

static void found(UNUSED struct git_reader *reader, const char *name, const char *value)
{
	assert(strchr(name, '.') && !strchr(name, '\n'));
	for (const char *at = name; *at; at++)
		assert(!isupper((unsigned char)*at));
	assert(strcmp(name, "include.path") ? strlen(value) < input_size : *value == '/');
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct plan plan = { .home = "/home/a" };
	struct view view = { &plan, &plan.arena };
	struct git_reader reader = { &view, "/home/a/work/.git", found };

	input = data;
	input_size = size;
	reads = 0;
	git_read_config(&reader, "/home/a/work/.git/config");
	assert(reads <= MAX_FILES);
	arena_free(&plan.arena);
	return 0;
}
