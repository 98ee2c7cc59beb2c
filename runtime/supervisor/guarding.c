/* Only init knows whether a process is left. A wrong answer costs protection, but init is no
 * command. */
#include "runtime/supervisor/guarding.h"

#include "runtime/supervisor/command.h"
#include "runtime/supervisor/init_channel.h"
#include "runtime/supervisor/storage.h"

static struct sandbox *sandbox_of(struct guard *guard)
{
	return CONTAINER_OF(guard, struct sandbox, guard);
}

static void tell_at_once(struct sandbox *sandbox, enum reason reason, const char *target)
{
	for_each_running(command, sandbox)
		for_each_item(struct denial, denial, &command->result.denials)
			if (denial->reason == reason &&
			    (!denial->told || !strcmp(denial->target, target)))
				denial->told = sandbox->announce(sandbox, denial);
}

/* What no command is there to hear of waits for the next. */
static void tell(struct guard *guard, enum reason reason, const char *target, const char *detail)
{
	struct sandbox *sandbox = sandbox_of(guard);
	bool is_hint = reason >= HINT_OUTSIDE_REPOSITORY;

	if (is_hint)
		result_deny(sandbox->failed, reason, target, detail, 1);
	else
		sandbox_deny_to(sandbox, sandbox->running_count ? NULL : &sandbox->unheard, reason,
				target, detail, 1);
	if (sandbox->announce && !guard->alone &&
	    (reason == DENIED_UNEXPECTED_FILE || reason == DENIED_SETTING ||
	     reason == NOTE_APPEARED))
		tell_at_once(sandbox, reason, target);
}

static int remount(struct guard *guard, struct sbx_error *err)
{
	struct sandbox *sandbox = sandbox_of(guard);
	bool is_over = sandbox->init <= 0 || (guard->alone && !sandbox->plan.purpose.persistent);

	return is_over ? 0 : overmounts_restore(sandbox, err);
}

static void give_up(struct guard *guard, const struct sbx_error *why)
{
	struct sandbox *sandbox = sandbox_of(guard);

	if (guard->alone)
		sandbox_note_error(sandbox, why);
	sandbox_lose_later(sandbox, why);
}

static void ask_if_idle(struct guard *guard)
{
	struct sandbox *sandbox = sandbox_of(guard);

	if (!sandbox->running_count && !sandbox->lost)
		init_channel_post(sandbox, INIT_ASK_IDLE);
}

void guarding_prepare(struct sandbox *sandbox)
{
	sandbox->guard = (struct guard){ &sandbox->plan, &sandbox->entry, tell,
					 remount,        give_up,         ask_if_idle };
	guard_prepare(&sandbox->guard, sandbox->loop);
}

void guarding_end(struct sandbox *sandbox, struct sbx_result *result, bool alone)
{
	guard_settle(&sandbox->guard, alone);
	storage_note_changes(sandbox);
	for_each_item(struct denial, denial, &sandbox->unheard.denials)
		result_deny(result, denial->reason, denial->target, denial->detail, denial->count);
	result_free(&sandbox->unheard);
	sandbox->failed = result;
	if (result->summary.ended == SBX_ENDED_EXIT && result->summary.exit_code)
		guard_hint(&sandbox->guard);
}

void guarding_hear_idle(struct sandbox *sandbox, uint32_t writes)
{
	if (writes == sandbox->writes && !sandbox->running_count) {
		guard_settle(&sandbox->guard, true);
		storage_note_changes(sandbox);
	}
}
