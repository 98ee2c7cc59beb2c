/* Commands that clients ask for. The supervisor keeps a detached one's output, within bounds. */
#include "runtime/server/server.h"

#include <signal.h>

#include "base/text.h"
#include "runtime/client/streams.h"

enum {
	MOST_KEPT_JOBS = 256, /* detached ones that have ended */
	MOST_KEPT_BYTES = 64 << 20,
	MOST_DRAINS = 256,
	MOST_READ_BYTES = 1 << 20,
};

static void free_job(struct job *job)
{
	TAILQ_REMOVE(&job->server->jobs, job, siblings);
	for (int i = 0; i < 2; i++) {
		relay_close(&job->relays[i]);
		buffer_free(&job->output[i]);
	}
	result_free(&job->task.result);
	free(job->words);
	free(job);
}

/* Past the limit the pipe is closed, and its writers get SIGPIPE. */
static void discard(struct server *server, int pipe)
{
	size_t count = 0;

	for (struct drain *drain = LIST_FIRST(&server->drains), *next; drain; drain = next) {
		next = LIST_NEXT(drain, siblings);
		count += !drain->relay.done;
		if (drain->relay.done) {
			LIST_REMOVE(drain, siblings);
			free(drain);
		}
	}
	struct drain *drain = count < MOST_DRAINS ? malloc(sizeof(*drain)) : NULL;

	if (!drain) {
		close(pipe);
		return;
	}
	LIST_INSERT_HEAD(&server->drains, drain, siblings);
	relay_start(&drain->relay, server->loop, pipe, -1);
}

int jobs_discard(struct client *client, struct message *request, UNUSED struct sbx_error *err)
{
	for (size_t i = 0; i < request->fd_count; i++)
		discard(client->server, fd_take(&request->fds[i]));
	return 0;
}

static void send_result(struct client *client, const struct job *job)
{
	auto_buffer packed = { 0 };

	result_pack(&job->task.result, &packed);
	client_answer(client, CONTROL_RESULT, .data = packed.data, packed.size);
	client->job = NULL;
}

/* The oldest go first. The one that has just ended always stays. */
static void forget_old_jobs(struct server *server, const struct job *newest)
{
	size_t count = 0, bytes = 0;
	struct job *job, *next;

	TAILQ_FOREACH(job, &server->jobs, siblings)
		if (!job->task.sandbox) {
			count++;
			bytes += job->output[0].size + job->output[1].size;
		}
	for (job = TAILQ_FIRST(&server->jobs);
	     job && (count > MOST_KEPT_JOBS || bytes > MOST_KEPT_BYTES); job = next) {
		next = TAILQ_NEXT(job, siblings);
		if (job->task.sandbox || job == newest)
			continue;
		count--;
		bytes -= job->output[0].size + job->output[1].size;
		free_job(job);
	}
}

static void close_logs(struct job *job)
{
	for (struct relay *relay = job->relays; relay < job->relays + 2; relay++) {
		streams_drain(relay, true);
		if (relay->from.fd >= 0)
			discard(job->server, fd_take(&relay->from.fd));
	}
	result_note_dropped(&job->task.result, job->relays[0].dropped + job->relays[1].dropped,
			    policy_number(&job->server->policy, KEY_OUTPUT));
}

static void job_ended(struct task *task)
{
	struct job *job = CONTAINER_OF(task, struct job, task);
	struct server *server = job->server;
	struct client *client;

	if (job->owner)
		send_result(job->owner, job);
	manage_note_activity(server);
	if (!job->detached) {
		free_job(job);
		return;
	}
	close_logs(job);
	LIST_FOREACH(client, &server->clients, siblings)
		if (client->job == job)
			send_result(client, job);
	forget_old_jobs(server, job);
}

static void pass_terminal(struct task *task, int master)
{
	struct job *job = CONTAINER_OF(task, struct job, task);

	if (job->owner)
		client_answer(job->owner, CONTROL_TERMINAL, .fds = { master }, 1);
	close(master);
}

static struct job *start_job(struct server *server, const struct message *request,
			     struct sbx_error *err)
{
	struct job *job = malloc(sizeof(*job));

	if (!job) {
		(void)fail_memory(err);
		return NULL;
	}
	*job = (struct job){ .server = server,
			     .task = { .opened_terminal = pass_terminal, .ended = job_ended },
			     .relays = { relay_none(), relay_none() } };
	TAILQ_INSERT_TAIL(&server->jobs, job, siblings);
	if (task_start(&server->sandbox, &job->task, request, err) < 0) {
		free_job(job);
		return NULL;
	}
	job->words = command_describe(request);
	return job;
}

