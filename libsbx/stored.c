/* The library's kept changes, forks and images. sbx-store does the work on disk. */
#include "libsbx/client.h"

#include <sys/stat.h>

#include "base/fd.h"
#include "base/json.h"
#include "base/text.h"
#include "base/tree.h"
#include "store/paths.h"
#include "store/store.h"

/* Returns what it printed. */
static char *run_store(const char *const *first, const char *const *more, size_t *size,
		       struct sbx_error *err)
{
	auto_fd output = fd_of_memory("", 0);
	auto_message answer = { 0 };
	auto_buffer words = { 0 };

	strings_add_all(&words, first);
	strings_add_all(&words, more);
	if (output < 0 || words.failed)
		return fail_null(fail_errno(err, "make a request"));

	auto_fd connection = connection_start_helper(
		"sbx-store",
		&(struct message){ REQUEST_STORE, 0, words.data, words.size, { output }, 1 },
		&answer, err);

	if (connection < 0)
		return NULL;

	char *text =
		lseek(output, 0, SEEK_SET) < 0 ? NULL : fd_read_all(output, SIZE_MAX - 1, size);

	return text ? text : fail_null(fail_errno(err, "read sbx-store's answer"));
}

static int succeeded(char *output)
{
	int status = output ? 0 : -1;

	free(output);
	return status;
}

char *sbx_changes_list(const char *id, struct sbx_error *err)
{
	return run_store((const char *[]){ "diff", "--json", "--", id, NULL }, NULL, NULL, err);
}

char *sbx_changes_patch(const char *id, size_t *size, struct sbx_error *err)
{
	return run_store((const char *[]){ "diff", "--patch", "--", id, NULL }, NULL, size, err);
}

char *sbx_changes_apply(const char *id, const char *const *paths, struct sbx_error *err)
{
	if (paths && !*paths)
		return fail_null(fail(err, EINVAL, "the list of paths is empty; NULL means all"));
	return run_store((const char *[]){ "apply", "--json", "--", id, NULL }, paths, NULL, err);
}

int sbx_changes_discard(const char *id, struct sbx_error *err)
{
	return succeeded(run_store((const char *[]){ "discard", "--", id, NULL }, NULL, NULL, err));
}

int sbx_image_import(const char *name, const char *source, struct sbx_error *err)
{
	return succeeded(run_store((const char *[]){ "image", "import", "--", name, source, NULL },
				   NULL, NULL, err));
}

int sbx_image_pull(const char *reference, struct sbx_error *err)
{
	return succeeded(run_store((const char *[]){ "image", "pull", "--", reference, NULL }, NULL,
				   NULL, err));
}

char *sbx_image_list(struct sbx_error *err)
{
	return run_store((const char *[]){ "image", "ls", "--json", NULL }, NULL, NULL, err);
}

int sbx_image_remove(const char *name, struct sbx_error *err)
{
	return succeeded(
		run_store((const char *[]){ "image", "rm", "--", name, NULL }, NULL, NULL, err));
}

int stored_find(const char *wanted, struct sandbox_id *id, struct sbx_error *err)
{
	auto_fd state = state_open(err);

	if (state < 0)
		return -1;

	int status = state_find(state, wanted, id, err);

	if (status == 0 || err->code != SBX_ERROR_UNKNOWN)
		return status;

	json_auto_t *records = store_list(err);
	const json_t *record;
	size_t index, count = 0;

	if (!records)
		return -1;
	json_array_foreach(records, index, record)
		if (*wanted && (!strcmp(json_text_in(record, "name", ""), wanted) ||
				!strncmp(json_text_in(record, "id", ""), wanted, strlen(wanted)))) {
			snprintf(id->text, sizeof(id->text), "%s", json_text_in(record, "id", ""));
			count++;
		}
	if (count > 1)
		return fail(err, EINVAL,
			    "%zu sandboxes with changes answer to %s; give an id from `sbx-ctl ls`",
			    count, wanted);
	return count ? 0 : fail(err, SBX_ERROR_UNKNOWN, "there is no sandbox '%.100s'", wanted);
}

/* In the form of a running sandbox's record. */
int stored_add_kept(json_t *list, struct sbx_error *err)
{
	json_auto_t *records = store_list(err);
	json_t *record;
	size_t index;

	json_array_foreach(records, index, record) {
		auto_free char *workspace = strdup(json_text_in(record, "workspace", ""));

		if (!workspace || json_is_true(json_object_get(record, "live")) ||
		    !json_is_true(json_object_get(record, "changed")))
			continue;
		text_decode_percents(workspace, strlen(workspace), workspace);
		json_array_append_new(
			list,
			json_pack("{ss sO? sO? s{} sf so ss}", "id", json_text_in(record, "id", ""),
				  "principal", json_object_get(record, "principal"), "name",
				  json_object_get(record, "name"), "labels", "created",
				  json_number_value(json_object_get(record, "created_ns")) / 1e9,
				  "workspace", json_of_text(workspace), "state", "changes"));
	}
	return records ? 0 : -1;
}

