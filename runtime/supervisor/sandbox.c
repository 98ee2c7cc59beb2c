/* A sandbox from its start to its end. The supervisor trusts its caller, but not init. */
#include "runtime/supervisor/sandbox.h"

#include "base/fd.h"
#include "runtime/supervisor/audit.h"
#include "runtime/supervisor/command.h"
#include "runtime/supervisor/init_channel.h"
#include "runtime/supervisor/nested.h"
#include "runtime/supervisor/status.h"
#include "runtime/supervisor/storage.h"

/* When init has been reaped, every process in its namespace is gone. */
static void kill_init(struct sandbox *sandbox)
{
	if (sandbox->init > 0) {
		kill(sandbox->init, SIGKILL);
		process_reap(sandbox->init);
	}
	sandbox->init = 0;
}

void sandbox_lose(struct sandbox *sandbox, const struct sbx_error *why)
{
	sandbox->lost = true;
	sandbox->loss = *why;
	kill_init(sandbox);
	watch_close(&sandbox->channel);
	/* Ending one can free others, so each search starts again. */
	while (sandbox->running_count)
		for_each_running(command, sandbox) {
			command_abandon(command, why);
			break;
		}
}

void sandbox_note_error(struct sandbox *sandbox, const struct sbx_error *err)
{
	if (!sandbox->error.code)
		sandbox->error = *err;
	else if (!strstr(sandbox->error.message, err->message))
		error_advise(&sandbox->error, "%s", err->message);
}

void sandbox_lose_later(struct sandbox *sandbox, const struct sbx_error *why)
{
	if (sandbox->init > 0 && !sandbox->loss.code) {
		sandbox->loss = *why;
		kill(sandbox->init, SIGKILL);
	}
}

void sandbox_deny_to(struct sandbox *sandbox, struct sbx_result *result, unsigned reason,
		     const char *target, const char *detail, uint64_t count)
{
	struct denial denial = result_deny(&sandbox->total, reason, target, detail, count);

	if (reason < NOTE_REVIEW) {
		audit_denial(sandbox, &denial);
		status_note_denial(sandbox, &denial);
	}
	if (result)
		result_deny(result, reason, target, detail, count);
	else
		for_each_running(command, sandbox)
			result_deny(&command->result, reason, target, detail, count);
}

int sandbox_refuse(struct sandbox *sandbox, struct waiter *waiter, enum reason reason,
		   const char *target)
{
	auto_result result = { .summary = { SBX_ENDED_ERROR, SBX_STATUS_CANNOT_RUN } };

	sandbox_begin_result(sandbox, &result);
	sandbox_deny_to(sandbox, &result, reason, target, "", 1);
	waiter->done(waiter, &result);
	return 0;
}

void sandbox_begin_result(const struct sandbox *sandbox, struct sbx_result *result)
{
	const struct plan *plan = &sandbox->plan;

	result->summary.enforced = plan->enforced;
	result->summary.unenforced = plan->unenforced;
	result->summary.nesting = plan->nesting;
	if (policy_has(plan->policy, KEY_PRINCIPAL))
		buffer_printf(&result->principal, "%s", policy_text(plan->policy, KEY_PRINCIPAL));
}

int sandbox_pause(struct sandbox *sandbox, bool paused, struct sbx_error *err)
{
	int number = paused ? SIGSTOP : SIGCONT;

	if (sandbox->paused != paused && !cgroup_freeze(&sandbox->cgroup, paused) &&
	    !init_channel_ask(sandbox, MESSAGE(INIT_SIGNAL_ALL, BODY(init_signal, 0, number)),
			      10000))
		return fail(err, EPIPE, "the sandbox's init does not answer");
	sandbox->paused = paused;
	return 0;
}

/* A process leaves its cgroup a moment after it has been reaped. */
static int remove_cgroup(struct cgroup *cgroup, struct sbx_error *err)
{
	for (int waited_us = 0; !cgroup_remove(cgroup); usleep(200))
		if ((waited_us += 200) > 2000000) {
			cgroup_close(cgroup);
			return fail_errno(err, "remove the cgroup %s", cgroup->name);
		}
	return 0;
}

void sandbox_stop(struct sandbox *sandbox, const char *reason)
{
	bool holds_cgroup = sandbox->cgroup.init >= 0;
	bool emptied = !sandbox->plan.purpose.persistent && !sandbox->running_count;
	struct sbx_error err;

	egress_stop(sandbox);
	nested_close(sandbox);
	watch_close(&sandbox->question_clock);
	/* Once only init is left, we need not wait for it, except to remove its cgroup. */
	pid_t ending = 0;

	if (!emptied && sandbox->channel.events && !holds_cgroup &&
	    init_channel_ask(sandbox, MESSAGE(INIT_END), 200)) {
		ending = sandbox->init;
		sandbox->init = 0;
	}
	if (!emptied || holds_cgroup) {
		struct sbx_error why = { ECANCELED, "the sandbox was ended" };

		if (reason && *reason)
			error_set(&why, ECANCELED, "the sandbox has expired: %s", reason);
		/* Close our mounts first, so that init, not this process, spends the time to
		 * unmount. */
		if (!sandbox->guard.active)
			overmounts_close(&sandbox->overmounts);
		sandbox_lose(sandbox, &why);
	} else if (!sandbox->last_command) {
		kill_init(sandbox);
	}
	guard_close(&sandbox->guard);
	storage_close(sandbox);
	overmounts_close(&sandbox->overmounts);
	init_channel_close(sandbox);
	sandbox->init = MAX(sandbox->init, ending);
	watch_close(&sandbox->memory);
	watch_close(&sandbox->memory_again);
	for_each_item(struct cgroup, spent, &sandbox->spent_cgroups)
		cgroup_close(spent);
	if (remove_cgroup(&sandbox->cgroup, &err) < 0)
		sandbox_note_error(sandbox, &err);
	if (sandbox->audited)
		audit_write(
			sandbox, "end",
			json_pack("{sI}", "denials_dropped", (json_int_t)sandbox->audit_dropped));
	/* A fork that never started has only a copy of its parent's changes. */
	if (!((sandbox->last_command || sandbox->announced || sandbox->entry.record.reviewed) &&
	      storage_has_changes(sandbox)) &&
	    registry_remove(&sandbox->entry, &err) < 0)
		sandbox_note_error(sandbox, &err);
}

void sandbox_free(struct sandbox *sandbox)
{
	registry_close(&sandbox->entry);
	commands_close(sandbox);
	fd_close(&sandbox->layers_lock);
	fd_close(&sandbox->audit);
	buffer_free(&sandbox->spent_cgroups);
	result_free(&sandbox->total);
	result_free(&sandbox->unheard);
	json_decref(sandbox->recent);
	json_decref(sandbox->questions);
	json_decref(sandbox->declined);
	fd_close_all(&sandbox->locks);
	plan_free(&sandbox->plan);
	for_each_item(struct plan, extension, &sandbox->extensions)
		plan_free(extension);
	buffer_free(&sandbox->extensions);
	/* Its channel is closed, so it is ending. An orphan would stay a zombie in a container. */
	if (sandbox->init > 0)
		process_reap(sandbox->init);
}
