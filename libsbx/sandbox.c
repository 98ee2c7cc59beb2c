/* The library's sandboxes. */
#include "libsbx/client.h"

#include <inttypes.h>

#include "version.h"

const char *sbx_version(void)
{
	return SBX_VERSION;
}

char *sbx_host_describe(struct sbx_error *err)
{
	auto_message answer = { 0 };
	auto_fd connection = connection_start_helper(
		"sbx-supervisor", &(struct message){ REQUEST_PROBE }, &answer, err);

	return connection < 0 ? NULL : text_from(&answer, err);
}

static int take_hello(struct sbx_sandbox *sandbox, const struct message *answer,
		      struct sbx_error *err)
{
	const struct control_hello *hello = message_body(answer, struct control_hello);

	if (!hello)
		return fail(err, EBADMSG, "the sandbox gave a malformed answer");
	memcpy(sandbox->id.text, hello->id, SANDBOX_ID_LENGTH);
	sandbox->output_bytes = hello->output_bytes;
	return 0;
}

static int start(struct sbx_sandbox *sandbox, const struct buffer *packed, unsigned flags,
		 struct sbx_error *err)
{
	auto_message answer = { 0 };

	if (packed->failed)
		return fail_memory(err);
	sandbox->persistent = flags & CREATE_PERSISTENT;
	if (sandbox->persistent && (sandbox->state = state_open(err)) < 0)
		return -1;

	auto_fd connection = connection_start_helper(
		"sbx-supervisor",
		&(struct message){ REQUEST_CREATE, flags, packed->data, packed->size }, &answer,
		err);

	if (connection < 0 || take_hello(sandbox, &answer, err) < 0)
		return -1;
	connection_release(sandbox, &connection);
	sandbox->creator = flags & CREATE_DETACHED ? 0 : getpid();
	return 0;
}

struct sbx_sandbox *sandbox_open(const struct sbx_policy *policy, struct creation creation,
				 struct sbx_error *err)
{
	auto_buffer packed = { 0 };

	strings_add(&packed, creation.name ? creation.name : "");
	strings_add(&packed, creation.parent ? creation.parent : "");
	for (const char *const *labels = creation.labels; labels && *labels; labels++) {
		if (!**labels)
			return fail_null(fail(err, EINVAL, "a label is empty"));
		strings_add(&packed, *labels);
	}
	strings_add(&packed, "");
	if (policy)
		policy_pack(&policy->policy, &packed);

	struct sbx_sandbox *sandbox = connection_new_handle(err);

	if (sandbox && start(sandbox, &packed, creation.flags, err) == 0)
		return sandbox;
	sbx_sandbox_free(sandbox);
	return NULL;
}

struct sbx_sandbox *sbx_sandbox_create(const struct sbx_policy *policy, const char *name,
				       const char *const *labels, unsigned flags,
				       struct sbx_error *err)
{
	if (flags & ~(unsigned)SBX_DETACHED)
		return fail_null(fail(err, EINVAL, "unknown flags %#x", flags));
	return sandbox_open(policy,
			    (struct creation){ CREATE_PERSISTENT | (flags ? CREATE_DETACHED : 0),
					       name, labels },
			    err);
}

struct sbx_sandbox *sbx_sandbox_attach(const char *id, struct sbx_error *err)
{
	struct sbx_sandbox *sandbox = connection_find(id, err);
	auto_message answer = { 0 };

	if (sandbox &&
	    connection_ask(sandbox, &(struct message){ REQUEST_HELLO }, &answer, err) == 0 &&
	    take_hello(sandbox, &answer, err) == 0)
		return sandbox;
	sbx_sandbox_free(sandbox);
	return NULL;
}

void sbx_sandbox_free(struct sbx_sandbox *sandbox)
{
	if (!sandbox)
		return;
	if (sandbox->creator == getpid())
		sbx_sandbox_kill(sandbox, &(struct sbx_error){ 0 });
	while (sandbox->idle_count)
		close(sandbox->idle[--sandbox->idle_count]);
	fd_close(&sandbox->state);
	free(sandbox);
}

const char *sbx_sandbox_id(const struct sbx_sandbox *sandbox)
{
	return sandbox->id.text;
}

static bool has_labels(const json_t *record, const char *const *labels)
{
	for (; labels && *labels; labels++) {
		const char *equals = strchrnul(*labels, '=');
		const char *value = json_string_value(json_object_getn(
			json_object_get(record, "labels"), *labels, (size_t)(equals - *labels)));

		if (!value || (*equals && strcmp(value, equals + 1) != 0))
			return false;
	}
	return true;
}

