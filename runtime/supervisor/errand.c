/* Nothing that the served sandbox can write has a say in an errand, which may have more rights. */
#include "runtime/supervisor/errand.h"

#include "base/fd.h"

struct run {
	struct waiter waiter;
	struct watch cancel;
	struct sbx_result *result;
};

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

static int inherit(struct errand *errand, const enum key *keys, struct sbx_error *err)
{
	for (; *keys != KEY_COUNT; keys++)
		for_each_string(text, policy_list(errand->purpose.serves->policy, *keys))
			if (policy_add(&errand->policy, *keys, text, err) < 0)
				return -1;
	return 0;
}

int errand_begin(struct errand *errand, const struct plan *served, const enum key *keys,
		 struct sbx_error *err)
{
	static const enum key always[] = { KEY_HIDE, KEY_ALLOW_PRIVATE, KEY_PROXY, KEY_PRINCIPAL,
					   KEY_USER, KEY_STRICT,        KEY_IMAGE, KEY_COUNT };

	fd_close_others(&errand->cancel, 1);
	drop_untrusted_path(served);
	errand->purpose.serves = served;
	errand->policy.resolved = true;
	return inherit(errand, always, err) < 0 || inherit(errand, keys, err) < 0
		       ? -1
		       : policy_add(&errand->policy, KEY_WORKSPACE_MODE, "scratch", err);
}

static void take_result(struct waiter *waiter, struct sbx_result *result)
{
	*CONTAINER_OF(waiter, struct run, waiter)->result = result_take(result);
}

static void cancel(struct watch *watch)
{
	struct work *work = CONTAINER_OF(watch, struct run, cancel)->waiter.work;

	watch_set(watch, 0);
	work->signal(work, 0);
}

static int supervise(struct sandbox *sandbox, struct run *run, const struct spec *spec,
		     struct sbx_error *err)
{
	struct command *command =
		sandbox_start(sandbox, err) < 0 ? NULL : command_start(sandbox, spec, err);

	if (!command)
		return -1;
	work_await(&command->work, &run->waiter);
	if (run->cancel.fd >= 0 && watch_set(&run->cancel, EPOLLIN) < 0)
		return fail_errno(err, "watch the supervisor");
	while (run->waiter.work)
		if (loop_step(sandbox->loop, -1) < 0)
			return fail_errno(err, "wait for a command");
	return 0;
}

int errand_run(struct errand *errand, struct spec spec, struct sbx_result *result,
	       struct sbx_error *err)
{
	auto_fd loop = loop_open();
	struct run run = { { .done = take_result },
			   watch_of(loop, errand->cancel, cancel),
			   result };
	struct sandbox sandbox;

	result_free(result);
	spec.cwd = "";
	spec.header.streams[1] = spec.header.streams[2] = STREAM_CAPTURE;

	int status = sandbox_prepare(&sandbox, &errand->policy, errand->purpose, loop, err) < 0
			     ? -1
			     : supervise(&sandbox, &run, &spec, err);

	sandbox_stop(&sandbox, NULL);
	sandbox_free(&sandbox);
	return status;
}
