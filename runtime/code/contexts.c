/*
 * Runs code. A language with a driver gets a context: an interpreter that stays, as one long
 * command, and takes calls on a socket. It runs the caller's code, so all that it says is checked
 * and bounded; at worst it spoils its own answers.
 */
#include "runtime/code/contexts.h"

#include <sys/socket.h>

#include "base/fd.h"
#include "runtime/code/outputs.h"
#include "runtime/policy/languages.h"
#include "runtime/supervisor/audit.h"
#include "runtime/supervisor/guarding.h"

enum { MAX_CONTEXTS = 16, MAX_ANSWER_BYTES = 12 << 20, GRACE_MS = 2000, READ_BYTES = 64 << 10 };

struct context {
	LIST_ENTRY(context) siblings;
	struct contexts *contexts;
	struct sandbox *sandbox;
	char name[160];              /* the language, and what the caller calls it */
	char *dir;                   /* that it was started in */
	struct command *interpreter; /* or NULL */
	bool lost;                   /* and the next answer is to say so */
	bool disconnected;           /* its channel is gone, and it is about to be */
	uint32_t installs;           /* that it has been told of */
	struct watch channel, clock;
	struct relay sending;
	struct buffer heard;
	/* The call under way. */
	bool busy;
	struct work work;
	json_int_t call;
	uint64_t started_us, timeout_ms;
	enum sbx_ending interrupted_for;
	struct buffer files;
};

static void interrupt(struct context *context, enum sbx_ending why)
{
	if (context->interrupted_for != SBX_ENDED_EXIT)
		return;
	context->interrupted_for = why;
	command_signal(context->interpreter, SIGINT);
	timer_set(&context->clock, GRACE_MS);
}

static void tick(struct watch *clock)
{
	struct context *context = CONTAINER_OF(clock, struct context, clock);

	timer_set(clock, 0);
	if (context->interrupted_for == SBX_ENDED_EXIT && !context->disconnected)
		interrupt(context, SBX_ENDED_TIMEOUT);
	else
		command_kill(context->interpreter, SBX_ENDED_CANCELLED);
}

static void signal_call(struct work *work, int signal)
{
	struct context *context = CONTAINER_OF(work, struct context, work);

	if (signal)
		command_signal(context->interpreter, signal);
	else
		interrupt(context, SBX_ENDED_CANCELLED);
}

/* Clients decode it, or pass it on to a model. */
static bool is_base64(const json_t *data)
{
	const char *text = json_string_value(data);
	size_t size = json_string_length(data), plain = text ? strspn(text, ALPHANUMERIC "+/") : 0;

	return plain && size % 4 == 0 && size - plain <= 2 &&
	       strspn(text + plain, "=") == size - plain;
}

static json_t *describe_figures(const json_t *figures)
{
	json_t *list = json_array();

	for_each_json(data, figures)
		if (is_base64(data))
			json_append(list, "{ss sO}", "mime_type", "image/png", "data", data);
	return list;
}

/* `answer` is the driver's, or NULL if it died. */
static void end_call(struct context *context, struct sbx_result *result, const json_t *answer)
{
	struct sandbox *sandbox = context->sandbox;
	const char *name = NULL, *message = NULL, *traceback = NULL;
	bool raised = json_unpack(json_object_get(answer, "exception"), "{ss ss ss}", "name", &name,
				  "message", &message, "traceback", &traceback) == 0;
	json_t *value = json_object_get(answer, "value");
	json_auto_t *extra = json_pack(
		"{sO? so? so so}", "value", json_is_string(value) ? value : NULL, "exception",
		raised ? json_pack("{ss ss ss}", "name", name, "message", message, "traceback",
				   traceback)
		       : NULL,
		"figures", describe_figures(json_object_get(answer, "figures")), "output_files",
		outputs_since(sandbox->overmounts.root.root, context->dir, &context->files));
	auto_free char *text = json_dumps(extra, JSON_COMPACT);

	buffer_printf(&result->extra, "%s", text ? text : "{}");
	if (context->interrupted_for != SBX_ENDED_EXIT) {
		result->summary.ended = context->interrupted_for;
		result->summary.exit_code = -1;
		result->summary.signal = answer ? SIGINT : SIGKILL;
	}
	if (context->interrupted_for == SBX_ENDED_TIMEOUT)
		sandbox_deny_to(sandbox, result, DENIED_TIMEOUT, "timeout",
				text_of_ms(context->timeout_ms).text, 1);
	result->summary.wall_us = clock_now_us() - context->started_us;
	result->summary.state = context->lost || !answer ? STATE_LOST : STATE_KEPT;
	work_finish(&context->work, result);
	timer_set(&context->clock, 0);
	context->busy = context->lost = false;
	context->contexts->resting_count++;
	sandbox->work_ended = true;
}

static uint64_t count_of(const json_t *answer, const char *name)
{
	json_int_t count = json_number_in(answer, name);

	return count > 0 ? (uint64_t)count : 0;
}

