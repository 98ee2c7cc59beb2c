/* A container is a persistent sandbox with a label, whose first task is its main command. */
#include <poll.h>
#include <signal.h>

#include "base/path.h"
#include "libsbx/connection.h"
#include "libsbx/request.h"
#include "runtime/policy/policy.h"

#define LABEL_IMAGE "docker.image"
#define LABEL_DIR "docker.workdir"
#define name_of(record) ((record)->name ? (record)->name : (record)->id.text)

static bool is_in_volume(const struct sbx_policy *policy, const char *dir)
{
	for (enum key key = KEY_READ; key <= KEY_WRITE; key++)
		for_each_value(bind, policy, key)
			if (*bind.fields[BIND_AT] && path_below(dir, bind.fields[BIND_AT]))
				return true;
	return false;
}

/* With the host as its image, a working directory outside any volume is a scratch workspace. */
static int choose_root(struct sbx_policy *policy, const char *image, const char *dir,
		       struct sbx_error *err)
{
	bool host = !strcmp(image, SBX_HOST_IMAGE);
	bool scratch = host && (!*dir || !(is_in_volume(policy, dir) || !strcmp(dir, "/") ||
					   path_below(dir, "/usr") || path_below(dir, "/etc") ||
					   !strcmp(dir, "/tmp")));

	policy_unset(policy, KEY_IMAGE);
	policy_unset(policy, KEY_WORKSPACE_AT);
	if (scratch && *dir && policy_add(policy, KEY_WORKSPACE_AT, dir, err) < 0)
		return fail_in(err, "--workdir");
	return (!host && policy_add(policy, KEY_IMAGE, image, err) < 0)
		       ? -1
		       : policy_add(policy, KEY_WORKSPACE_MODE, scratch ? "scratch" : "none", err);
}

static void add_strings(struct buffer *list, const json_t *image, const char *field)
{
	for_each_json(text, json_object_get(image, field))
		if (json_is_string(text))
			strings_add(list, json_string_value(text));
}

static int make_main_command(struct sbx_request *request, const json_t *image, unsigned flags,
			     struct sbx_error *err)
{
	auto_buffer given = request->argv;

	request->argv = (struct buffer){ .failed = given.failed };
	add_strings(&request->argv, flags & SBX_OWN_ENTRYPOINT ? NULL : image, "entrypoint");
	add_strings(&request->argv, flags & SBX_OWN_ENTRYPOINT || given.size ? NULL : image,
		    "command");
	buffer_append(&request->argv, given);
	request->header.role = flags & SBX_REMOVE_ON_EXIT ? ROLE_LAST : ROLE_MAIN;
	return request->argv.size
		       ? 0
		       : fail(err, EINVAL, "Error response from daemon: no command specified");
}

