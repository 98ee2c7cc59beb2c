/* What each tool does. */
#include "libsbx/toolbox/tools.h"
#include "libsbx/toolbox/sessions.h"

#include "runtime/protocol/result.h"

/* The offset of a character in valid UTF-8, or the text's size. */
static size_t offset_of(const char *text, size_t size, size_t character)
{
	size_t at = 0;

	for (; at < size; at++)
		if ((text[at] & 0xc0) != 0x80 && character-- == 0)
			break;
	return at;
}

/* Takes the string. The end of a program's output says the most, so it is the middle that goes. */
static void set_text(json_t *answer, const char *name, json_t *string, bool keep_end)
{
	enum { NOTE_CHARACTERS = 100 };
	json_auto_t *whole = string;
	const char *text = json_string_value(whole);
	size_t size = json_string_length(whole), count = 0;
	auto_buffer cut = { 0 };

	for (size_t at = 0; at < size; at++)
		count += (text[at] & 0xc0) != 0x80;
	if (count <= MAX_CHARACTERS) {
		json_object_set(answer, name, whole);
		return;
	}
	size_t kept = MAX_CHARACTERS - NOTE_CHARACTERS, tail = keep_end ? kept / 2 : 0;
	size_t resume = offset_of(text, size, count - tail);

	buffer_add(&cut, text, offset_of(text, size, kept - tail));
	buffer_printf(&cut, "\n[truncated: this text was cut to %d characters here]\n",
		      MAX_CHARACTERS);
	buffer_add(&cut, text + resume, size - resume);
	json_object_set_new(answer, name, json_of_output(&cut));
	json_object_set_new(answer, "truncated", json_true());
}

void tool_describe_result(json_t *answer, const struct sbx_result *result)
{
	static const char *const passed[] = { "figures", "output_files" };

	json_auto_t *whole = result_describe(result);
	auto_buffer notes = { 0 };
	int status = sbx_result_status(result);

	set_text(answer, "stdout", json_of_output(&result->output[0]), true);
	set_text(answer, "stderr", json_of_output(&result->output[1]), true);
	json_object_set_new(answer, "exit_code", json_integer(status));
	if (json_is_string(json_object_get(whole, "value")))
		set_text(answer, "value", json_incref(json_object_get(whole, "value")), true);
	for_each_row(name, passed)
		if (json_array_size(json_object_get(whole, *name)))
			json_object_set(answer, *name, json_object_get(whole, *name));
	result_explain(result, &notes);
	if (result->denials.size)
		buffer_printf(
			&notes,
			"Only the operator can change that: work within the profile, or ask the user.\n");
	if (notes.size)
		set_text(answer, result->denials.size ? "denied" : "note", json_of_output(&notes),
			 false);
	if (result->summary.ended == SBX_ENDED_ERROR || result->summary.ended == SBX_ENDED_TIMEOUT)
		json_object_set_new(answer, "error",
				    json_of_output(result->error.size ? &result->error : &notes));
	json_object_set_new(answer, "status",
			    json_string(result->summary.ended == SBX_ENDED_TIMEOUT ? "timed_out"
					: status                                   ? "failed"
										   : "succeeded"));
}

static int run(struct tool_call *call, const json_t *arguments, const char *language,
	       const char *field, struct sbx_error *err)
{
	struct session *session = session_for(call, arguments, err);
	const char *code = json_string_in(arguments, field);

	return session ? call_start(call, session, sbx_request_new_code(language, NULL, code, err),
				    err)
		       : -1;
}

int tool_run_code(struct tool_call *call, const json_t *arguments, struct sbx_error *err)
{
	return run(call, arguments, json_text_in(arguments, "language", "python"), "code", err);
}

int tool_run_command(struct tool_call *call, const json_t *arguments, struct sbx_error *err)
{
	return run(call, arguments, "bash", "command", err);
}

