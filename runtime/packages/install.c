/*
 * Installs packages. A child of the supervisor copies the package directory, runs the installer on
 * the copy in a one-off sandbox of its own, and on success swaps the two. That sandbox alone can
 * reach the index, and it sees nothing of the workspace.
 */
#include "runtime/packages/install.h"

#include <sys/socket.h>

#include "base/copy.h"
#include "base/fd.h"
#include "base/tree.h"
#include "runtime/packages/indexes.h"
#include "runtime/policy/packages.h"
#include "runtime/supervisor/audit.h"

#define STAGE "stage"

static const enum key inherited[] = {
	KEY_HIDE,      KEY_ALLOW_PRIVATE, KEY_PROXY,         KEY_MEMORY, KEY_CPUS,
	KEY_PIDS,      KEY_DISK,          KEY_CGROUP_PARENT, KEY_OUTPUT, KEY_ENV,
	KEY_PRINCIPAL, KEY_USER,          KEY_AUDIT,         KEY_STRICT, KEY_IMAGE,
};

struct installer {
	const struct plan *own; /* of the sandbox that it serves */
	enum ecosystem ecosystem;
	struct sbx_policy policy;
	struct sandbox sandbox;
	struct waiter waiter;
	struct watch supervisor;
	struct sbx_result result;
};

/* A program that a sandbox planted on PATH must not get the installer's network. */
static void drop_untrusted_path(const struct plan *plan)
{
	const char *path = getenv("PATH");
	auto_free char *entries = strdup(path ? path : "");
	auto_buffer kept = { 0 };

	for (char *rest = entries, *entry; (entry = strsep(&rest, ":"));)
		if (*entry == '/' && trust_is_safe(&plan->untrusted, entry))
			buffer_printf(&kept, "%s%s", kept.size ? ":" : "", entry);
	setenv("PATH", kept.data ? kept.data : "/usr/local/bin:/usr/bin:/bin", 1);
}

static int make_policy(struct installer *installer, struct sbx_error *err)
{
	const struct sbx_policy *own = installer->own->policy;
	struct sbx_policy *policy = &installer->policy;

	for_each_row(key, inherited)
		for_each_string(text, policy_list(own, *key))
			if (policy_add(policy, *key, text, err) < 0)
				return -1;
	if (policy_add(policy, KEY_WORKSPACE_MODE, "scratch", err) < 0 ||
	    policy_add(policy, KEY_TIMEOUT, policy_text(own, KEY_INSTALL_TIMEOUT), err) < 0)
		return -1;
	return indexes_grant(installer->own, (int)installer->ecosystem, policy, err);
}

static void take_result(struct waiter *waiter, struct sbx_result *result)
{
	CONTAINER_OF(waiter, struct installer, waiter)->result = result_take(result);
}

/* The supervisor has cancelled the install, or is gone. */
static void lose_supervisor(struct watch *watch)
{
	struct work *work = CONTAINER_OF(watch, struct installer, supervisor)->waiter.work;

	watch_set(watch, 0);
	work->signal(work, 0);
}

static int supervise(struct installer *installer, const struct spec *asked, struct sbx_error *err)
{
	uint64_t max_ms = policy_number(&installer->policy, KEY_TIMEOUT),
		 asked_ms = asked->header.timeout_ms;
	auto_free char *script = sandbox_read_helper("install.py", err);
	auto_buffer argv = { 0 };

	if (!script || sandbox_start(&installer->sandbox, err) < 0)
		return -1;
	if (installer->ecosystem == ECOSYSTEM_PYTHON)
		strings_add_all(&argv, WORDS("python3", "-c", script, (PACKAGES_AT "/python")));
	else
		strings_add_words(&argv, "npm install --prefix " PACKAGES_AT
					 "/node --no-audit --no-fund --no-update-notifier --");
	for (const char *package = asked->argv.data;
	     (package = strings_next(&asked->argv, package));)
		strings_add(&argv, package);

	struct spec spec = { { max_ms ? MIN(asked_ms, max_ms) : asked_ms,
			       .streams = { STREAM_NULL, STREAM_CAPTURE, STREAM_CAPTURE } },
			     "",
			     argv };
	struct command *command = command_start(&installer->sandbox, &spec, err);

	if (!command)
		return -1;
	work_await(&command->work, &installer->waiter);
	if (watch_set(&installer->supervisor, EPOLLIN) < 0)
		return fail_errno(err, "watch the supervisor");
	while (installer->waiter.work)
		if (loop_step(installer->supervisor.loop, -1) < 0)
			return fail_errno(err, "wait for the installer");
	return 0;
}

static int copy_afresh(void *context, struct sbx_error *err)
{
	char **paths = context;

	if (tree_remove(AT_FDCWD, paths[1]) < 0)
		return fail_errno(err, "clear %s", paths[1]);
	return copy_tree(AT_FDCWD, paths[0], AT_FDCWD, paths[1], COPY_EXACT, err);
}

