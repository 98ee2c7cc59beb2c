/* Commands that clients ask for. The supervisor keeps a detached one's output, within bounds. */
#include "runtime/server/server.h"

#include <signal.h>

#include "base/text.h"
#include "libsbx/streams.h"

enum {
	MAX_KEPT_JOBS = 256, /* detached ones that have ended */
	MAX_KEPT_BYTES = 64 << 20,
	MAX_DRAINS = 256,
	MAX_READ_BYTES = 1 << 20,
};

static void free_job(struct job *job)
{
	TAILQ_REMOVE(&job->server->jobs, job, siblings);
	relay_close(&job->relays[0]);
	relay_close(&job->relays[1]);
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
	struct drain *drain = count < MAX_DRAINS ? malloc(sizeof(*drain)) : NULL;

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

/* Its output is read in parts, as it may be more than one message holds. */
static void tell_waiter(struct client *client)
{
	struct result bare = client->awaited->task.result;

	memset(bare.output, 0, sizeof(bare.output));
	client_send_result(client, &bare);
	client->awaited = NULL;
}

/* The oldest go first. The one that has just ended always stays. */
static void forget_old_jobs(struct server *server, const struct job *newest)
{
	size_t count = 0, bytes = 0;
	struct job *job, *next;

	TAILQ_FOREACH(job, &server->jobs, siblings)
		if (!job->task.sandbox) {
			count++;
			bytes += job->task.result.output[0].size + job->task.result.output[1].size;
		}
	for (job = TAILQ_FIRST(&server->jobs);
	     job && (count > MAX_KEPT_JOBS || bytes > MAX_KEPT_BYTES); job = next) {
		next = TAILQ_NEXT(job, siblings);
		if (job->task.sandbox || job == newest || job->role != ROLE_ANY)
			continue;
		count--;
		bytes -= job->task.result.output[0].size + job->task.result.output[1].size;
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

	close_logs(job);
	server->ending |= job->role == ROLE_LAST;
	if (job->role == ROLE_MAIN || job->role == ROLE_LAST)
		manage_note_exit(server, result_status(&task->result));
	engagement_end(&job->owner, &task->result);
	if (job->context)
		context_ended(job);
	manage_note_activity(server);
	if (!job->detached && job->role == ROLE_ANY) {
		free_job(job);
		return;
	}
	TAILQ_FOREACH(client, &server->clients, siblings)
		if (client->awaited == job)
			tell_waiter(client);
	forget_old_jobs(server, job);
}

static void nudge_job(struct engagement *owner, int signal)
{
	struct task *task = &CONTAINER_OF(owner, struct job, owner)->task;

	if (signal)
		task_signal(task, signal);
	else
		task_kill(task, SBX_ENDED_CANCELLED);
}

static void pass_terminal(struct task *task, int master)
{
	struct job *job = CONTAINER_OF(task, struct job, task);

	if (job->owner.client)
		client_answer(job->owner.client, REPLY_TERMINAL, .fds = { master }, 1);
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
			     .role = request->id,
			     .owner.nudge = nudge_job,
			     .relays = { relay_none(), relay_none() } };
	TAILQ_INSERT_TAIL(&server->jobs, job, siblings);
	if ((server->exited ? fail(err, ESRCH, "the sandbox's main command has ended")
			    : task_start(&server->sandbox, &job->task, request, err)) < 0) {
		free_job(job);
		return NULL;
	}
	job->words = command_describe(request);
	return job;
}

int jobs_exec(struct client *client, struct message *request, struct sbx_error *err)
{
	struct job *job = start_job(client->server, request, err);

	if (job)
		client_engage(client, &job->owner);
	return job ? 0 : -1;
}

void job_reset_output(struct job *job)
{
	uint64_t limit = policy_number(&job->server->policy, KEY_OUTPUT);

	job->output_room = job->detached && limit ? limit : result_output_room(limit);
	job->relays[0].dropped = job->relays[1].dropped = 0;
}

static void keep_output(struct job *job, size_t index, int pipe)
{
	relay_start_capture(&job->relays[index], job->server->loop, pipe,
			    &job->task.result.output[index], &job->output_room);
}

struct job *jobs_start_own(struct server *server, const struct message *request,
			   const char *const *argv, int channel, struct sbx_error *err)
{
	const struct command_header *asked = request->data;
	struct buffer strings = message_strings(request, sizeof(*asked));
	auto_free const char **words = strings_vector(&strings);
	/* A context's calls have the timeout, not its interpreter. */
	struct command_header header = { channel < 0 ? asked->timeout_ms : COMMAND_NO_TIMEOUT,
					 .streams = { STREAM_NULL, STREAM_PIPE, STREAM_PIPE },
					 .has_channel = channel >= 0 };
	CLEANUP(streams_close) struct streams streams;
	auto_buffer packed = { 0 };

	streams_open(&streams, -1, true);

	auto_fd output = words ? streams_make_pipe(&streams, 1, err) : fail_memory(err);
	auto_fd errors = output < 0 ? -1 : streams_make_pipe(&streams, 2, err);

	if (errors < 0 || command_pack(&packed, header, words[0], argv,
				       words + 1 + asked->argument_count, err) < 0)
		return NULL;

	struct job *job =
		start_job(server,
			  &(struct message){ .data = packed.data,
					     packed.size,
					     { streams.ends[1], streams.ends[2], channel },
					     channel < 0 ? 2 : 3 },
			  err);

	if (job) {
		job_reset_output(job);
		keep_output(job, 0, fd_take(&output));
		keep_output(job, 1, fd_take(&errors));
	}
	return job;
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

	if (!job)
		return -1;
	job->detached = true;
	job_reset_output(job);
	for (size_t i = 0; pipe_count + i < request->fd_count; i++)
		keep_output(job, i, fd_take(&request->fds[pipe_count + i]));
	client_answer(client, REPLY_DONE, job->task.id);
	return 0;
}

static struct job *find_job(const struct server *server, uint32_t id, struct sbx_error *err)
{
	struct job *job;

	TAILQ_FOREACH(job, &server->jobs, siblings)
		if (job->task.id == id && (job->detached || job->role != ROLE_ANY))
			return job;
	error_set(
		err, ESRCH,
		"the sandbox has no task %u; it keeps the last %d that ended, and 64M of their output",
		id, MAX_KEPT_JOBS);
	return NULL;
}

int jobs_wait(struct client *client, struct message *request, struct sbx_error *err)
{
	client->awaited = find_job(client->server, request->id, err);
	if (!client->awaited)
		return -1;
	if (!client->awaited->task.sandbox)
		tell_waiter(client);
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

	const struct buffer *output = &job->task.result.output[wanted->stream - 1];
	size_t size = wanted->offset < output->size ? output->size - wanted->offset : 0;

	size = size < wanted->max ? size : wanted->max;
	size = size < MAX_READ_BYTES ? size : MAX_READ_BYTES;
	client_answer(client, REPLY_DONE, !job->task.sandbox,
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
		task_kill(&job->task, SBX_ENDED_CANCELLED);
	else
		task_signal(&job->task, *number);
	client_answer(client, REPLY_DONE);
	return 0;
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
