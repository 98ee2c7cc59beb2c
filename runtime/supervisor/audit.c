/*
 * The audit log: a line of JSON for each event, appended in one write, so that sandboxes can share
 * a file. If a line cannot be written, the sandbox is ended. No variable's value is ever in it.
 */
#include "runtime/supervisor/audit.h"

#include <time.h>

#include "base/fd.h"

/* Of denials: so many at once, and then one more each time that this has passed. */
enum {
	DENIAL_BURST = 1000,
	DENIAL_PERIOD_US = 10000000,
	MAX_ARGUMENT_BYTES = 16 << 10
};

static int append(const char *text, size_t size, void *line)
{
	buffer_add(line, text, size);
	return 0;
}

int audit_write(struct sandbox *sandbox, const char *event, json_t *fields)
{
	json_auto_t *taken = fields;
	struct sbx_error err;

	if (sandbox->audit < 0)
		return 0;

	const char *principal = policy_text(sandbox->plan.policy, KEY_PRINCIPAL);
	const char *served = sandbox->plan.purpose.installs_for;
	auto_buffer line = { 0 };
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);

	long microseconds = now.tv_nsec / 1000;
	json_auto_t *whole = json_pack(
		"{sf ss ss so}", "time", (double)now.tv_sec + (double)microseconds / 1e6, "event",
		event, "sandbox", served ? served : sandbox->entry.record.id.text, "principal",
		json_of_text(principal));

	if (served)
		json_object_set_new(whole, "installer", json_true());
	line.failed = json_object_update(whole, taken) < 0 ||
		      json_dump_callback(whole, append, &line,
					 JSON_COMPACT | JSON_ENSURE_ASCII |
						 JSON_REAL_PRECISION(16)) < 0 ||
		      line.failed;
	buffer_add(&line, "\n", 1);
	if (!line.failed && fd_write_all(sandbox->audit, line.data, line.size) == 0)
		return 0;
	error_set_errno(&err, "write the audit log");
	/* Init is killed, but not yet reaped: the loop finds it gone, and ends the tasks in good
	 * order. */
	sandbox_lose_later(sandbox, &err);
	sandbox_note_error(sandbox, &err);
	return -1;
}

int audit_start(struct sandbox *sandbox, struct sbx_error *err)
{
	const struct plan *plan = &sandbox->plan;

	if (sandbox->audit < 0)
		return 0;
	sandbox->audited = true;
	return audit_write(sandbox, "start",
			   json_pack("{so sI so so so}", "workspace", json_of_text(plan->workspace),
				     "host_uid", (json_int_t)plan->ns.host_uid, "enforced",
				     result_describe_controls(plan->enforced), "unenforced",
				     result_describe_controls(plan->unenforced), "policy",
				     policy_describe(plan->policy))) < 0
		       ? fail_as(err, &sandbox->error)
		       : 0;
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
	return audit_write(sandbox, event,
			   json_pack("{so* so so* so*}", "task",
				     command ? json_integer(command) : NULL, "argv", argv, "cwd",
				     *spec->cwd ? json_of_text(spec->cwd) : NULL, "cut",
				     room ? NULL : json_true())) < 0
		       ? fail_as(err, &sandbox->error)
		       : 0;
}

void audit_denial(struct sandbox *sandbox, const struct denial *denial)
{
	uint64_t now_us = clock_now_us();
	uint64_t *full_us = &sandbox->audit_full_us; /* when the allowance will be whole again */

	if (sandbox->audit < 0)
		return;
	*full_us = *full_us > now_us ? *full_us : now_us;
	if (*full_us - now_us >= (uint64_t)DENIAL_BURST * DENIAL_PERIOD_US) {
		sandbox->audit_dropped++;
		return;
	}
	*full_us += DENIAL_PERIOD_US;
	audit_write(sandbox, "denial", result_describe_denial(denial));
}