/* The driver flushed its streams before it answered, so all the output is in the pipes. */
static void take_answer(struct context *context, const json_t *answer)
{
	struct sandbox *sandbox = context->sandbox;
	struct sbx_result *result = &context->interpreter->result;

	if (!context->busy || json_number_in(answer, "call") != context->call)
		return;
	command_collect_output(context->interpreter);
	egress_collect(sandbox, REPORT_NOW);
	result->summary.exit_code = (int32_t)(count_of(answer, "status") & 0xff);
	guarding_end(sandbox, result, false);
	result->summary.cpu_us = count_of(answer, "cpu_us");
	result->summary.peak_bytes = count_of(answer, "peak_bytes");
	end_call(context, result, answer);
	result_free(result);
	sandbox_begin_result(sandbox, result);
	context->interpreter->output_room =
		result_output_room(policy_number(sandbox->plan.policy, KEY_OUTPUT));
}

/* Any line but the answer to this call was written by the code itself, and is ignored. */
static void hear(struct watch *channel)
{
	struct context *context = CONTAINER_OF(channel, struct context, channel);
	struct buffer *heard = &context->heard;
	char *room = heard->size < MAX_ANSWER_BYTES ? buffer_reserve(heard, READ_BYTES) : NULL;
	ssize_t got = room ? recv(channel->fd, room, READ_BYTES, MSG_DONTWAIT) : 0;
	char *start = heard->data, *end = room;

	if (got < 0 && errno == EAGAIN)
		return;
	if (got <= 0) {
		watch_close(channel);
		/* It is probably exiting, so wait for its own status before killing it. */
		context->disconnected = true;
		timer_set(&context->clock, room ? GRACE_MS : 1);
		return;
	}
	buffer_grow(heard, (size_t)got);
	for (; (end = memchr(end, '\n', heard->size - (size_t)(end - heard->data)));
	     start = ++end) {
		json_auto_t *answer =
			end > start ? json_loadb(start, (size_t)(end - start), JSON_ALLOW_NUL, NULL)
				    : NULL;

		if (answer)
			take_answer(context, answer);
	}
	memmove(heard->data, start, heard->size -= (size_t)(start - heard->data));
}

static void interpreter_ended(struct command *interpreter)
{
	struct context *context = interpreter->owner;

	if (context->busy)
		end_call(context, &interpreter->result, NULL);
	context->contexts->resting_count--;
	context->interpreter = NULL;
	/* One that never started had no state to lose. */
	context->lost = !interpreter->result.error.size;
	context->disconnected = false;
	timer_set(&context->clock, 0);
	watch_close(&context->channel);
	relay_close(&context->sending);
	buffer_free(&context->heard);
}

static struct context *find_context(struct contexts *contexts, const char *language,
				    const char *called, struct sbx_error *err)
{
	struct context *context;
	char name[sizeof(context->name)];
	size_t count = 0;

	print_into(name, "%.64s %.64s", language, called);
	LIST_FOREACH(context, &contexts->all, siblings) {
		if (!strcmp(context->name, name))
			return context;
		count++;
	}
	if (count == MAX_CONTEXTS || strlen(called) > 64 || !(context = malloc(sizeof(*context))))
		return fail_null(
			fail(err, EAGAIN,
			     "a sandbox has up to %d contexts, with names of up to 64 bytes",
			     MAX_CONTEXTS));
	*context = (struct context){ .contexts = contexts,
				     .sandbox = contexts->sandbox,
				     .channel = watch_of(contexts->sandbox->loop, -1, hear),
				     .clock = watch_of(contexts->sandbox->loop, -1, tick),
				     .sending = relay_none(),
				     .work.signal = signal_call };
	memcpy(context->name, name, sizeof(name));
	LIST_INSERT_HEAD(&contexts->all, context, siblings);
	return context;
}

/* Runs a language's command, with the code as one more argument. A context's has a channel. */
static struct command *start_language(struct sandbox *sandbox, const struct spec *asked,
				      const struct language *language, const char *code,
				      int channel, struct sbx_error *err)
{
	auto_buffer argv = { 0 };

	strings_add_words(&argv, language->command);
	strings_add(&argv, code);
	/* A context's calls have the timeout, not its interpreter. */
	return command_start(
		sandbox,
		&(struct spec){ { channel < 0 ? asked->header.timeout_ms : SBX_NO_TIMEOUT,
				  .streams = { STREAM_NULL, STREAM_CAPTURE, STREAM_CAPTURE },
				  .has_channel = channel >= 0 },
				asked->cwd,
				argv,
				asked->env,
				{ channel },
				channel >= 0 },
		err);
}