static struct sbx_policy *read_kept_policy(const char *id, struct sbx_error *err)
{
	auto_free char *store = paths_store();
	char path[PATH_MAX];
	struct buffer packed = { 0 };

	snprintf(path, sizeof(path), "%s/sandboxes/%s/" STORE_POLICY, store ? store : "", id);

	auto_fd file = open(path, O_RDONLY | O_CLOEXEC);
	auto_free char *bytes = packed.data =
		file < 0 ? NULL : fd_read_all(file, MESSAGE_MAX_BYTES, &packed.size);

	/* Without one, the error still says why the sandbox does not answer. */
	struct sbx_policy *policy = bytes ? sbx_policy_new(err) : NULL;

	if (policy && policy_unpack(&policy->policy, &packed, err) == 0)
		return policy;
	sbx_policy_free(policy);
	return NULL;
}

struct scratch_copy {
	struct sbx_sandbox *from;
	struct file_batch *to;
	const char *dir;
	int depth;
	struct sbx_error *err;
};

static int copy_listed(const struct sbx_entry *entry, int file, void *context)
{
	struct scratch_copy copy = *(struct scratch_copy *)context;
	auto_buffer path = { 0 };

	buffer_printf(&path, "%s/%s", copy.dir, entry->name);
	if (path.failed || ++copy.depth > TREE_MAX_DEPTH)
		return fail(copy.err, ELOOP, "the workspace is more than %d directories deep",
			    TREE_MAX_DEPTH);
	copy.dir = path.data;
	if (entry->link)
		return batch_make_symlink(copy.to, path.data, entry->link, copy.err);
	if (S_ISDIR(entry->mode))
		return batch_make_dir(copy.to, path.data, entry->mode | S_IRWXU, copy.err) < 0
			       ? -1
			       : file_list_opened(copy.from, path.data, copy_listed, &copy,
						  copy.err);
	return file < 0 ? 0 : batch_upload(copy.to, path.data, file, entry->mode & 0777, copy.err);
}

/* A scratch workspace is in the sandbox's memory, so it goes by way of the file operations. */
static int copy_scratch(struct sbx_sandbox *from, struct sbx_sandbox *to, const char *at,
			struct sbx_error *err)
{
	struct file_batch batch = { to };
	int status = file_list_opened(from, at, copy_listed,
				      &(struct scratch_copy){ from, &batch, at, 0, err }, err);

	return batch_flush(&batch, err) < 0 ? -1 : status;
}

static struct sbx_sandbox *fork_from(struct sbx_sandbox *parent, struct sbx_policy *policy,
				     struct creation creation, struct sbx_error *err)
{
	uint64_t mode = policy_number(&policy->policy, KEY_WORKSPACE_MODE);
	const char *at = policy_text(&policy->policy, KEY_WORKSPACE_AT);

	if (mode == WORKSPACE_RW)
		return fail_null(fail(
			err, ENOTSUP,
			"a fork would share this sandbox's writable workspace; make it with --workspace-mode cow"));
	policy_unset(&policy->policy, KEY_PUBLISH);

	struct sbx_sandbox *child = sandbox_open(policy, creation, err);

	at = at ? at : SCRATCH_AT;
	if (!child || mode != WORKSPACE_SCRATCH || copy_scratch(parent, child, at, err) == 0)
		return child;
	sbx_sandbox_kill(child, &(struct sbx_error){ 0 });
	sbx_sandbox_free(child);
	return NULL;
}

struct sbx_sandbox *sbx_sandbox_fork(const char *id, const char *name, const char *const *labels,
				     unsigned flags, struct sbx_error *err)
{
	struct sandbox_id found;
	struct sbx_sandbox *parent =
		stored_find(id, &found, err) < 0 ? NULL : connection_find(found.text, err);
	struct sbx_policy *policy = parent ? sbx_sandbox_policy(parent, err) : NULL;

	if (parent && !policy && (err->code == SBX_ERROR_UNKNOWN || err->code == SBX_ERROR_EXPIRED))
		policy = read_kept_policy(found.text, err);

	struct creation creation = { CREATE_PERSISTENT |
					     (flags & SBX_DETACHED ? CREATE_DETACHED : 0),
				     name, labels, found.text };
	struct sbx_sandbox *child = policy ? fork_from(parent, policy, creation, err) : NULL;

	sbx_policy_free(policy);
	sbx_sandbox_free(parent);
	return child;
}