static int install_packages(struct installer *installer, const struct spec *spec,
			    struct sbx_error *err)
{
	const struct registry_entry *entry = installer->own->entry;
	struct short_text at = text_of(PACKAGES_AT "/%s", ecosystem_name(installer->ecosystem));
	struct short_text inner = text_of(STORE_PACKAGES "/%s", path_name(at.text));
	struct store stage = registry_path(entry, STAGE), live = registry_path(entry, inner.text);
	struct plan_purpose purpose = { .stage = stage.path,
					.stage_at = at.text,
					.installs_for = entry->record.id.text };

	drop_untrusted_path(installer->own);
	if (ns_run_as_owner(copy_afresh, (char *[]){ live.path, stage.path }, err) < 0 ||
	    make_policy(installer, err) < 0)
		return -1;

	int status = sandbox_prepare(&installer->sandbox, &installer->policy, purpose,
				     installer->supervisor.loop, err) < 0
			     ? -1
			     : supervise(installer, spec, err);

	sandbox_stop(&installer->sandbox, NULL);
	if (status == 0 && sbx_result_status(&installer->result) == 0 &&
	    renameat2(AT_FDCWD, stage.path, AT_FDCWD, live.path, RENAME_EXCHANGE) < 0)
		status = fail_errno(err, "put the new packages in place");
	store_remove(AT_FDCWD, stage.path, NO_ERROR);
	return status;
}

static _Noreturn void become_installer(const struct plan *own, enum ecosystem ecosystem,
				       const struct spec *spec, int channel)
{
	struct installer installer = { own, ecosystem, .waiter.done = take_result };
	struct sbx_error err;

	fd_close_others(&channel, 1);
	installer.supervisor = watch_of(loop_open(), channel, lose_supervisor);
	if (install_packages(&installer, spec, &err) < 0)
		result_fail(&installer.result, &err);
	/* sbx wrote the installer's policy, so name keys that the operator can change. */
	for_each_item(struct denial, denial, &installer.result.denials)
		if (denial->reason == DENIED_TIMEOUT || denial->reason == REFUSED_UNLISTED)
			denial->reason = denial->reason == DENIED_TIMEOUT ? DENIED_INSTALL_TIME
									  : DENIED_INSTALL_HOST;
	_exit(result_send(channel, &installer.result) < 0);
}

static void hear_installer(struct watch *watch)
{
	struct install *install = CONTAINER_OF(watch, struct install, channel);
	auto_message reply = { 0 };
	auto_result result = { 0 };
	struct sbx_error err = { EPIPE, "the installer's supervisor died" };

	if (channel_receive(watch->fd, &reply) <= 0 || result_unpack(&result, &reply, &err) < 0)
		result_fail(&result, &err);
	watch_close(watch);
	process_reap(install->pid);
	install->sandbox->finished_installs++;
	install->sandbox->work_ended = true;
	work_finish(&install->work, &result);
}

static void cancel(struct work *work, UNUSED int signal)
{
	shutdown(CONTAINER_OF(work, struct install, work)->channel.fd, SHUT_WR);
}

static bool is_permitted(const struct sbx_policy *policy, int ecosystem)
{
	for_each_string(name, policy_list(policy, KEY_INSTALL_ECOSYSTEMS))
		if (ecosystem_find(name, NO_ERROR) == ecosystem)
			return true;
	return false;
}

int install_start(struct install *install, const struct spec *spec, struct waiter *waiter,
		  struct sbx_error *err)
{
	struct sandbox *sandbox = install->sandbox;
	int ends[2], ecosystem = spec->env.size ? fail(err, EBADMSG,
						       "an install takes no environment variables")
						: ecosystem_find(spec->argv.data, err);

	if (ecosystem < 0)
		return -1;
	if (!is_permitted(sandbox->plan.policy, ecosystem))
		return sandbox_refuse(sandbox, waiter, DENIED_INSTALL,
				      ecosystem_name((enum ecosystem)ecosystem));
	if (strings_count(&spec->argv) < 2 || !sandbox->plan.purpose.persistent)
		return fail(err, EINVAL,
			    "an install needs at least one package, and a persistent sandbox");
	for (const char *package = spec->argv.data; (package = strings_next(&spec->argv, package));)
		if (package_check_spec((enum ecosystem)ecosystem, package, err) < 0)
			return -1;
	if (sandbox->paused)
		return fail(err, EBUSY, "the sandbox is paused; resume it first");
	if (install->channel.fd >= 0)
		return WORK_LATER;
	if (audit_command(sandbox, "install", 0, spec, err) < 0)
		return -1;
	if (channel_pair(ends) < 0)
		return fail_errno(err, "make a channel");
	install->channel = watch_of(sandbox->loop, ends[0], hear_installer);
	install->pid = watch_set(&install->channel, EPOLLIN) < 0 ? -1 : fork();
	if (install->pid == 0)
		become_installer(&sandbox->plan, (enum ecosystem)ecosystem, spec, ends[1]);
	fd_close(&ends[1]);
	if (install->pid < 0) {
		error_set_errno(err, "start the installer");
		watch_close(&install->channel);
		return -1;
	}
	install->work.signal = cancel;
	work_await(&install->work, waiter);
	return 0;
}

void install_close(struct install *install)
{
	if (install->channel.fd < 0)
		return;
	cancel(&install->work, 0);
	hear_installer(&install->channel);
}
