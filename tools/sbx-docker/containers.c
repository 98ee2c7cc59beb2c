/* The verbs that act on containers. Like Docker, each prints the names that it was given. */
#include "tools/sbx-docker/docker.h"

#include <poll.h>
#include <signal.h>

#include "base/text.h"

enum {
	DOCKER_ID_LENGTH = 64
};

/* Callers expect 64 digits. Only the first twelve count. */
void container_print_id(const char *id)
{
	for (int at = 0; at < DOCKER_ID_LENGTH; at++)
		putchar(id[at % SANDBOX_ID_LENGTH]);
	putchar('\n');
}

json_t *container_find(struct call *call, const char *wanted)
{
	bool long_id =
		strlen(wanted) > SANDBOX_ID_LENGTH && !wanted[strspn(wanted, "0123456789abcdef")];
	struct sandbox_id id;

	sbx_sandbox_free(call->sandbox);
	call->sandbox = connection_find(wanted + (*wanted == '/'), &call->err);
	/* A name may be all hex digits too, and comes first. */
	if (!call->sandbox && long_id) {
		snprintf(id.text, sizeof(id.text), "%s", wanted);
		call->sandbox = connection_find(id.text, &call->err);
	}

	json_t *record =
		call->sandbox ? state_read(call->sandbox->state, call->sandbox->id.text) : NULL;

	if (json_object_get(json_object_get(record, "labels"), LABEL_IMAGE))
		return record;
	json_decref(record);
	if (call->sandbox || call->err.code == SBX_ERROR_UNKNOWN)
		error_set(&call->err, SBX_ERROR_UNKNOWN, "No such container: %s", wanted);
	return NULL;
}

/* A detached command's failure to start would come too late for `run` to report. */
bool container_lacks(struct sbx_sandbox *sandbox, const char *program, const char *dir,
		     const struct buffer *env)
{
	auto_buffer paths = { 0 };
	struct sbx_error err;

	buffer_printf(&paths, "/usr/bin:/bin:/usr/local/bin:/usr/sbin:/sbin:/usr/local/sbin:%s",
		      getenv("PATH") ? getenv("PATH") : "/bin");
	for_each_string(entry, env)
		if (text_after(entry, "PATH="))
			buffer_printf(&paths, ":%s", text_after(entry, "PATH="));

	char root[] = "/", here[] = "";
	char *rest = *program == '/' ? root : strchr(program, '/') ? here : paths.data;

	for (const char *place; (place = strsep(&rest, ":"));) {
		auto_buffer path = { 0 };

		if (*place != '/')
			buffer_printf(&path, "%s/", *dir ? dir : ".");
		buffer_printf(&path, "%s/%s", place, program);
		if (path.failed ||
		    sbx_file_stat(sandbox, path.data, &(struct sbx_entry){ 0 }, &err) == 0 ||
		    (err.code != ENOENT && err.code != ENOTDIR))
			return false;
	}
	return !paths.failed;
}

static bool has_exited(const json_t *record)
{
	return !strcmp(json_text_in(record, "state", ""), "exited");
}

typedef int action(struct call *call, const json_t *record, const void *setting);

/* Goes on after a failure. With `lenient`, a container that is not there is none. */
static int act_on_each(struct call *call, action *act, const void *setting, bool lenient)
{
	int status = 0;

	for (char **name = call->operands; *name; name++) {
		json_auto_t *record = container_find(call, *name);
		int outcome = record ? act(call, record, setting) : -1;

		if (outcome == 0)
			puts(*name);
		if (outcome >= 0)
			continue;
		fprintf(stderr, "Error response from daemon: %s\n", call->err.message);
		status |= record || !lenient;
	}
	return status;
}

/* With --rm it may go at any moment. */
static int unless_gone(const struct call *call, int status)
{
	return status < 0 && call->err.code != SBX_ERROR_UNKNOWN ? -1 : 0;
}

static int signal_main(struct call *call, int number, int wait_ms)
{
	struct sbx_command *follower = sbx_task_follow(call->sandbox, MAIN_TASK, &call->err);
	int status = follower ? sbx_task_signal(call->sandbox, MAIN_TASK, number, &call->err) : -1;

	if (status == 0 &&
	    poll(&(struct pollfd){ sbx_command_fd(follower), POLLIN, 0 }, 1, wait_ms) == 0)
		status = 1;
	sbx_command_free(follower);
	return status > 0 ? status : unless_gone(call, status);
}

static int stop(struct call *call, const json_t *record, const void *wait_ms)
{
	if (has_exited(record))
		return 0;
	if (unless_gone(call, sbx_sandbox_resume(call->sandbox, &call->err)) < 0)
		return -1;

	int status = signal_main(call, SIGTERM, *(const int *)wait_ms);

	return status > 0 ? signal_main(call, SIGKILL, -1) : status;
}

