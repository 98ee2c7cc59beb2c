/* The library's sandboxes. */
#include <poll.h>

#include "libsbx/connection.h"
#include "runtime/policy/policy.h"
#include "version.h"

enum { KILL_REPLY_MS = 50 };

const char *sbx_version(void)
{
	return SBX_VERSION;
}

char *sbx_host_describe(struct sbx_error *err)
{
	return connection_ask_text(NULL, MESSAGE(REQUEST_PROBE), err);
}

/* Takes the handle, and returns it if the supervisor has said hello. */
static struct sbx_sandbox *take_hello(struct sbx_sandbox *sandbox, const struct message *reply,
				      struct sbx_error *err)
{
	const struct control_hello *hello = reply ? message_body(reply, control_hello) : NULL;

	if (!hello) {
		sbx_sandbox_free(sandbox);
		return reply ? fail_null(fail_malformed(err)) : NULL;
	}
	memcpy(sandbox->ref.id.text, hello->id.text, SANDBOX_ID_LENGTH);
	sandbox->output_bytes = hello->output_bytes;
	sandbox->greeted = true;
	return sandbox;
}

struct sbx_sandbox *sandbox_open(const struct sbx_policy *policy, struct control_create create,
				 const char *name, const char *const *labels, struct sbx_error *err)
{
	auto_buffer data = { 0 };
	auto_message reply = { 0 };

	if (name && *name && record_check_name(name, err) < 0)
		return NULL;
	print_into(create.name, "%s", name ? name : "");
	strings_add_all(&data, labels);
	create.label_bytes = (uint32_t)data.size;
	if (policy)
		policy_pack(policy, &data);

	struct sbx_sandbox *sandbox = connection_new_handle(err);
	struct message request = { REQUEST_CREATE, BODY_OF(create), .data = data };
	auto_fd connection =
		sandbox ? connection_start_helper(SUPERVISOR, &request, &reply, err) : -1;

	if (!(sandbox = take_hello(sandbox, connection < 0 ? NULL : &reply, err)))
		return NULL;
	registry_refer(sandbox->ref.id, &sandbox->ref);
	sandbox->persistent = create.persistent;
	sandbox->creator = create.detached ? 0 : getpid();
	connection_release(sandbox, &connection);
	return sandbox;
}

struct sbx_sandbox *sbx_sandbox_create(const struct sbx_policy *policy, const char *name,
				       const char *const *labels, unsigned flags,
				       struct sbx_error *err)
{
	if (flags & ~(unsigned)SBX_DETACHED)
		return fail_null(fail(err, EINVAL, "unknown flags %#x", flags));
	return sandbox_open(policy,
			    (struct control_create){ .persistent = true, .detached = flags != 0 },
			    name, labels, err);
}

struct sbx_sandbox *sbx_sandbox_find(const char *id, struct sbx_error *err)
{
	struct sbx_sandbox *sandbox = connection_new_handle(err);

	if (sandbox && (sandbox->persistent = registry_find(id, false, &sandbox->ref, err) == 0))
		return sandbox;
	sbx_sandbox_free(sandbox);
	return NULL;
}

struct sbx_sandbox *sbx_sandbox_attach(const char *id, struct sbx_error *err)
{
	struct sbx_sandbox *sandbox = sbx_sandbox_find(id, err);
	auto_message reply = { 0 };
	bool answered =
		sandbox && connection_ask(sandbox, MESSAGE(REQUEST_HELLO), &reply, err) == 0;

	return take_hello(sandbox, answered ? &reply : NULL, err);
}

void sbx_sandbox_free(struct sbx_sandbox *sandbox)
{
	if (!sandbox)
		return;
	if (sandbox->creator == getpid())
		sbx_sandbox_kill(sandbox, NO_ERROR);
	while (sandbox->idle_count)
		close(sandbox->idle[--sandbox->idle_count]);
	free(sandbox);
}

const char *sbx_sandbox_id(const struct sbx_sandbox *sandbox)
{
	return sandbox->ref.id.text;
}

bool sandbox_has_labels(const struct record *record, const char *const *labels)
{
	for (; labels && *labels; labels++) {
		const char *equals = strchrnul(*labels, '=');
		const char *value = json_string_value(
			json_object_getn(record->labels, *labels, (size_t)(equals - *labels)));

		if (!value || (*equals && strcmp(value, equals + 1) != 0))
			return false;
	}
	return true;
}

