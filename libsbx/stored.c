/* Kept changes and images. sbx-store does the work on disk. */
#include "base/fd.h"
#include "libsbx/connection.h"

/* Returns what it printed. */
static char *run_store(const char *const *first, const char *const *more, size_t *size,
		       struct sbx_error *err)
{
	auto_fd output = fd_of_memory("", 0);
	auto_message answer = { 0 };
	auto_buffer words = { 0 };

	strings_add_all(&words, first);
	strings_add_all(&words, more);
	if (output < 0)
		return fail_null(fail_errno(err, "make a request"));

	auto_fd connection = connection_start_helper(
		"sbx-store", MESSAGE(REQUEST_STORE, .data = words, { output }, 1), &answer, err);

	if (connection < 0)
		return NULL;

	char *text =
		lseek(output, 0, SEEK_SET) < 0 ? NULL : fd_read_all(output, SIZE_MAX - 1, size);

	return text ? text : fail_null(fail_errno(err, "read sbx-store's answer"));
}

static int tell_store(const char *const *words, struct sbx_error *err)
{
	auto_free char *output = run_store(words, NULL, NULL, err);

	return output ? 0 : -1;
}

char *sbx_changes_list(const char *id, struct sbx_error *err)
{
	return run_store(WORDS("diff", "--json", "--", id), NULL, NULL, err);
}

char *sbx_changes_patch(const char *id, size_t *size, struct sbx_error *err)
{
	return run_store(WORDS("diff", "--patch", "--", id), NULL, size, err);
}

char *sbx_changes_apply(const char *id, const char *const *paths, struct sbx_error *err)
{
	if (paths && !*paths)
		return fail_null(fail(err, EINVAL, "the list of paths is empty; NULL means all"));
	return run_store(WORDS("apply", "--json", "--", id), paths, NULL, err);
}

char *sbx_changes_force(const char *id, const char *const *paths, struct sbx_error *err)
{
	return run_store(WORDS("apply", "--json", "--force", "--", id), paths, NULL, err);
}

int sbx_changes_discard(const char *id, struct sbx_error *err)
{
	return tell_store(WORDS("discard", "--", id), err);
}

int sbx_image_import(const char *name, const char *source, struct sbx_error *err)
{
	return tell_store(WORDS("image", "import", "--", name, source), err);
}

int sbx_image_pull(const char *reference, struct sbx_error *err)
{
	return tell_store(WORDS("image", "pull", "--", reference), err);
}

char *sbx_image_list(struct sbx_error *err)
{
	return run_store(WORDS("image", "ls", "--json"), NULL, NULL, err);
}

int sbx_image_remove(const char *name, struct sbx_error *err)
{
	return tell_store(WORDS("image", "rm", "--", name), err);
}

char *sbx_image_inspect(const char *name, struct sbx_error *err)
{
	struct store store;
	json_t *record =
		store_find(&store, false, err) < 0 ? NULL : store_read_image(&store, name, err);

	if (!record && err->code == ENOENT)
		error_set(err, ENOENT, "No such image: %s", name);
	return record ? json_to_text(record, JSON_PRETTY, err) : NULL;
}
