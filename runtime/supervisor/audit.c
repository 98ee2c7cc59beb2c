/*
 * The audit log: a line of JSON for each event, appended in one write, so that sandboxes can share
 * a file. If a line cannot be written, the sandbox is ended. No variable's value is ever in it.
 */
#include "runtime/supervisor/sandbox.h"

#include <time.h>

#include "base/fd.h"
#include "base/json.h"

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

/* Takes the fields. */
static int audit_write(struct sandbox *sandbox, const char *event, json_t *fields,
		       struct sbx_error *err)
{
	const char *principal = policy_text(sandbox->plan->policy, KEY_PRINCIPAL);
	const char *served = sandbox->plan->purpose.installs_for;
	auto_buffer line = { 0 };
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);

	long microseconds = now.tv_nsec / 1000;
	json_auto_t *whole =
		json_pack("{sf ss ss so}", "time", (double)now.tv_sec + (double)microseconds / 1e6,
			  "event", event, "sandbox", served ? served : sandbox->id, "principal",
			  json_of_text(principal));

	if (served)
		json_object_set_new(whole, "installer", json_true());
	if (json_object_update_new(whole, fields) < 0 ||
	    json_dump_callback(whole, append, &line,
			       JSON_COMPACT | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(16)) < 0)
		return fail_memory(err);
	buffer_add(&line, "\n", 1);
	if (!line.failed && fd_write_all(sandbox->plan->audit, line.data, line.size) == 0)
		return 0;
	error_set_errno(err, "write the audit log");
	/* Init is killed, but not yet reaped: the loop finds it gone, and ends the tasks in good
	 * order. */
	sandbox_doom(sandbox, err);
	return -1;
}

void audit_note(struct sandbox *sandbox, const char *event, json_t *fields)
{
	audit_write(sandbox, event, fields, &(struct sbx_error){ 0 });
}

int audit_start(struct sandbox *sandbox, struct sbx_error *err)
{
	const struct plan *plan = sandbox->plan;

	if (!audit_is_on(sandbox))
		return 0;
	sandbox->audited = true;
	return audit_write(sandbox, "start",
			   json_pack("{so sI so so so}", "workspace", json_of_text(plan->workspace),
				     "host_uid", (json_int_t)plan->ns.host_uid, "enforced",
				     result_describe_controls(plan->enforced), "unenforced",
				     result_describe_controls(plan->unenforced), "policy",
				     policy_describe(plan->policy)),
			   err);
}

int audit_command(struct sandbox *sandbox, const char *event, uint32_t task,
		  const struct message *request, struct sbx_error *err)
{
	const struct command_header *header = request->data;
	struct buffer strings = message_strings(request, sizeof(*header));
	const char *cwd = strings_next(&strings, NULL), *word = cwd;
	size_t room = MAX_ARGUMENT_BYTES;

	if (!audit_is_on(sandbox))
		return 0;

	json_t *argv = json_array();

	for (uint32_t i = 0; i < header->argument_count && room > 0; i++) {
		size_t size = strnlen(word = strings_next(&strings, word), room - 1);

		json_array_append_new(argv, json_of_bytes(word, size));
		room -= size + 1;
	}
	return audit_write(sandbox, event,
			   json_pack("{so* so so* so*}", "task", task ? json_integer(task) : NULL,
				     "argv", argv, "cwd", *cwd ? json_of_text(cwd) : NULL, "cut",
				     room ? NULL : json_true()),
			   err);
}

void audit_denial(struct sandbox *sandbox, const struct denial *denial)
{
	uint64_t now_us = clock_now_us();
	uint64_t *full_us = &sandbox->audit_full_us; /* when the allowance will be whole again */

	if (!audit_is_on(sandbox))
		return;
	*full_us = *full_us > now_us ? *full_us : now_us;
	if (*full_us - now_us >= (uint64_t)DENIAL_BURST * DENIAL_PERIOD_US) {
		sandbox->audit_dropped++;
		return;
	}
	*full_us += DENIAL_PERIOD_US;
	audit_note(sandbox, "denial", result_describe_denial(denial));
}

void audit_end(struct sandbox *sandbox)
{
	if (sandbox->audited)
		audit_write(
			sandbox, "end",
			json_pack("{sI}", "denials_dropped", (json_int_t)sandbox->audit_dropped),
			&(struct sbx_error){ 0 });
}