static int compare_ages(const void *left, const void *right)
{
	double a = json_number_value(json_object_get(*(json_t *const *)left, "created"));
	double b = json_number_value(json_object_get(*(json_t *const *)right, "created"));

	return (a > b) - (a < b);
}

json_t *sandbox_list(const char *const *labels, struct sbx_error *err)
{
	auto_fd state = state_open(err);
	json_auto_t *all = state < 0 ? NULL : state_list(state, err);
	if (all && stored_add_kept(all, err) < 0)
		return NULL;

	auto_free json_t **chosen = all ? calloc(json_array_size(all) + 1, sizeof(json_t *)) : NULL;
	size_t index, count = 0;
	json_t *record;

	if (!chosen)
		return all ? fail_null(fail_memory(err)) : NULL;
	json_array_foreach(all, index, record)
		if (has_labels(record, labels))
			chosen[count++] = record;
	qsort(chosen, count, sizeof(json_t *), compare_ages);

	json_t *sorted = json_array();

	for (index = 0; index < count; index++)
		json_array_append(sorted, chosen[index]);
	return sorted ? sorted : fail_null(fail_memory(err));
}

char *sbx_sandbox_list(const char *const *labels, struct sbx_error *err)
{
	json_auto_t *list = sandbox_list(labels, err);
	char *text = list ? json_dumps(list, JSON_INDENT(2) | JSON_REAL_PRECISION(14)) : NULL;

	return text || !list ? text : fail_null(fail_memory(err));
}

char *sbx_sandbox_inspect(struct sbx_sandbox *sandbox, struct sbx_error *err)
{
	auto_message answer = { 0 };

	if (connection_ask(sandbox, &(struct message){ REQUEST_INSPECT }, &answer, err) < 0)
		return NULL;
	return text_from(&answer, err);
}

int sbx_sandbox_pause(struct sbx_sandbox *sandbox, struct sbx_error *err)
{
	return connection_ask(sandbox, &(struct message){ REQUEST_PAUSE, true }, NULL, err);
}

int sbx_sandbox_resume(struct sbx_sandbox *sandbox, struct sbx_error *err)
{
	return connection_ask(sandbox, &(struct message){ REQUEST_PAUSE, false }, NULL, err);
}

int sbx_sandbox_kill(struct sbx_sandbox *sandbox, struct sbx_error *err)
{
	if (connection_ask(sandbox, &(struct message){ REQUEST_KILL }, NULL, err) == 0)
		return 0;
	return err->code == SBX_ERROR_UNKNOWN || err->code == SBX_ERROR_EXPIRED ? 0 : -1;
}

struct sbx_policy *sbx_sandbox_policy(struct sbx_sandbox *sandbox, struct sbx_error *err)
{
	auto_message answer = { 0 };

	if (connection_ask(sandbox, &(struct message){ REQUEST_POLICY }, &answer, err) < 0)
		return NULL;

	struct buffer packed = message_strings(&answer, 0);
	struct sbx_policy *policy = sbx_policy_new(err);

	if (policy && policy_unpack(&policy->policy, &packed, err) == 0) {
		policy->revision = answer.id;
		return policy;
	}
	sbx_policy_free(policy);
	return NULL;
}

int sbx_sandbox_update(struct sbx_sandbox *sandbox, const struct sbx_policy *policy,
		       struct sbx_error *err)
{
	auto_buffer packed = { 0 };

	policy_pack(&policy->policy, &packed);
	if (packed.failed)
		return fail_memory(err);
	return connection_ask(
		sandbox,
		&(struct message){ REQUEST_UPDATE, policy->revision, packed.data, packed.size },
		NULL, err);
}

int sandbox_change(struct sbx_sandbox *sandbox, policy_editor *edit, void *context,
		   struct sbx_error *err)
{
	int status;

	do {
		struct sbx_policy *policy = sbx_sandbox_policy(sandbox, err);

		if (!policy)
			return -1;
		status = edit(&policy->policy, context, err) < 0
				 ? -1
				 : sbx_sandbox_update(sandbox, policy, err);
		sbx_policy_free(policy);
	} while (status < 0 && err->code == EAGAIN);
	return status;
}

static int edit_lifetime(struct policy *policy, void *text, struct sbx_error *err)
{
	return policy_add(policy, KEY_LIFETIME, text, NULL, err);
}

int sbx_sandbox_set_lifetime(struct sbx_sandbox *sandbox, uint64_t ms, struct sbx_error *err)
{
	char text[32] = "none";

	if (ms)
		snprintf(text, sizeof(text), "%" PRIu64 "ms", ms);
	return sandbox_change(sandbox, edit_lifetime, text, err);
}