/* A detached command's failure to start would come too late for `run` to report. */
static bool lacks_program(struct sbx_sandbox *sandbox, const char *program, const char *dir,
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

static int prepare_main_command(struct sbx_sandbox *container, const struct sbx_policy *policy,
				const json_t *image, const struct sbx_request *request, bool check,
				struct sbx_error *err)
{
	const char *dir = request->cwd.size ? request->cwd.data : "", *program = request->argv.data;
	auto_buffer env = { 0 };

	buffer_append(&env, *policy_list(policy, KEY_ENV));
	add_strings(&env, image, "env");
	if (*dir && sbx_file_make_folder(container, dir, err) < 0)
		return -1;
	if (check &&
	    lacks_program(container, program, *dir ? dir : json_text_in(image, "folder", ""), &env))
		return fail(
			err, ENOEXEC,
			"Error response from daemon: exec: \"%.200s\": executable file not found",
			program);
	return 0;
}

struct sbx_sandbox *sbx_container_create(struct sbx_policy *policy, const char *image,
					 const char *name, const char *const *labels,
					 struct sbx_request *request, unsigned flags,
					 struct sbx_error *err)
{
	const char *dir = request->cwd.size ? request->cwd.data : "";
	json_auto_t *record = strcmp(image, SBX_HOST_IMAGE)
				      ? json_from_text(sbx_image_inspect(image, err), err)
				      : json_null();
	auto_buffer all = { 0 };

	if (!record || make_main_command(request, record, flags, err) < 0 ||
	    choose_root(policy, image, dir, err) < 0)
		return NULL;
	strings_add_all(&all, labels);
	buffer_printf(&all, LABEL_IMAGE "=%s%c" LABEL_DIR "=%s%c", image, 0, dir, 0);

	auto_free const char **vector = all.failed ? NULL : strings_vector(&all);
	struct sbx_sandbox *container =
		vector ? sbx_sandbox_create(policy, name, vector, flags & SBX_DETACHED, err)
		       : fail_null(fail_memory(err));

	if (!container && err->code == EEXIST)
		error_set(
			err, EEXIST,
			"Error response from daemon: Conflict. The container name \"/%s\" is already in use.",
			name);
	if (!container || prepare_main_command(container, policy, record, request,
					       flags & SBX_CHECK_COMMAND, err) == 0)
		return container;
	sbx_sandbox_kill(container, NO_ERROR);
	sbx_sandbox_free(container);
	return NULL;
}

struct sbx_sandbox *sbx_container_find(const char *id, struct sbx_error *err)
{
	bool is_long = strlen(id) > SANDBOX_ID_LENGTH && text_has_only(id, HEX_DIGITS);
	struct sbx_sandbox *container = sbx_sandbox_find(id + (*id == '/'), err);
	auto_record record = { 0 };
	struct sandbox_id start;

	print_into(start.text, "%s", id);
	/* A name may be all hex digits too, and comes first. */
	if (!container && is_long)
		container = sbx_sandbox_find(start.text, err);
	if (container && registry_read(&container->ref, &record, err) == 0 &&
	    json_object_get(record.labels, LABEL_IMAGE))
		return container;
	if (container || err->code == SBX_ERROR_UNKNOWN)
		error_set(err, SBX_ERROR_UNKNOWN, "No such container: %s", id);
	sbx_sandbox_free(container);
	return NULL;
}

static bool passes(const struct record *record, const char *const *filters)
{
	for (; filters && *filters; filters++) {
		const char *name = text_after(*filters, "name="),
			   *label = text_after(*filters, "label=");

		if (name ? !strstr(record->name ? record->name : "", name)
			 : !label || !sandbox_has_labels(record, WORDS(label)))
			return false;
	}
	return json_object_get(record->labels, LABEL_IMAGE);
}

char *sbx_container_list(const char *const *filters, bool all, struct sbx_error *err)
{
	auto_records records = { 0 };

	if (registry_list(&records, err) < 0)
		return NULL;

	json_t *rows = json_array();

	for_each_item(struct record, record, &records)
		if (passes(record, filters) && (all || record->state != RECORD_EXITED))
			json_append(rows, "{ss sO ss ss so}", "ID", record->id.text, "Image",
				    json_object_get(record->labels, LABEL_IMAGE), "Names",
				    name_of(record), "State", record_state_names[record->state],
				    "Status",
				    record->state == RECORD_EXITED
					    ? json_sprintf("Exited (%d)", record->status)
					    : json_string(record->state == RECORD_PAUSED
								  ? "Up (Paused)"
								  : "Up"));
	return json_to_text(rows, JSON_PRETTY, err);
}

char *sbx_container_inspect(struct sbx_sandbox *container, struct sbx_error *err)
{
	json_auto_t *facts = json_from_text(sbx_sandbox_inspect(container, err), err),
		    *ports = json_object();
	json_t *labels = json_object_get(facts, "labels");
	const char *state = json_text_in(facts, "state", ""), *id = sbx_sandbox_id(container);

	if (!facts)
		return NULL;
	for_each_json(forward, json_object_get(facts, "published"))
		json_object_set_new(
			ports, text_of("%lld/tcp", json_number_in(forward, "port")).text,
			json_pack("[{ss so}]", "HostIp", "127.0.0.1", "HostPort",
				  json_sprintf("%lld", json_number_in(forward, "host_port"))));
	/* Callers expect an id of 64 digits. Only the first twelve count. */
	json_t *whole =
		json_pack("{so so s{ss sb sb sI} s{sO sO sO} s{sO}}", "Id",
			  json_sprintf("%s%s%s%s%s%.4s", id, id, id, id, id, id), "Name",
			  json_sprintf("/%s", json_text_in(facts, "name", id)), "State", "Status",
			  state, "Running", strcmp(state, "exited") != 0, "Paused",
			  !strcmp(state, "paused"), "ExitCode", json_number_in(facts, "status"),
			  "Config", "Image", json_object_get(labels, LABEL_IMAGE), "WorkingDir",
			  json_object_get(labels, LABEL_DIR), "Labels", labels, "NetworkSettings",
			  "Ports", ports);

	return json_to_text(whole, JSON_PRETTY, err);
}

int sbx_container_prepare(struct sbx_sandbox *container, struct sbx_request *request,
			  struct sbx_error *err)
{
	auto_record record = { 0 };

	if (registry_read(&container->ref, &record, err) < 0)
		return -1;
	if (record.state != RECORD_RUNNING)
		return fail(err, EBUSY, "container %s is %s", name_of(&record),
			    record.state == RECORD_EXITED
				    ? "not running"
				    : "paused, unpause the container before exec");
	if (request->cwd.size <= 1)
		sbx_request_set_cwd(request, json_text_in(record.labels, LABEL_DIR, NULL));
	return 0;
}

/* One that is to be removed on exit may go at any moment, and then counts as exited. */
static enum record_state state_of(const struct sbx_sandbox *container)
{
	auto_record record = { 0 };

	return registry_wake(&container->ref, &record, NO_ERROR) < 0 ? RECORD_EXITED : record.state;
}

/* Returns 1 if the main command is still running after that time. */
static int signal_and_wait(struct sbx_sandbox *container, int number, int wait_ms,
			   struct sbx_error *err)
{
	auto_sbx(command) follower = sbx_task_follow(container, SBX_CONTAINER_TASK, err);
	int status = follower ? sbx_task_signal(container, SBX_CONTAINER_TASK, number, err) : -1;

	if (status == 0)
		status = poll(&(struct pollfd){ sbx_command_fd(follower), POLLIN, 0 }, 1,
			      wait_ms) == 0;
	return status < 0 && err->code == SBX_ERROR_UNKNOWN ? 0 : status;
}

int sbx_container_stop(struct sbx_sandbox *container, int wait_ms, struct sbx_error *err)
{
	if (state_of(container) == RECORD_EXITED)
		return 0;
	if (sbx_sandbox_resume(container, err) < 0 && err->code != SBX_ERROR_UNKNOWN)
		return -1;

	int status = signal_and_wait(container, SIGTERM, wait_ms, err);

	return status > 0 ? signal_and_wait(container, SIGKILL, -1, err) : status;
}

int sbx_container_signal(struct sbx_sandbox *container, int signal, struct sbx_error *err)
{
	if (state_of(container) == RECORD_EXITED)
		return fail(err, ESRCH, "cannot kill container: container %s is not running",
			    sbx_sandbox_id(container));
	return signal_and_wait(container, signal, signal == SIGKILL ? -1 : 0, err) < 0 ? -1 : 0;
}

int sbx_container_pause(struct sbx_sandbox *container, int paused, struct sbx_error *err)
{
	if (state_of(container) != (paused ? RECORD_RUNNING : RECORD_PAUSED))
		return fail(err, EBUSY, "container %s is not %s", sbx_sandbox_id(container),
			    paused ? "running" : "paused");
	return (paused ? sbx_sandbox_pause : sbx_sandbox_resume)(container, err);
}

int sbx_container_remove(struct sbx_sandbox *container, int force, struct sbx_error *err)
{
	if (!force && state_of(container) != RECORD_EXITED)
		return fail(
			err, EBUSY,
			"cannot remove container %s: container is running: stop the container before removing or force remove",
			sbx_sandbox_id(container));
	return sbx_sandbox_kill(container, err);
}
