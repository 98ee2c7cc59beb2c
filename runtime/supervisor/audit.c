/*
 * The audit log: a line of JSON for each event, appended in one write, so that sandboxes can share
 * a file. If a line cannot be written, the sandbox is ended. It holds no secret value.
 */
#include "runtime/supervisor/audit.h"

#include <time.h>

#include "base/fd.h"

/* Of denials: so many at once, and then one more each time that this has passed. */
enum { DENIAL_BURST = 1000, DENIAL_PERIOD_US = 10000000, MAX_ARGUMENT_BYTES = 16 << 10 };

int audit_write(struct sandbox *sandbox, const char *event, json_t *fields)
{
	json_auto_t *taken = fields;
	struct sbx_error err;

	if (sandbox->audit < 0)
		return 0;

	const char *principal = policy_text(sandbox->plan.policy, KEY_PRINCIPAL);
	const char *served = sandbox->plan.purpose.serves
				     ? sandbox->plan.purpose.serves->entry->record.id.text
				     : NULL;

	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);

	long microseconds = now.tv_nsec / 1000;
	json_auto_t *whole = json_pack(
		"{sf ss ss so}", "time", (double)now.tv_sec + (double)microseconds / 1e6, "event",
		event, "sandbox", served ? served : sandbox->entry.record.id.text, "principal",
		json_of_text(principal));

	if (served)
		json_object_set_new(whole, "installer", json_true());

	auto_free char *text = json_object_update(whole, taken) < 0
				       ? NULL
				       : json_dumps(whole, JSON_COMPACT | JSON_ENSURE_ASCII |
								   JSON_REAL_PRECISION(16));

	if (text && fd_write_line(sandbox->audit, text) == 0)
		return 0;
	error_set_errno(&err, "write the audit log");
	/* Init is only killed here. The event loop notices, and ends the commands in good order. */
	sandbox_lose_later(sandbox, &err);
	sandbox_note_error(sandbox, &err);
	return -1;
}

#define write_or_fail(sandbox, event, err, fields) \
	(audit_write(sandbox, event, fields) < 0 ? fail_as(err, &(sandbox)->error) : 0)

int audit_start(struct sandbox *sandbox, struct sbx_error *err)
{
	const struct plan *plan = &sandbox->plan;

	if (sandbox->audit < 0)
		return 0;
	sandbox->audited = true;
	return write_or_fail(sandbox, "start", err,
			     json_pack("{so sI so so so}", "workspace",
				       json_of_text(plan->workspace), "host_uid",
				       (json_int_t)plan->ns.host_uid, "enforced",
				       result_describe_controls(plan->enforced), "unenforced",
				       result_describe_controls(plan->unenforced), "policy",
				       policy_describe(plan->policy)));
}

int audit_command(struct sandbox *sandbox, const char *event, uint32_t command,
		  const struct spec *spec, struct sbx_error *err)
{
	size_t room = MAX_ARGUMENT_BYTES;

	if (sandbox->audit < 0)
		return 0;

	json_t *argv = json_array();

	for (const char *word = NULL; room > 0 && (word = strings_next(&spec->argv, word));) {
		size_t size = strnlen(word, room - 1);

		json_array_append_new(argv, json_of_bytes(word, size));
		room -= size + 1;
	}
	return write_or_fail(sandbox, event, err,
			     json_pack("{so* so so* so*}", "task",
				       command ? json_integer(command) : NULL, "argv", argv, "cwd",
				       *spec->cwd ? json_of_text(spec->cwd) : NULL, "cut",
				       room ? NULL : json_true()));
}

void audit_denial(struct sandbox *sandbox, const struct denial *denial)
{
	uint64_t now_us = clock_now_us();
	uint64_t *full_us = &sandbox->audit_full_us; /* when the allowance will be whole again */

	if (sandbox->audit < 0)
		return;
	*full_us = MAX(*full_us, now_us);
	if (*full_us - now_us >= (uint64_t)DENIAL_BURST * DENIAL_PERIOD_US) {
		sandbox->audit_dropped++;
		return;
	}
	*full_us += DENIAL_PERIOD_US;
	audit_write(sandbox, "denial", result_describe_denial(denial));
}
