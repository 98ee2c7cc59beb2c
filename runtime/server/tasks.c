/* Starts the commands that clients ask for, and keeps the tasks among them, within bounds. */
#include "runtime/server/tasks.h"

#include "runtime/server/manage.h"
#include "runtime/supervisor/init_channel.h"

enum {
	MAX_KEPT_TASKS = 256, /* that have ended */
	MAX_KEPT_BYTES = 64 << 20,
	MAX_READ_BYTES = 1 << 20,
};

/* Without its output, which is read in parts, as it may be more than one message holds. */
static void tell_follower(struct client *client)
{
	struct sbx_result bare = client->followed->result;

	memset(bare.output, 0, sizeof(bare.output));
	client_check_sent(client, result_send(client->watch.fd, &bare));
	client->followed = NULL;
}

/* Counts from the newest, so that the oldest go. The one that has just ended always stays. */
static void forget_old_tasks(struct sandbox *sandbox, const struct command *ended)
{
	size_t count = 1, bytes = ended->result.output[0].size + ended->result.output[1].size;

	for (struct command *task = TAILQ_LAST(&sandbox->commands, commands), *older; task;
	     task = older) {
		older = TAILQ_PREV(task, commands, siblings);
		if (task->running || task == ended)
			continue;
		bytes += task->result.output[0].size + task->result.output[1].size;
		if ((++count > MAX_KEPT_TASKS || bytes > MAX_KEPT_BYTES) && task->role == ROLE_ANY)
			command_free(task);
	}
}

static void task_ended(struct command *task)
{
	struct server *server = task->owner;
	struct sandbox *sandbox = task->sandbox;

	server->ending |= task->role == ROLE_LAST;
	if (task->role != ROLE_ANY && sandbox->entry.rundir >= 0 && !sandbox->lost) {
		init_channel_post(sandbox, INIT_SIGNAL_ALL, BODY(init_signal, 0, SIGKILL));
		sandbox->entry.record.state = RECORD_EXITED;
		sandbox->entry.record.status = sbx_result_status(&task->result);
		manage_publish(server, NULL);
	}
	for_each_queued(client, &server->clients)
		if (client->followed == task)
			tell_follower(client);
	forget_old_tasks(sandbox, task);
}

int tasks_start(struct client *client, struct message *request, struct sbx_error *err)
{
	uint64_t limit = policy_number(&client->server->policy, KEY_OUTPUT);
	struct spec spec;
	struct command *command = spec_unpack(&spec, request, err) < 0
					  ? NULL
					  : command_start(&client->server->sandbox, &spec, err);

	if (!command)
		return -1;
	command->owner = client->server;
	command->role = spec.header.role;
	command->detached = request->type == REQUEST_DETACH;
	command->kept = command->detached || command->role != ROLE_ANY;
	command->ended = command->kept ? task_ended : NULL;
	if (!command->detached) {
		work_await(&command->work, &client->waiter);
		return 0;
	}
	/* It is read in parts, so it need not fit in one result. */
	command->output_room = limit ? limit : command->output_room;
	return client_reply(client, REPLY_DONE, BODY(control_task, command->id));
}

static struct command *find_task(const struct server *server, uint32_t id, struct sbx_error *err)
{
	for_each_queued(task, &server->sandbox.commands)
		if (task->id == id && task->kept)
			return task;
	return fail_null(fail(
		err, ESRCH,
		"the sandbox has no task %u; it keeps the last %d that ended, and 64M of their output",
		id, MAX_KEPT_TASKS));
}

int tasks_wait(struct client *client, struct message *request, struct sbx_error *err)
{
	const struct control_task *wanted = request->body;

	client->followed = find_task(client->server, wanted->task, err);
	if (!client->followed)
		return -1;
	if (!client->followed->running)
		tell_follower(client);
	return 0;
}

int tasks_read(struct client *client, struct message *request, struct sbx_error *err)
{
	const struct control_read *wanted = request->body;
	const struct command *task = find_task(client->server, wanted->task, err);

	if (!task)
		return -1;
	if (wanted->stream < 1 || wanted->stream > 2)
		return fail(err, EINVAL, "a task has the streams 1 and 2");

	const struct buffer *output = &task->result.output[wanted->stream - 1];
	size_t left = wanted->offset < output->size ? output->size - wanted->offset : 0;

	return client_reply(client, REPLY_DONE, BODY(control_output, !task->running),
			    .data = buffer_of(left ? output->data + wanted->offset : NULL,
					      MIN(left, MIN(wanted->max_bytes, MAX_READ_BYTES))));
}

int tasks_signal(struct client *client, struct message *request, struct sbx_error *err)
{
	const struct control_signal *signal = request->body;
	struct command *task = find_task(client->server, signal->task, err);

	if (!task)
		return -1;
	if (signal->number < 1 || signal->number >= NSIG)
		return fail(err, EINVAL, "there is no such signal");
	task->work.signal(&task->work, signal->number == SIGKILL ? 0 : signal->number);
	return client_reply(client, REPLY_DONE);
}

json_t *tasks_describe(const struct server *server)
{
	json_t *list = json_array();

	for_each_queued(command, &server->sandbox.commands)
		json_append(list, "{sI ss? sb sb so}", "task", (json_int_t)command->id, "command",
			    command->words, "detached", command->detached, "running",
			    command->running, "status",
			    command->running ? json_null()
					     : json_integer(sbx_result_status(&command->result)));
	return list;
}
