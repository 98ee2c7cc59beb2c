/* The toolbox itself: calls under way, those that have become tasks, and answers that are due. */
#include "libsbx/toolbox/sessions.h"
#include "libsbx/toolbox/tools.h"

#include <inttypes.h>
#include <sys/eventfd.h>

enum { WAIT_MS = 60000 };

static void clear_signal(struct watch *answer_due)
{
	eventfd_read(answer_due->fd, &(eventfd_t){ 0 });
}

static void make_due(struct tool_call *call)
{
	call->due = true;
	eventfd_write(call->toolbox->answer_due.fd, 1);
}

static void end_command(struct tool_call *call)
{
	watch_set(&call->progress, 0);
	watch_close(&call->deadline);
	sbx_command_free(call->command);
	call->command = NULL;
	call->session = NULL;
}

static void free_call(struct tool_call *call)
{
	end_command(call);
	TAILQ_REMOVE(&call->toolbox->calls, call, siblings);
	json_decref(call->answer);
	free(call);
}

/* Only a task has a status; the model gets any other call's answer as soon as there is one. */
static void conclude(struct tool_call *call, const char *error)
{
	end_command(call);
	if (error)
		json_merge(call->answer, "{so ss}", "error", json_of_text(error), "status",
			   "failed");
	if (!call->task) {
		json_object_del(call->answer, "status");
		make_due(call);
	}
}

static void advance(struct watch *progress)
{
	struct tool_call *call = CONTAINER_OF(progress, struct tool_call, progress);
	struct sbx_error err;
	int status = sbx_command_step(call->command, &err);

	if (status == 0)
		return;

	struct sbx_result *result = status > 0 ? sbx_command_wait(call->command, &err) : NULL;

	if (result)
		tool_describe_result(call->answer, result);
	conclude(call, result ? NULL : err.message);
	sbx_result_free(result);
}

static void become_task(struct watch *deadline)
{
	struct tool_call *call = CONTAINER_OF(deadline, struct tool_call, deadline);

	watch_close(deadline);
	call->task = true;
	json_merge(call->answer, "{so ss}", "task_id", json_sprintf("task-%" PRId64, call->ticket),
		   "status", "pending");
	make_due(call);
}

int call_start(struct tool_call *call, struct session *session, struct sbx_request *request,
	       struct sbx_error *err)
{
	call->command = request ? sbx_command_start(session->sandbox, request, err) : NULL;
	sbx_request_free(request);
	if (!call->command)
		return -1;
	call->session = session;
	call->progress.fd = sbx_command_fd(call->command);
	if (watch_set(&call->progress, EPOLLIN) < 0 ||
	    timer_set(&call->deadline, call->toolbox->wait_ms) < 0)
		return fail_errno(err, "watch the command");
	return 0;
}

void calls_abandon(struct sbx_toolbox *toolbox, const struct session *session, const char *why)
{
	for_each_queued(call, &toolbox->calls)
		if (call->session == session)
			conclude(call, why);
}

/* The oldest task that has ended gives way. */
static bool make_room(struct sbx_toolbox *toolbox)
{
	struct tool_call *spare = NULL;
	size_t count = 0;

	for_each_queued(call, &toolbox->calls) {
		spare = !spare && !call->command && !call->due ? call : spare;
		count++;
	}
	if (count >= MAX_CALLS && spare)
		free_call(spare);
	return count < MAX_CALLS || spare;
}

int64_t toolbox_call(struct sbx_toolbox *toolbox, const char *name, const json_t *arguments,
		     struct sbx_error *err)
{
	const struct tool *tool = tool_find(toolbox, name);

	if (!tool)
		return fail(err, ENOENT, "there is no tool '%.100s'", name);
	if (!make_room(toolbox))
		return fail(err, EAGAIN, "%d calls are under way, the most", MAX_CALLS);

	struct tool_call *call = malloc(sizeof(*call));
	struct sbx_error problem;

	if (!call)
		return fail_memory(err);
	*call = (struct tool_call){ .toolbox = toolbox,
				    .ticket = ++toolbox->last_ticket,
				    .answer = json_object(),
				    .progress = watch_of(toolbox->loop, -1, advance),
				    .deadline = watch_of(toolbox->loop, -1, become_task) };
	TAILQ_INSERT_TAIL(&toolbox->calls, call, siblings);
	if (tool_check_arguments(tool, arguments, &problem) < 0 ||
	    tool->handle(call, arguments, &problem) < 0)
		conclude(call, problem.message);
	else if (!call->command)
		make_due(call);
	return call->ticket;
}

int64_t sbx_toolbox_call(struct sbx_toolbox *toolbox, const char *name, const char *arguments,
			 struct sbx_error *err)
{
	json_auto_t *parsed = json_loads(arguments ? arguments : "{}", JSON_ALLOW_NUL, NULL);

	return toolbox_call(toolbox, name, parsed, err);
}

void sbx_toolbox_cancel(struct sbx_toolbox *toolbox, int64_t ticket)
{
	for_each_queued(call, &toolbox->calls)
		if (call->ticket == ticket)
			return free_call(call);
}

char *sbx_toolbox_next(struct sbx_toolbox *toolbox, int64_t *ticket)
{
	struct tool_call *call;

	for (int steps = 0; steps < MAX_CALLS && loop_step(toolbox->loop, 0) > 0;)
		steps++;
	TAILQ_FOREACH(call, &toolbox->calls, siblings)
		if (call->due)
			break;
	if (!call)
		return NULL;

	char *text = json_dumps(call->answer, JSON_COMPACT);

	*ticket = call->ticket;
	call->due = false;
	/* A notice is for the answer that first follows the loss. */
	json_object_del(call->answer, "notice");
	if (!call->task)
		free_call(call);
	return text;
}

int sbx_toolbox_fd(const struct sbx_toolbox *toolbox)
{
	return toolbox->loop;
}

void sbx_toolbox_set_patience(struct sbx_toolbox *toolbox, uint64_t ms)
{
	toolbox->wait_ms = ms;
}

struct sbx_toolbox *sbx_toolbox_new(struct sbx_error *err)
{
	struct sbx_toolbox *toolbox = calloc(1, sizeof(*toolbox));

	if (!toolbox)
		return fail_null(fail_memory(err));
	TAILQ_INIT(&toolbox->profiles);
	TAILQ_INIT(&toolbox->sessions);
	TAILQ_INIT(&toolbox->calls);
	toolbox->wait_ms = WAIT_MS;
	toolbox->loop = loop_open();
	toolbox->answer_due =
		watch_of(toolbox->loop, eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), clear_signal);
	if (watch_set(&toolbox->answer_due, EPOLLIN) == 0)
		return toolbox;
	error_set_errno(err, "make an event loop");
	sbx_toolbox_free(toolbox);
	return NULL;
}

void sbx_toolbox_free(struct sbx_toolbox *toolbox)
{
	if (!toolbox)
		return;
	for_each_queued(call, &toolbox->calls)
		free_call(call);
	for_each_queued(session, &toolbox->sessions)
		session_close(toolbox, session);
	for_each_queued(profile, &toolbox->profiles) {
		policy_free(&profile->policy);
		free(profile);
	}
	watch_close(&toolbox->answer_due);
	fd_close(&toolbox->loop);
	free(toolbox);
}
