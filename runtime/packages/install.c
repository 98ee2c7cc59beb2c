/*
 * Installs packages. A child of the supervisor copies the package directory, runs the installer on
 * the copy in a one-off sandbox of its own, and on success swaps the two. That sandbox alone can
 * reach the index, and it sees nothing of the workspace.
 */
#include "runtime/packages/install.h"

#include <sys/socket.h>

#include "base/copy.h"
#include "base/fd.h"
#include "base/redact.h"
#include "base/tree.h"
#include "runtime/packages/indexes.h"
#include "runtime/policy/packages.h"
#include "runtime/supervisor/audit.h"

#define STAGE "stage"
#define NPM_OPTIONS "--prefix " PACKAGES_AT "/node --no-audit --no-fund --no-update-notifier"

static const enum key inherited[] = { KEY_MEMORY, KEY_CPUS, KEY_PIDS,  KEY_DISK, KEY_CGROUP_PARENT,
				      KEY_OUTPUT, KEY_ENV,  KEY_AUDIT, KEY_COUNT };

struct installer {
	const struct plan *own; /* of the sandbox that it serves */
	enum ecosystem ecosystem;
	const struct spec *asked;
	struct errand errand;
	uint64_t timeout_ms;
	struct sbx_result result;
};

static int run_on_packages(struct installer *installer, struct spec spec, struct sbx_error *err)
{
	const struct buffer *words = &installer->asked->argv;
	auto_buffer argv = { 0 };

	buffer_append(&argv, spec.argv);
	for (const char *package = words->data; (package = strings_next(words, package));)
		strings_add(&argv, package);
	spec.argv = argv;
	spec.header.timeout_ms = installer->timeout_ms;
	return errand_run(&installer->errand, spec, &installer->result, err);
}

/* The settings may hold a password, so they go to the script's standard input. */
static int run_pip(struct installer *installer, const char *script, json_t *settings,
		   struct sbx_error *err)
{
	auto_free char *text = json_to_text(json_incref(settings), JSON_COMPACT, err);
	auto_fd input = text ? fd_of_memory(text, strlen(text)) : -1;
	auto_buffer argv = { 0 };

	if (input < 0)
		return text ? fail_errno(err, "pass the settings to pip") : -1;
	strings_add_all(&argv, WORDS("python3", "-c", script, (PACKAGES_AT "/python")));
	return run_on_packages(
		installer,
		(struct spec){ { .streams = { STREAM_PIPE } }, .argv = argv, .fds = { input }, 1 },
		err);
}

/* On the host's root npm reads the caller's files itself, and those have any password whole. */
static void add_npm_settings(const struct installer *installer, json_t *settings,
			     struct buffer *env)
{
	const char *name;
	json_t *value;

	json_object_foreach(settings, name, value)
		if (json_string_length(value) &&
		    (installer->own->image ||
		     (json_object_get(settings, "own") && !strcmp(name, "registry"))))
			buffer_printf(env, "npm_config_%s=%s%c", name, json_string_value(value), 0);
}

static void put_in_front(struct sbx_result *result, struct sbx_result *earlier)
{
	for (size_t i = 0; i < COUNT(result->output); i++) {
		buffer_append(&earlier->output[i], result->output[i]);
		buffer_free(&result->output[i]);
		result->output[i] = buffer_take(&earlier->output[i]);
	}
	for_each_item(struct traffic, traffic, &earlier->traffic)
		result_add_traffic(result, traffic);
	result->summary.wall_us += earlier->summary.wall_us;
}

