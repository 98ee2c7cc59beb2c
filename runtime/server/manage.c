/* A persistent sandbox as a whole: its record, its clocks, and changes to its policy. */
#include "runtime/server/server.h"

#include <signal.h>
#include <time.h>

#include "base/json.h"
#include "base/text.h"

enum {
	MAX_LABELS = 64,
	MAX_LABEL_BYTES = 1024
};

static void expire(struct server *server, enum key key, const char *how)
{
	snprintf(server->reason, sizeof(server->reason), "%s %s (%s)", how,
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

/* Whoever paused it means to come back. */
void manage_note_activity(struct server *server)
{
	bool busy = server->sandbox.task_count > server->resting_contexts ||
		    server->sandbox.paused || server->install.channel.fd >= 0;

	if (server->plan.purpose.persistent)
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
					 json_string(equals + (*equals != '\0'))) < 0) {
			error_set(
				err, EINVAL,
				"'%.100s': a sandbox has up to 64 labels, each KEY=VALUE in up to 1024 bytes of UTF-8",
				label);
			return NULL;
		}
	}
	return json_incref(object);
}

static json_t *list_cgroups(struct server *server)
{
	json_t *paths = json_array();

	for (int i = 0; i < CGROUP_CONTROLLERS; i++)
		if (server->sandbox.cgroup.parents[i] >= 0)
			json_array_append_new(paths,
					      json_sprintf("%s/%s", server->plan.cgroup.parents[i],
							   server->sandbox.cgroup.name));
	return paths;
}

static int write_record(struct server *server, struct sbx_error *err)
{
	json_object_set_new(server->record, "state",
			    json_string(server->exited           ? "exited"
					: server->sandbox.paused ? "paused"
								 : "running"));
	return state_write(server->state, server->sandbox.id, server->record, &server->lock, err);
}

void manage_note_exit(struct server *server, int status)
{
	server->exited = true;
	if (server->lock < 0 || server->sandbox.lost)
		return;
	init_channel_post(&server->sandbox, INIT_SIGNAL_ALL, WITH_BODY((int){ SIGKILL }));
	json_object_set_new(server->record, "status", json_integer(status));
	write_record(server, &(struct sbx_error){ 0 });
}

/* The record comes first: a name or a socket without one would be taken for a dead sandbox's. */
int manage_register(struct server *server, const char *name, const struct buffer *labels,
		    struct sbx_error *err)
{
	const char *id = server->sandbox.id;
	json_t *labelled = read_labels(labels, err);
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	server->idle = watch_of(server->loop, -1, expire_idle);
	server->lifetime = watch_of(server->loop, -1, expire_lifetime);
	server->listener = watch_of(server->loop, -1, clients_accept);
	if (!labelled)
		return -1;
	server->record =
		json_pack("{ss so so ss? so si sf so so}", "id", id, "image",
			  json_of_text(policy_text(&server->policy, KEY_IMAGE)), "principal",
			  json_of_text(policy_text(&server->policy, KEY_PRINCIPAL)), "name",
			  *name ? name : NULL, "labels", labelled, "pid", getpid(), "created",
			  (double)now.tv_sec + (double)now.tv_nsec / 1e9, "workspace",
			  json_of_text(server->plan.workspace), "cgroups", list_cgroups(server));
	if (!server->record)
		return fail_memory(err);
	if ((server->state = state_open(err)) < 0 || write_record(server, err) < 0 ||
	    (*name && state_claim_name(server->state, name, id, err) < 0) ||
	    (server->listener.fd = state_listen(server->state, id, err)) < 0)
		return -1;
	if (watch_set(&server->listener, EPOLLIN) < 0 ||
	    timer_set(&server->idle, policy_number(&server->policy, KEY_IDLE)) < 0)
		return fail_errno(err, "watch the control socket");
	return start_lifetime(server, err);
}

int manage_hello(struct client *client, UNUSED struct message *request,
		 UNUSED struct sbx_error *err)
{
	struct control_hello hello = { policy_number(&client->server->policy, KEY_OUTPUT) };

	memcpy(hello.id, client->server->sandbox.id, SANDBOX_ID_LENGTH);
	client_answer(client, REPLY_DONE, WITH_BODY(hello));
	return 0;
}

