/* A persistent sandbox as a whole: its record, its clocks, and changes to its policy. */
#include "runtime/server/manage.h"

#include "runtime/policy/paths.h"
#include "runtime/supervisor/audit.h"
#include "runtime/supervisor/ports.h"
#include "runtime/supervisor/questions.h"
#include "runtime/supervisor/status.h"
#include "runtime/supervisor/widen.h"

enum { MAX_LABELS = 64, MAX_LABEL_BYTES = 1024 };

static void expire(struct server *server, enum key key, const char *how)
{
	print_into(server->reason, "%s %s (%s)", how,
		   text_of_ms(policy_number(&server->policy, key)).text, policy_keys[key].name);
	server->ending = true;
}

static void expire_idle(struct watch *timer)
{
	expire(CONTAINER_OF(timer, struct server, idle), KEY_IDLE, "it was idle for");
}

static void expire_lifetime(struct watch *timer)
{
	expire(CONTAINER_OF(timer, struct server, lifetime), KEY_LIFETIME,
	       "it reached its lifetime of");
}

/* A paused sandbox is not idle: whoever paused it means to come back. */
void manage_note_activity(struct server *server)
{
	bool busy = server->sandbox.running_count > server->contexts.resting_count ||
		    server->sandbox.paused || server->install.channel.fd >= 0;

	if (server->sandbox.plan.purpose.persistent)
		timer_set(&server->idle, busy ? 0 : policy_number(&server->policy, KEY_IDLE));
}

static int start_lifetime(struct server *server, struct sbx_error *err)
{
	uint64_t ms = policy_number(&server->policy, KEY_LIFETIME);

	server->expires_us = ms ? clock_now_us() + ms * 1000 : 0;
	return timer_set(&server->lifetime, ms) < 0 ? fail_errno(err, "set the lifetime") : 0;
}

static json_t *read_labels(const struct buffer *labels, struct sbx_error *err)
{
	json_auto_t *object = json_object();

	for_each_string(label, labels) {
		const char *equals = strchrnul(label, '=');

		if (equals == label || strlen(label) > MAX_LABEL_BYTES ||
		    json_object_size(object) == MAX_LABELS ||
		    json_object_setn_new(object, label, (size_t)(equals - label),
					 json_string(equals + (*equals != '\0'))) < 0)
			return fail_null(fail(
				err, EINVAL,
				"'%.100s': a sandbox has up to 64 labels, each KEY=VALUE in up to 1024 bytes of UTF-8",
				label));
	}
	return json_incref(object);
}

static json_t *list_cgroups(struct server *server)
{
	json_t *paths = json_array();

	for (int i = 0; i < CGROUP_CONTROLLERS; i++)
		if (server->sandbox.cgroup.parents[i] >= 0)
			json_array_append_new(
				paths, json_sprintf("%s/%s", server->sandbox.plan.cgroup.parents[i],
						    server->sandbox.cgroup.name));
	return paths;
}

int manage_begin(struct server *server, const struct buffer *labels, struct sbx_error *err)
{
	struct record *record = &server->sandbox.entry.record;

	server->idle = watch_of(server->loop, -1, expire_idle);
	server->lifetime = watch_of(server->loop, -1, expire_lifetime);
	record->cgroups = list_cgroups(server);
	if (!(record->labels = read_labels(labels, err)) || manage_publish(server, err) < 0)
		return -1;
	if (timer_set(&server->idle, policy_number(&server->policy, KEY_IDLE)) < 0)
		return fail_errno(err, "set the idle time");
	return start_lifetime(server, err);
}

int manage_publish(struct server *server, struct sbx_error *err)
{
	struct sbx_error why;
	int listener = -1, status = registry_publish(&server->sandbox.entry, &listener, &why);

	if (listener >= 0) {
		watch_close(&server->listener);
		server->listener.fd = listener;
		if (watch_set(&server->listener, EPOLLIN) < 0)
			status = fail_errno(&why, "watch the control socket");
	}
	if (status < 0 && !err)
		sandbox_note_error(&server->sandbox, &why);
	return status < 0 && err ? fail_as(err, &why) : status;
}

int manage_hello(struct client *client, UNUSED struct message *request, struct sbx_error *err)
{
	struct control_hello hello = { policy_number(&client->server->policy, KEY_OUTPUT),
				       client->server->sandbox.entry.record.id };

	if (channel_post(client->watch.fd, REPLY_DONE, BODY_OF(hello)) < 0)
		return fail_errno(err, "send the sandbox's id");
	return 0;
}