char *sbx_sandbox_list(const char *const *labels, struct sbx_error *err)
{
	auto_records records = { 0 };

	if (registry_list(&records, err) < 0)
		return NULL;

	json_t *list = json_array();

	for_each_item(struct record, record, &records)
		if (sandbox_has_labels(record, labels))
			json_array_append_new(list, record_describe(record));
	return json_to_text(list, JSON_PRETTY, err);
}

int sbx_sandbox_each(const char *const *labels,
		     void (*visit)(const struct sbx_summary *summary, void *context), void *context,
		     struct sbx_error *err)
{
	auto_records records = { 0 };

	if (registry_list(&records, err) < 0)
		return -1;
	for_each_item(struct record, each, &records) {
		struct sbx_summary summary = { each->id.text,   record_state_names[each->state],
					       each->name,      each->principal,
					       each->workspace, each->created_ns };

		if (sandbox_has_labels(each, labels))
			visit(&summary, context);
	}
	return 0;
}

char *sbx_sandbox_inspect(struct sbx_sandbox *sandbox, struct sbx_error *err)
{
	return connection_ask_text(sandbox, MESSAGE(REQUEST_INSPECT), err);
}

int sbx_sandbox_pause(struct sbx_sandbox *sandbox, struct sbx_error *err)
{
	return connection_ask(sandbox, MESSAGE(REQUEST_PAUSE, BODY(control_pause, true)), NULL,
			      err);
}

int sbx_sandbox_resume(struct sbx_sandbox *sandbox, struct sbx_error *err)
{
	return connection_ask(sandbox, MESSAGE(REQUEST_PAUSE, BODY(control_pause, false)), NULL,
			      err);
}

/* A request is quicker than signals, and reports errors. A stopped supervisor needs signals. */
int sbx_sandbox_kill(struct sbx_sandbox *sandbox, struct sbx_error *err)
{
	auto_fd connection = connection_send(sandbox, MESSAGE(REQUEST_KILL), err);
	auto_message reply = { 0 };

	if (connection >= 0 && sandbox->persistent &&
	    poll(&(struct pollfd){ connection, POLLIN, 0 }, 1, KILL_REPLY_MS) <= 0 &&
	    registry_stop(&sandbox->ref, err) < 0)
		return -1;
	if ((connection < 0 || connection_receive(sandbox, connection, &reply, err) < 0) &&
	    !sandbox_is_gone(err)) {
		int stopped = sandbox->persistent ? registry_stop(&sandbox->ref, NO_ERROR) : -1;

		/* An error that it ended with is reported, unless it only refused our version. */
		if (stopped < 0 || (!stopped && err->code != SBX_ERROR_VERSION))
			return -1;
	}
	sandbox->creator = 0;
	return 0;
}

struct sbx_policy *sbx_sandbox_policy(struct sbx_sandbox *sandbox, struct sbx_error *err)
{
	struct sbx_policy *policy = sbx_policy_new(err);
	auto_message reply = { 0 };

	if (policy && connection_ask(sandbox, MESSAGE(REQUEST_POLICY), &reply, err) == 0 &&
	    (message_body(&reply, control_policy) ? policy_unpack(policy, &reply.data, err)
						  : fail_malformed(err)) == 0) {
		policy->revision = message_body(&reply, control_policy)->revision;
		return policy;
	}
	sbx_policy_free(policy);
	return NULL;
}

int sbx_sandbox_update(struct sbx_sandbox *sandbox, const struct sbx_policy *policy,
		       struct sbx_error *err)
{
	auto_buffer packed = { 0 };

	policy_pack(policy, &packed);
	return connection_ask(
		sandbox,
		MESSAGE(REQUEST_UPDATE, BODY(control_policy, policy->revision), .data = packed),
		NULL, err);
}

int sbx_sandbox_change(struct sbx_sandbox *sandbox,
		       int (*edit)(struct sbx_policy *policy, void *context, struct sbx_error *err),
		       void *context, struct sbx_error *err)
{
	int status;

	do {
		struct sbx_policy *policy = sbx_sandbox_policy(sandbox, err);

		if (!policy)
			return -1;
		status = edit(policy, context, err) < 0 ? -1
							: sbx_sandbox_update(sandbox, policy, err);
		sbx_policy_free(policy);
	} while (status < 0 && err->code == EAGAIN);
	return status;
}

static int edit_lifetime(struct sbx_policy *policy, void *text, struct sbx_error *err)
{
	return policy_add(policy, KEY_LIFETIME, text, err);
}

int sbx_sandbox_set_lifetime(struct sbx_sandbox *sandbox, uint64_t ms, struct sbx_error *err)
{
	return sbx_sandbox_change(sandbox, edit_lifetime, ms ? text_of_ms(ms).text : "none", err);
}
