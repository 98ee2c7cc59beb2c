/*
 * Installs packages. A child of the supervisor copies the package directory, runs the installer on
 * the copy in a one-off sandbox of its own, and on success swaps the two. That sandbox alone can
 * reach the index, and it sees nothing of the workspace. One install runs at a time.
 */
#include "runtime/server/server.h"

#include <signal.h>
#include <sys/socket.h>

#include "base/fd.h"
#include "base/path.h"
#include "base/process.h"
#include "base/tree.h"
#include "libsbx/streams.h"
#include "runtime/policy/packages.h"
#include "store/store.h"

#define STAGE "stage"

static const enum key inherited[] = {
	KEY_HIDE,      KEY_ALLOW_PRIVATE, KEY_PROXY,         KEY_MEMORY, KEY_CPUS,
	KEY_PIDS,      KEY_DISK,          KEY_CGROUP_PARENT, KEY_OUTPUT, KEY_ENV,
	KEY_PRINCIPAL, KEY_USER,          KEY_AUDIT,         KEY_STRICT, KEY_IMAGE,
};

struct installer {
	const struct server *server;
	enum ecosystem ecosystem;
	struct policy policy;
	struct plan plan;
	struct sandbox sandbox;
	struct streams streams;
	struct task task;
	struct watch supervisor;
	size_t output_room;
};

/* A program that a sandbox planted on PATH must not get the installer's network. */
static void drop_untrusted_path(const struct plan *plan)
{
	const char *path = getenv("PATH");
	auto_free char *entries = strdup(path ? path : "");
	auto_buffer kept = { 0 };

	for (char *rest = entries, *entry; (entry = strsep(&rest, ":"));)
		if (*entry == '/' && plan_trusts(plan, entry))
			buffer_printf(&kept, "%s%s", kept.size ? ":" : "", entry);
	setenv("PATH", kept.data ? kept.data : "/usr/local/bin:/usr/bin:/bin", 1);
}

static int make_policy(struct installer *installer, struct sbx_error *err)
{
	const struct policy *own = &installer->server->policy;
	struct policy *policy = &installer->policy;

	for (size_t i = 0; i < COUNT(inherited); i++)
		for_each_string(text, policy_list(own, inherited[i]))
			if (policy_add(policy, inherited[i], text, NULL, err) < 0)
				return -1;
	if (policy_add(policy, KEY_WORKSPACE_MODE, "scratch", NULL, err) < 0 ||
	    policy_add(policy, KEY_TIMEOUT, policy_text(own, KEY_INSTALL_TIMEOUT), NULL, err) < 0)
		return -1;
	return indexes_grant(&installer->server->plan, (int)installer->ecosystem, policy, err);
}

static int pack_command(struct installer *installer, const struct message *request,
			struct buffer *packed, struct sbx_error *err)
{
	uint64_t asked_ms = ((const struct command_header *)request->data)->timeout_ms;
	uint64_t max_ms = policy_number(&installer->policy, KEY_TIMEOUT);
	struct command_header header = { .timeout_ms =
						 max_ms && asked_ms > max_ms ? max_ms : asked_ms };
	struct buffer strings = message_strings(request, sizeof(header));
	auto_buffer words = { 0 };

	if (installer->ecosystem == ECOSYSTEM_PYTHON) {
		auto_free char *script = plan_read_helper(&installer->plan, "install.py", err);

		if (!script)
			return -1;
		strings_add_all(&words, (const char *[]){ "python3", "-c", script, NULL });
		strings_add(&words, PACKAGES_AT "/python");
	} else {
		strings_add_words(&words, "npm install --prefix " PACKAGES_AT
					  "/node --no-audit --no-fund --no-update-notifier --");
	}
	for (const char *spec = strings_next(&strings, strings.data);
	     (spec = strings_next(&strings, spec));)
		strings_add(&words, spec);

	auto_free const char **argv = words.failed ? NULL : strings_vector(&words);