int manage_inspect(struct client *client, UNUSED struct message *request, struct sbx_error *err)
{
	struct server *server = client->server;
	struct sandbox *sandbox = &server->sandbox;
	json_auto_t *whole = json_copy(server->record);
	struct cgroup_usage usage = cgroup_read_usage(&sandbox->cgroup);
	uint64_t now_us = clock_now_us(),
		 left_us = server->expires_us > now_us ? server->expires_us - now_us : 0;

	egress_collect(sandbox, REPORT_NOW);
	json_object_update_new(whole, result_describe_activity(&sandbox->total));
	json_object_update_new(
		whole,
		json_pack("{so so s{sf so} so so}", "workspace_at",
			  json_of_text(server->plan.workspace_at), "expires_in_ms",
			  server->expires_us ? json_integer((json_int_t)(left_us / 1000))
					     : json_null(),
			  "usage", "cpu_ms",
			  (double)(usage.cpu_us ? usage.cpu_us : sandbox->total.summary.cpu_us) /
				  1000,
			  "peak_memory_bytes",
			  usage.peak_bytes ? json_integer((json_int_t)usage.peak_bytes)
					   : json_null(),
			  "tasks", jobs_describe(server), "policy",
			  policy_describe(&server->policy)));

	auto_free char *text = json_dumps(whole, JSON_INDENT(2) | JSON_REAL_PRECISION(14));

	if (!text)
		return fail_memory(err);
	client_answer(client, REPLY_DONE, .data = text, strlen(text));
	return 0;
}

/* Without its lifetime, so that handing it back restarts that only if it is set again. */
int manage_policy(struct client *client, UNUSED struct message *request, struct sbx_error *err)
{
	struct policy shown = client->server->policy;
	auto_buffer packed = { 0 };

	shown.settings[KEY_LIFETIME] = (struct setting){ 0 };
	policy_pack(&shown, &packed);
	if (packed.failed)
		return fail_memory(err);
	client_answer(client, REPLY_DONE, client->server->revision, packed.data, packed.size);
	return 0;
}

static bool differ(const struct setting *old, const struct setting *new)
{
	return old->texts.size != new->texts.size || old->emptied != new->emptied ||
	       (old->texts.size && memcmp(old->texts.data, new->texts.data, old->texts.size) != 0);
}

static int check_update(const struct server *server, const struct policy *next,
			struct sbx_error *err)
{
	for (int key = 0; key < KEY_COUNT; key++)
		if (!policy_keys[key].updatable &&
		    differ(&server->policy.settings[key], &next->settings[key]))
			return fail(err, EINVAL, "%s cannot change while a sandbox runs",
				    policy_keys[key].name);
	if (server->plan.egress == EGRESS_DENY &&
	    (plan_egress(next) != EGRESS_DENY ||
	     differ(&server->policy.settings[KEY_ALLOW], &next->settings[KEY_ALLOW])))
		return fail(
			err, ENOTSUP,
			"this sandbox was made with egress denied, so it has no network and cannot gain one; make one with --network allowlist");
	return 0;
}

static void swap_settings(struct policy *left, struct policy *right, bool with_lifetime)
{
	for (int key = 0; key < KEY_COUNT; key++)
		if (policy_keys[key].updatable && (key != KEY_LIFETIME || with_lifetime)) {
			struct setting held = left->settings[key];

			left->settings[key] = right->settings[key];
			right->settings[key] = held;
		}
}

int manage_update(struct client *client, struct message *request, struct sbx_error *err)
{
	struct server *server = client->server;
	struct buffer packed = message_strings(request, 0);
	auto_policy next = { 0 };

	if (request->id != server->revision)
		return fail(err, EAGAIN,
			    "the sandbox's policy has changed since this copy of it was taken");
	if (policy_unpack(&next, &packed, err) < 0 || check_update(server, &next, err) < 0)
		return -1;

	bool with_lifetime = policy_has(&next, KEY_LIFETIME);

	swap_settings(&server->policy, &next, with_lifetime);
	if (egress_prepare(&server->sandbox, err) < 0 || ports_publish(&server->sandbox, err) < 0 ||
	    (with_lifetime && start_lifetime(server, err) < 0)) {
		swap_settings(&server->policy, &next, with_lifetime);
		ports_publish(&server->sandbox, &(struct sbx_error){ 0 });
		return -1;
	}
	server->revision++;
	if (audit_is_on(&server->sandbox))
		audit_note(&server->sandbox, "update",
			   json_pack("{so}", "policy", policy_describe(&server->policy)));
	/* Once the gateway has answered, the old rules' connections are closed. */
	egress_send_rules(&server->sandbox);
	egress_collect(&server->sandbox, REPORT_NOW);
	client_answer(client, REPLY_DONE);
	return 0;
}

int manage_pause(struct client *client, struct message *request, struct sbx_error *err)
{
	if (sandbox_pause(&client->server->sandbox, request->id, err) < 0 ||
	    write_record(client->server, err) < 0)
		return -1;
	client_answer(client, REPLY_DONE);
	return 0;
}

/* The answer goes out once everything in the sandbox is dead. */
int manage_kill(struct client *client, UNUSED struct message *request, UNUSED struct sbx_error *err)
{
	watch_set(&client->watch, 0);
	client->server->killer = dup(client->watch.fd);
	client->server->ending = true;
	return 0;
}

/* If this fails, the descriptor closes unanswered, which tells the client. */
int manage_file(struct client *client, struct message *request, UNUSED struct sbx_error *err)
{
	struct message forwarded = *request;

	forwarded.type = INIT_FILE;
	init_channel_send(&client->server->sandbox, &forwarded);
	return 0;
}