int jobs_exec(struct client *client, struct message *request, struct sbx_error *err)
{
	client->job = start_job(client->server, request, err);
	if (!client->job)
		return -1;
	client->job->owner = client;
	return 0;
}

/* The client makes the pipes. After the command's ends come ours, for output and then for errors.
 */
int jobs_detach(struct client *client, struct message *request, struct sbx_error *err)
{
	struct server *server = client->server;
	size_t pipe_count;

	if (!command_check(request, &pipe_count) || request->fd_count > pipe_count + 2)
		return fail(err, EBADMSG, "received a malformed command");

	struct job *job = start_job(server, request, err);
	uint64_t most = policy_number(&server->policy, KEY_OUTPUT);

	if (!job)
		return -1;
	job->detached = true;
	job->output_room = most ? most : SIZE_MAX;
	for (size_t i = 0; pipe_count + i < request->fd_count; i++)
		relay_start_capture(&job->relays[i], server->loop,
				    fd_take(&request->fds[pipe_count + i]), &job->output[i],
				    &job->output_room);
	client_answer(client, CONTROL_DONE, job->task.id);
	return 0;
}

static struct job *find_job(const struct server *server, uint32_t id, struct sbx_error *err)
{
	struct job *job;

	TAILQ_FOREACH(job, &server->jobs, siblings)
		if (job->task.id == id && job->detached)
			return job;
	error_set(
		err, ESRCH,
		"the sandbox has no task %u; it keeps the last %d that ended, and 64M of their output",
		id, MOST_KEPT_JOBS);
	return NULL;
}

int jobs_wait(struct client *client, struct message *request, struct sbx_error *err)
{
	client->job = find_job(client->server, request->id, err);
	if (!client->job)
		return -1;
	if (!client->job->task.sandbox)
		send_result(client, client->job);
	return 0;
}

int jobs_read(struct client *client, struct message *request, struct sbx_error *err)
{
	const struct control_read *wanted = message_body(request, struct control_read);
	const struct job *job = find_job(client->server, request->id, err);

	if (!job)
		return -1;
	if (!wanted || wanted->stream < 1 || wanted->stream > 2)
		return fail(err, EINVAL, "a task has the streams 1 and 2");

	const struct buffer *output = &job->output[wanted->stream - 1];
	size_t size = wanted->offset < output->size ? output->size - wanted->offset : 0;

	size = size < wanted->most ? size : wanted->most;
	size = size < MOST_READ_BYTES ? size : MOST_READ_BYTES;
	client_answer(client, CONTROL_DONE, !job->task.sandbox,
		      size ? output->data + wanted->offset : NULL, size);
	return 0;
}

int jobs_signal(struct client *client, struct message *request, struct sbx_error *err)
{
	const int *number = message_body(request, int);
	struct job *job = find_job(client->server, request->id, err);

	if (!job)
		return -1;
	if (!number || *number < 1 || *number >= NSIG)
		return fail(err, EINVAL, "there is no such signal");
	if (*number == SIGKILL)
		task_kill(&job->task, ENDED_CANCELLED);
	else
		task_signal(&job->task, *number);
	client_answer(client, CONTROL_DONE);
	return 0;
}

/* It may cross with the result, and then finds no command. */
int jobs_nudge(struct client *client, struct message *request, UNUSED struct sbx_error *err)
{
	const int *number = message_body(request, int);

	if (!number || !client->job || client->job->owner != client)
		return 0;
	if (*number)
		task_signal(&client->job->task, *number);
	else
		task_kill(&client->job->task, ENDED_CANCELLED);
	return 0;
}

void jobs_lose_client(struct client *client)
{
	if (client->job && client->job->owner == client) {
		client->job->owner = NULL;
		task_kill(&client->job->task, ENDED_CANCELLED);
	}
}

json_t *jobs_describe(const struct server *server)
{
	json_t *list = json_array();
	const struct job *job;

	TAILQ_FOREACH(job, &server->jobs, siblings)
		json_array_append_new(
			list, json_pack("{sI ss? sb sb so}", "task", (json_int_t)job->task.id,
					"command", job->words, "detached", job->detached, "running",
					job->task.sandbox != NULL, "status",
					job->task.sandbox
						? json_null()
						: json_integer(result_status(&job->task.result))));
	return list;
}

void jobs_close(struct server *server)
{
	for (struct job *job = TAILQ_FIRST(&server->jobs), *next; job; job = next) {
		next = TAILQ_NEXT(job, siblings);
		free_job(job);
	}
	for (struct drain *drain = LIST_FIRST(&server->drains), *next; drain; drain = next) {
		next = LIST_NEXT(drain, siblings);
		relay_close(&drain->relay);
		free(drain);
	}
}