	memcpy(header.streams, installer->streams.kinds, sizeof(header.streams));
	return argv ? command_pack(packed, header, NULL, argv, NULL, err) : fail_memory(err);
}

static void installer_ended(struct task *task)
{
	streams_finish(&CONTAINER_OF(task, struct installer, task)->streams);
}

/* The supervisor has cancelled the install, or is gone. */
static void lose_supervisor(struct watch *watch)
{
	watch_set(watch, 0);
	task_kill(&CONTAINER_OF(watch, struct installer, supervisor)->task, SBX_ENDED_CANCELLED);
}

static int supervise(struct installer *installer, const struct message *request,
		     struct sbx_error *err)
{
	struct buffer *output = installer->task.result.output;
	CLEANUP(message_close_fds) struct message command = { 0 };
	auto_buffer packed = { 0 };

	installer->output_room = result_output_room(policy_number(&installer->policy, KEY_OUTPUT));
	if (sandbox_start(&installer->sandbox, &installer->plan, installer->supervisor.loop, err) <
		    0 ||
	    streams_capture(&installer->streams, 1, &output[0], &installer->output_room, err) < 0 ||
	    streams_capture(&installer->streams, 2, &output[1], &installer->output_room, err) < 0 ||
	    pack_command(installer, request, &packed, err) < 0)
		return -1;
	command = (struct message){ .data = packed.data, packed.size };
	streams_attach(&installer->streams, &command);
	if (task_start(&installer->sandbox, &installer->task, &command, err) < 0)
		return -1;
	message_close_fds(&command);
	if (watch_set(&installer->supervisor, EPOLLIN) < 0)
		return fail_errno(err, "watch the supervisor");
	while (installer->task.sandbox)
		if (loop_step(installer->supervisor.loop, -1) < 0)
			return fail_errno(err, "wait for the installer");
	return 0;
}

static int copy_afresh(void *context, struct sbx_error *err)
{
	char **paths = context;

	if (tree_remove(AT_FDCWD, paths[1]) < 0 ||
	    tree_copy(AT_FDCWD, paths[0], AT_FDCWD, paths[1]) < 0)
		return fail_errno(err, "copy the package directory");
	return 0;
}

static int install(struct installer *installer, const struct message *request,
		   struct sbx_error *err)
{
	const struct plan *own = &installer->server->plan;
	const char *name = ecosystem_name(installer->ecosystem);
	char stage[PATH_MAX], live[PATH_MAX], at[32];

	snprintf(stage, sizeof(stage), "%s/" STAGE, own->dir);
	snprintf(live, sizeof(live), "%s/" STORE_PACKAGES "/%s", own->dir, name);
	snprintf(at, sizeof(at), PACKAGES_AT "/%s", name);
	drop_untrusted_path(own);
	if (ns_run_as_owner(copy_afresh, (char *[]){ live, stage }, err) < 0)
		return -1;
	if (make_policy(installer, err) < 0 ||
	    plan_make(&installer->plan, &installer->policy,
		      (struct plan_purpose){
			      .stage = stage, .stage_at = at, .installs_for = own->id },
		      err) < 0)
		return -1;

	int status = supervise(installer, request, err);

	sandbox_stop(&installer->sandbox, NULL);
	if (status == 0 && result_status(&installer->task.result) == 0 &&
	    renameat2(AT_FDCWD, stage, AT_FDCWD, live, RENAME_EXCHANGE) < 0)
		status = fail_errno(err, "put the new packages in place");
	store_remove(AT_FDCWD, stage, &(struct sbx_error){ 0 });
	return status;
}