/* npm fetches with the caller's tokens and no scripts, and then runs the scripts with no tokens. */
static int run_npm(struct installer *installer, json_t *settings, struct sbx_error *err)
{
	auto_buffer fetch = { 0 }, build = { 0 }, env = { 0 }, bare = { 0 };

	strings_add_words(
		&fetch,
		"npm install " NPM_OPTIONS
		" --ignore-scripts --git=/bin/false --proxy=null --https-proxy=null --cache=/tmp/npm --");
	add_npm_settings(installer, settings, &env);
	installer->errand.purpose.reads_credentials = true;
	if (run_on_packages(installer, (struct spec){ .argv = fetch, .env = env }, err) < 0)
		return -1;
	if (sbx_result_status(&installer->result))
		return 0;

	auto_result fetched = result_take(&installer->result);
	uint64_t spent_ms = MIN(fetched.summary.wall_us / 1000, installer->timeout_ms - 1);

	for_each_string(entry, &env) {
		redact_urls(entry, &bare);
		buffer_add(&bare, "", 1);
	}
	strings_add_words(&build, "npm rebuild " NPM_OPTIONS);
	installer->errand.purpose.reads_credentials = false;
	if (errand_run(&installer->errand,
		       (struct spec){ { installer->timeout_ms -
					(installer->timeout_ms < SBX_NO_TIMEOUT ? spent_ms : 0) },
				      .argv = build,
				      .env = bare },
		       &installer->result, err) < 0)
		return -1;
	put_in_front(&installer->result, &fetched);
	return 0;
}

static int run_installer(struct installer *installer, struct sbx_error *err)
{
	uint64_t max_ms = policy_number(installer->own->policy, KEY_INSTALL_TIMEOUT),
		 asked_ms = installer->asked->header.timeout_ms;
	auto_free char *script = sandbox_read_helper("install.py", err);
	json_auto_t *settings =
		script ? indexes_ask(&installer->errand, installer->ecosystem, script, err) : NULL;

	installer->timeout_ms =
		MIN(max_ms ? max_ms : SBX_NO_TIMEOUT, asked_ms ? asked_ms : SBX_NO_TIMEOUT);
	if (!settings || indexes_grant(&installer->errand, installer->ecosystem, settings, err) < 0)
		return -1;
	return installer->ecosystem == ECOSYSTEM_PYTHON ? run_pip(installer, script, settings, err)
							: run_npm(installer, settings, err);
}

static int copy_afresh(void *context, struct sbx_error *err)
{
	char **paths = context;

	if (tree_remove(AT_FDCWD, paths[1]) < 0)
		return fail_errno(err, "clear %s", paths[1]);
	return copy_tree(AT_FDCWD, paths[0], AT_FDCWD, paths[1], COPY_EXACT, err);
}

static int install_packages(struct installer *installer, struct sbx_error *err)
{
	const struct registry_entry *entry = installer->own->entry;
	struct short_text at = text_of(PACKAGES_AT "/%s", ecosystem_name(installer->ecosystem));
	struct short_text inner = text_of(STORE_PACKAGES "/%s", path_name(at.text));
	struct store stage = registry_path(entry, STAGE), live = registry_path(entry, inner.text);

	installer->errand.purpose =
		(struct plan_purpose){ .stage = stage.path, .stage_at = at.text };
	if (errand_begin(&installer->errand, installer->own, inherited, err) < 0 ||
	    ns_run_as_owner(copy_afresh, (char *[]){ live.path, stage.path }, err) < 0)
		return -1;

	int status = run_installer(installer, err);

	if (status == 0 && sbx_result_status(&installer->result) == 0 &&
	    renameat2(AT_FDCWD, stage.path, AT_FDCWD, live.path, RENAME_EXCHANGE) < 0)
		status = fail_errno(err, "put the new packages in place");
	store_remove(AT_FDCWD, stage.path, NO_ERROR);
	return status;
}

static _Noreturn void become_installer(const struct plan *own, enum ecosystem ecosystem,
				       const struct spec *spec, int channel)
{
	struct installer installer = { own, ecosystem, spec, .errand.cancel = channel };
	struct sbx_error err;

	if (install_packages(&installer, &err) < 0)
		result_fail(&installer.result, &err);
	/* sbx wrote the installer's policy, so name keys that the operator can change. */
	for_each_item(struct denial, denial, &installer.result.denials) {
		if (denial->reason == REFUSED_UNLISTED)
			denial->reason = DENIED_INSTALL_HOST;
		if (denial->reason != DENIED_TIMEOUT)
			continue;
		denial->reason = DENIED_INSTALL_TIME;
		print_into(denial->detail, "%s", text_of_ms(installer.timeout_ms).text);
	}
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