static int start_interpreter(struct context *context, const struct spec *spec,
			     const struct language *language, struct sbx_error *err)
{
	struct sandbox *sandbox = context->sandbox;
	auto_free char *driver = sandbox_read_helper(language->driver, err);
	struct buffer dir = { 0 };
	int ends[2];

	if (!driver)
		return -1;
	buffer_printf(&dir, "%s/%s", *spec->cwd == '/' ? "" : sandbox->plan.cwd, spec->cwd);
	free(context->dir);
	context->dir = dir.data;
	if (dir.failed || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return fail_errno(err, "make a channel to the interpreter");
	context->channel.fd = ends[0];
	if (watch_set(&context->channel, EPOLLIN) < 0)
		error_set_errno(err, "watch the interpreter");
	else
		context->interpreter =
			start_language(sandbox, spec, language, driver, ends[1], err);
	close(ends[1]);
	if (!context->interpreter) {
		watch_close(&context->channel);
		return -1;
	}
	context->interpreter->ended = interpreter_ended;
	context->interpreter->owner = context;
	context->contexts->resting_count++;
	return 0;
}

/* What does not fit in the socket is relayed later. A dead interpreter is noticed elsewhere. */
static int send_call(struct context *context, const char *code, struct sbx_error *err)
{
	uint32_t installs = context->sandbox->finished_installs;
	json_auto_t *call = json_pack("{sI ss sb}", "call", ++context->call, "code", code,
				      "refresh", installs != context->installs);
	auto_free char *line = json_dumps(call, JSON_COMPACT | JSON_ENSURE_ASCII);

	if (!line)
		return fail(err, EINVAL, "the code is not UTF-8");

	size_t size = strlen(line) + 1;

	context->installs = installs;
	line[size - 1] = '\n';

	ssize_t sent = send(context->channel.fd, line, size, MSG_DONTWAIT | MSG_NOSIGNAL);

	if (sent == (ssize_t)size || (sent < 0 && errno != EAGAIN))
		return 0;
	sent = sent < 0 ? 0 : sent;
	relay_close(&context->sending);

	int rest = fd_of_memory(line + sent, size - (size_t)sent);

	if (rest < 0 || relay_start(&context->sending, context->sandbox->loop, rest,
				    dup(context->channel.fd)) < 0)
		return fail_errno(err, "send the code");
	return 0;
}

static int begin_call(struct context *context, struct waiter *waiter, const struct spec *spec,
		      const char *code, struct sbx_error *err)
{
	if (guard_begin(&context->sandbox->guard, err) < 0)
		return -1;
	buffer_free(&context->files);
	outputs_note(context->sandbox->overmounts.root.root, context->dir, &context->files);
	context->started_us = clock_now_us();
	if (send_call(context, code, err) < 0)
		return -1;
	context->timeout_ms = spec->header.timeout_ms
				      ? spec->header.timeout_ms
				      : policy_number(context->sandbox->plan.policy, KEY_TIMEOUT);
	context->interrupted_for = SBX_ENDED_EXIT;
	context->busy = true;
	context->contexts->resting_count--;
	work_await(&context->work, waiter);
	if (context->timeout_ms < SBX_NO_TIMEOUT &&
	    timer_set(&context->clock, context->timeout_ms) < 0)
		interrupt(context, SBX_ENDED_CANCELLED);
	return 0;
}

int contexts_run(struct contexts *contexts, const struct spec *spec, struct waiter *waiter,
		 struct sbx_error *err)
{
	struct sandbox *sandbox = contexts->sandbox;
	auto_buffer all = { 0 }, names = { 0 };

	if (strings_count(&spec->argv) != 3)
		return fail(err, EBADMSG, "received a malformed request to run code");
	languages_list(sandbox->plan.policy, &all, &names);

	const char *called = strings_next(&spec->argv, spec->argv.data),
		   *code = strings_next(&spec->argv, called);
	const struct language *language = languages_find(&all, spec->argv.data, err);

	if (!language)
		return -1;
	if (!languages_permit(sandbox->plan.policy, language))
		return sandbox_refuse(sandbox, waiter, DENIED_LANGUAGE, language->name);
	if (!language->command)
		return fail(err, ENOTSUP,
			    "sbx does not know how to run %s; say how in known_languages.commands",
			    language->name);
	if (!language->driver) {
		struct command *command = start_language(sandbox, spec, language, code, -1, err);

		if (command)
			work_await(&command->work, waiter);
		return command ? 0 : -1;
	}
	struct context *context = find_context(contexts, language->name, called, err);

	if (!context)
		return -1;
	if (context->busy || context->disconnected)
		return WORK_LATER;
	if (sandbox->paused)
		return fail(err, EBUSY, "the sandbox is paused; resume it first");
	if ((!context->interpreter && start_interpreter(context, spec, language, err) < 0) ||
	    audit_command(sandbox, "code", context->interpreter->id, spec, err) < 0)
		return -1;
	return begin_call(context, waiter, spec, code, err);
}

void contexts_close(struct contexts *contexts)
{
	for_each_listed(context, &contexts->all) {
		watch_close(&context->clock);
		buffer_free(&context->files);
		free(context->dir);
		free(context);
	}
}