static _Noreturn void become_installer(const struct server *server, enum ecosystem ecosystem,
				       const struct message *request, int channel)
{
	struct installer installer = { server, ecosystem, .task.ended = installer_ended };
	auto_buffer packed = { 0 };
	struct sbx_error err;

	fd_close_others(&channel, 1);
	installer.supervisor = watch_of(loop_open(), channel, lose_supervisor);
	streams_open(&installer.streams, installer.supervisor.loop, false);
	if (install(&installer, request, &err) < 0)
		result_fail(&installer.task.result, &err);
	/* The installer's policy is sbx's making: these are the keys that the operator can change.
	 */
	for_each_item(struct denial, denial, &installer.task.result.denials)
		if (denial->reason == DENIED_TIMEOUT || denial->reason == REFUSED_UNLISTED)
			denial->reason = denial->reason == DENIED_TIMEOUT ? DENIED_INSTALL_TIME
									  : DENIED_INSTALL_HOST;
	result_pack(&installer.task.result, &packed);
	channel_post(channel, REPLY_RESULT, .data = packed.data, packed.size);
	_exit(0);
}

static void hear_installer(struct watch *watch)
{
	struct server *server = CONTAINER_OF(watch, struct server, install.channel);
	auto_message answer = { 0 };
	auto_result result = { 0 };
	struct sbx_error err = { EPIPE, "the installer's supervisor died" };

	if (channel_receive(watch->fd, &answer) <= 0 ||
	    result_unpack(&result, answer.data, answer.size, &err) < 0)
		result_fail(&result, &err);
	watch_close(watch);
	process_reap(server->install.pid);
	server->install.finished++;
	server->turn_is_free = true;
	engagement_end(&server->install.owner, &result);
	manage_note_activity(server);
}

static void cancel(struct engagement *owner, UNUSED int signal)
{
	shutdown(CONTAINER_OF(owner, struct install, owner)->channel.fd, SHUT_WR);
}

static bool is_permitted(const struct policy *policy, int ecosystem)
{
	for_each_string(name, policy_list(policy, KEY_INSTALL_ECOSYSTEMS))
		if (ecosystem_find(name, &(struct sbx_error){ 0 }) == ecosystem)
			return true;
	return false;
}

/* The request's words are the ecosystem and the specs. */
int install_start(struct client *client, struct message *request, struct sbx_error *err)
{
	struct server *server = client->server;
	const struct command_header *header = command_check(request, &(size_t){ 0 });
	struct buffer strings = message_strings(request, sizeof(*header));
	int ends[2];

	if (!header || strings_count(&strings) != header->argument_count + 1)
		return fail(err, EBADMSG, "an install takes no variables");

	const char *name = strings_next(&strings, strings.data);
	int ecosystem = ecosystem_find(name, err);

	if (ecosystem < 0)
		return -1;
	if (!is_permitted(&server->policy, ecosystem))
		return client_refuse(client, DENIED_INSTALL,
				     ecosystem_name((enum ecosystem)ecosystem));
	if (header->argument_count < 2 || !server->plan.purpose.persistent)
		return fail(err, EINVAL,
			    "an install needs at least one package, and a persistent sandbox");
	for (const char *spec = name; (spec = strings_next(&strings, spec));)
		if (package_check_spec((enum ecosystem)ecosystem, spec, err) < 0)
			return -1;
	if (server->sandbox.paused)
		return fail(err, EBUSY, "the sandbox is paused; resume it first");
	if (server->install.channel.fd >= 0)
		return client_defer(client, request);
	if (audit_command(&server->sandbox, "install", 0, request, err) < 0)
		return -1;
	if (channel_pair(ends) < 0)
		return fail_errno(err, "make a channel");
	server->install.channel = watch_of(server->loop, ends[0], hear_installer);
	server->install.pid = watch_set(&server->install.channel, EPOLLIN) < 0 ? -1 : fork();
	if (server->install.pid == 0)
		become_installer(server, (enum ecosystem)ecosystem, request, ends[1]);
	fd_close(&ends[1]);
	if (server->install.pid < 0) {
		error_set_errno(err, "start the installer");
		watch_close(&server->install.channel);
		return -1;
	}
	server->install.owner.nudge = cancel;
	client_engage(client, &server->install.owner);
	return 0;
}

void install_close(struct server *server)
{
	if (server->install.channel.fd < 0)
		return;
	cancel(&server->install.owner, 0);
	hear_installer(&server->install.channel);
}