int docker_stop(struct call *call)
{
	const char *time = "10";
	uint64_t ms = UINT64_MAX;

	if (call_parse(call, (struct usage){ .options = OPTIONS({ "time", 't', "SECONDS",
								  "before it is killed, or -1 (10)",
								  &time },
								{ "timeout", 0, "SECONDS",
								  "the same", &time }) }) < 0 ||
	    (strcmp(time, "-1") != 0 && text_to_ms(time, &ms, &call->err) < 0))
		return -1;
	return act_on_each(call, stop, &(int){ ms < INT_MAX ? (int)ms : -1 }, false);
}

static int send_signal(struct call *call, const json_t *record, const void *setting)
{
	int number = *(const int *)setting;

	if (has_exited(record))
		return fail(&call->err, ESRCH, "cannot kill container: container %s is not running",
			    json_text_in(record, "id", ""));
	return signal_main(call, number, number == SIGKILL ? -1 : 0) < 0 ? -1 : 0;
}

int docker_kill(struct call *call)
{
	const char *name = "KILL";
	int number = call_parse(call,
				(struct usage){ .options = OPTIONS({ "signal", 's', "SIGNAL",
								     "which (KILL)", &name }) }) < 0
			     ? -1
			     : remote_find_signal(name, &call->err);

	return number < 0 ? -1 : act_on_each(call, send_signal, &number, false);
}

static int remove_one(struct call *call, const json_t *record, const void *force)
{
	if (!force && !has_exited(record))
		return fail(
			&call->err, EBUSY,
			"cannot remove container %s: container is running: stop the container before removing or force remove",
			json_text_in(record, "id", ""));
	return sbx_sandbox_kill(call->sandbox, &call->err);
}

int docker_remove(struct call *call)
{
	const char *force = NULL, *volumes = NULL;

	if (call_parse(call,
		       (struct usage){
			       .options = OPTIONS({ "force", 'f', NULL, "even if it runs", &force },
						  { "volumes", 'v', NULL, "it has none of its own",
						    &volumes }) }) < 0)
		return -1;
	return act_on_each(call, remove_one, force, force);
}

static int set_paused(struct call *call, const json_t *record, const void *pausing)
{
	if (strcmp(json_text_in(record, "state", ""), pausing ? "running" : "paused") != 0)
		return fail(&call->err, EBUSY, "container %s is not %s",
			    json_text_in(record, "id", ""), pausing ? "running" : "paused");
	return (pausing ? sbx_sandbox_pause : sbx_sandbox_resume)(call->sandbox, &call->err);
}

int docker_pause(struct call *call)
{
	return call_parse(call, (struct usage){ 0 }) < 0 ? -1
							 : act_on_each(call, set_paused, "", false);
}

int docker_unpause(struct call *call)
{
	return call_parse(call, (struct usage){ 0 }) < 0
		       ? -1
		       : act_on_each(call, set_paused, NULL, false);
}

static int await(struct call *call, UNUSED const json_t *record, UNUSED const void *setting)
{
	struct sbx_result *result = sbx_task_wait(call->sandbox, MAIN_TASK, &call->err);
	int status = result ? printf("%d\n", sbx_result_status(result)) : -1;

	sbx_result_free(result);
	return status;
}

int docker_wait(struct call *call)
{
	return call_parse(call, (struct usage){ 0 }) < 0 ? -1
							 : act_on_each(call, await, NULL, false);
}

int docker_logs(struct call *call)
{
	const char *follow = NULL;

	if (call_parse(call, (struct usage){
				     .options = OPTIONS({ "follow", 'f', NULL,
							  "go on until it stops", &follow }) }) < 0)
		return -1;

	json_auto_t *record = container_find(call, call->operands[0]);

	return record ? unless_gone(call,
				    remote_print_logs(call->sandbox, MAIN_TASK, follow, &call->err))
		      : -1;
}

/* In a container, a relative path starts at the root. */
int docker_copy(struct call *call)
{
	if (call_parse(call, (struct usage){ 0 }) < 0)
		return -1;

	char *source = call->operands[0], *destination = call->operands[1];
	const char *from = copy_split(source), *to = copy_split(destination);
	char path[PATH_MAX + 1];

	if (!from == !to || !strcmp(source, "-") || !strcmp(destination, "-"))
		return fail(
			&call->err, ENOTSUP,
			"one side must be CONTAINER:PATH, and sbx-docker cannot honour - for a tar stream");

	json_auto_t *record = container_find(call, from ? source : destination);

	snprintf(path, sizeof(path), "/%s", from ? from : to);
	return !record ? -1
	       : from  ? copy_out(call, path, destination)
		       : copy_in(call, source, path);
}