int tool_install(struct tool_call *call, const json_t *arguments, struct sbx_error *err)
{
	const json_t *packages = json_object_get(arguments, "packages");
	const char *ecosystem = json_text_in(arguments, "ecosystem", "python");
	auto_free const char **specs = calloc(json_array_size(packages) + 1, sizeof(*specs));
	struct session *session =
		specs ? session_for(call, arguments, err) : fail_null(fail_memory(err));

	if (!session)
		return -1;
	for (size_t i = 0; i < json_array_size(packages); i++)
		specs[i] = json_string_value(json_array_get(packages, i));
	return call_start(call, session, sbx_request_new_install(ecosystem, specs, err), err);
}

int tool_check_task(struct tool_call *call, const json_t *arguments, UNUSED struct sbx_error *err)
{
	const json_t *id = json_object_get(arguments, "task_id");

	json_object_set(call->answer, "task_id", (json_t *)id);
	json_object_set_new(call->answer, "status", json_string("unknown"));
	for_each_queued(task, &call->toolbox->calls)
		if (task->task && json_equal(json_object_get(task->answer, "task_id"), id))
			json_object_update(call->answer, task->answer);
	return 0;
}

int tool_write_file(struct tool_call *call, const json_t *arguments, struct sbx_error *err)
{
	struct session *session = session_for(call, arguments, err);
	json_t *path = json_object_get(arguments, "path"),
	       *content = json_object_get(arguments, "content");

	json_object_set(call->answer, "path", path);
	if (!session ||
	    sbx_file_write(session->sandbox, json_string_value(path), json_string_value(content),
			   json_string_length(content), 0, err) < 0)
		return -1;
	json_object_set_new(call->answer, "written", json_true());
	return 0;
}

int tool_read_file(struct tool_call *call, const json_t *arguments, struct sbx_error *err)
{
	enum { ENOUGH_BYTES = 4 * MAX_CHARACTERS + 4 };
	struct session *session = session_for(call, arguments, err);
	json_t *path = json_object_get(arguments, "path");
	auto_fd file = session ? sbx_file_open(session->sandbox, json_string_value(path), err) : -1;
	auto_buffer start = { 0 };
	ssize_t size = file < 0 || !buffer_reserve(&start, ENOUGH_BYTES)
			       ? -1
			       : read(file, start.data, ENOUGH_BYTES);

	json_object_set(call->answer, "path", path);
	if (size < 0)
		return file < 0 ? -1 : fail_errno(err, "read %s", json_string_value(path));
	buffer_grow(&start, (size_t)size);
	set_text(call->answer, "content", json_of_output(&start), false);
	return 0;
}

static json_t *describe_session(const struct session *session)
{
	return json_pack("{ss so so}", "sandbox_session_id", session->id.text, "name",
			 json_of_text(*session->name ? session->name : NULL), "profile",
			 json_of_text(session->profile->name));
}

int tool_list_sessions(struct tool_call *call, UNUSED const json_t *arguments,
		       UNUSED struct sbx_error *err)
{
	json_t *list = json_array();

	for_each_queued(session, &call->toolbox->sessions)
		json_array_append_new(list, describe_session(session));
	json_object_set_new(call->answer, "sessions", list);
	return 0;
}

int tool_new_session(struct tool_call *call, const json_t *arguments, struct sbx_error *err)
{
	struct profile *profile =
		profile_find(call->toolbox, json_text_in(arguments, "profile", NULL), err);
	struct session *session = profile ? session_open(call->toolbox, profile, NULL, err) : NULL;
	const char *name = json_text_in(arguments, "name", NULL);

	if (!session)
		return -1;
	if (name)
		text_escape(session->name, sizeof(session->name), name, strlen(name));
	json_object_update_new(call->answer, describe_session(session));
	return 0;
}

int tool_destroy_session(struct tool_call *call, const json_t *arguments, struct sbx_error *err)
{
	struct session *session = session_find(
		call->toolbox, json_text_in(arguments, "sandbox_session_id", NULL), err);

	if (!session)
		return -1;
	if (session->lent)
		return fail(
			err, EPERM,
			"that sandbox belongs to the program that you run in, which alone can end it");
	json_merge(call->answer, "{ss sb}", "sandbox_session_id", session->id.text, "destroyed",
		   true);
	session_close(call->toolbox, session);
	return 0;
}