/* Without its lifetime, so that handing it back restarts that only if it is set again. */
int manage_policy(struct client *client, UNUSED struct message *request, struct sbx_error *err)
{
	struct sbx_policy shown = client->server->policy;
	auto_buffer packed = { 0 };

	shown.settings[KEY_LIFETIME] = (struct setting){ 0 };
	policy_pack(&shown, &packed);
	return packed.failed ? fail_memory(err)
			     : client_reply(client, REPLY_DONE,
					    BODY(control_policy, client->server->policy.revision),
					    .data = packed);
}

static bool differ(const struct setting *old, const struct setting *new)
{
	return old->texts.size != new->texts.size || old->emptied != new->emptied ||
	       (old->texts.size && memcmp(old->texts.data, new->texts.data, old->texts.size) != 0);
}

static int check_update(const struct server *server, const struct sbx_policy *next,
			struct sbx_error *err)
{
	for_each_key(key)
		if (!policy_keys[key].updatable &&
		    differ(&server->policy.settings[key], &next->settings[key]))
			return fail(err, EINVAL, "%s cannot change while a sandbox runs",
				    policy_keys[key].name);
	if (policy_egress(next) == EGRESS_DENY &&
	    next->settings[KEY_ALLOW].texts.size > server->policy.settings[KEY_ALLOW].texts.size)
		return fail(
			err, EINVAL,
			"network.egress is deny, so no rule has any effect; add --network allowlist");
	if (server->sandbox.entry.record.foreground && policy_has(next, KEY_LIFETIME))
		return fail(err, ENOTSUP, "an sbx-run's sandbox lasts as long as its command");
	if (server->sandbox.entry.record.foreground &&
	    differ(&server->policy.settings[KEY_TIMEOUT], &next->settings[KEY_TIMEOUT]))
		return fail(err, ENOTSUP,
			    "a timeout applies to later commands, and an sbx-run has none");
	return 0;
}

static void swap_settings(struct sbx_policy *left, struct sbx_policy *right, bool with_lifetime)
{
	for_each_key(key)
		if (policy_keys[key].updatable && (key != KEY_LIFETIME || with_lifetime)) {
			struct setting held = left->settings[key];

			left->settings[key] = right->settings[key];
			right->settings[key] = held;
		}
}

int manage_update(struct client *client, struct message *request, struct sbx_error *err)
{
	struct server *server = client->server;
	const struct control_policy *base = request->body;
	auto_policy next = { 0 };

	if (base->revision != server->policy.revision)
		return fail(err, EAGAIN,
			    "the sandbox's policy has changed since this copy of it was taken");
	if (policy_unpack(&next, &request->data, err) < 0 || check_update(server, &next, err) < 0 ||
	    paths_resolve(&next, err) < 0)
		return -1;

	bool with_lifetime = policy_has(&next, KEY_LIFETIME);

	swap_settings(&server->policy, &next, with_lifetime);
	if (egress_prepare(&server->sandbox, err) < 0 || ports_publish(&server->sandbox, err) < 0 ||
	    widen_network(&server->sandbox, err) < 0 ||
	    widen_paths(&server->sandbox, &next, err) < 0 ||
	    (with_lifetime && start_lifetime(server, err) < 0)) {
		swap_settings(&server->policy, &next, with_lifetime);
		ports_publish(&server->sandbox, NO_ERROR);
		ports_drop_unlisted(&server->sandbox);
		return -1;
	}
	server->policy.revision++;
	ports_drop_unlisted(&server->sandbox);
	status_write(&server->sandbox);
	audit_write(&server->sandbox, "update",
		    json_pack("{so}", "policy", policy_describe(&server->policy)));
	/* Once the gateway has answered, the old rules' connections are closed. */
	egress_send_rules(&server->sandbox);
	questions_review(&server->sandbox);
	egress_collect(&server->sandbox, REPORT_NOW);
	return client_reply(client, REPLY_DONE);
}

int manage_pause(struct client *client, struct message *request, struct sbx_error *err)
{
	const struct control_pause *wanted = request->body;
	struct sandbox *sandbox = &client->server->sandbox;

	if (sandbox_pause(sandbox, wanted->paused, err) < 0)
		return -1;
	if (sandbox->entry.record.state != RECORD_EXITED)
		sandbox->entry.record.state = sandbox->paused ? RECORD_PAUSED : RECORD_RUNNING;
	return manage_publish(client->server, err) < 0 ? -1 : client_reply(client, REPLY_DONE);
}

/* The answer goes out once everything in the sandbox is dead. */
int manage_kill(struct client *client, UNUSED struct message *request, UNUSED struct sbx_error *err)
{
	watch_set(&client->watch, 0);
	client->server->killer = dup(client->watch.fd);
	server_end(client->server);
	return 0;
}
