/* `run` and `exec`. */
#include "tools/sbx-docker/flags.h"

#include "base/fd.h"
#include "base/tree.h"
#include "runtime/protocol/init.h"

static json_t *get_image(const char *name, const char *pull, struct sbx_error *err)
{
	bool always = pull && !strcmp(pull, "always");
	json_t *image = !strcmp(name, HOST_IMAGE) ? json_object()
			: always                  ? NULL
						  : docker_find_image(name, err);

	if (image || (!always && (err->code != ENOENT || (pull && !strcmp(pull, "never")))))
		return image;
	if (!always)
		fprintf(stderr, "Unable to find image '%s' locally\n", name);
	return sbx_image_pull(name, err) < 0 ? NULL : docker_find_image(name, err);
}

static void add_words(struct buffer *words, const json_t *list)
{
	const json_t *word;
	size_t index;

	json_array_foreach(list, index, word)
		if (json_is_string(word))
			strings_add(words, json_string_value(word));
}

/* With -i, its input is a pipe that it holds both ends of, and so never ends. */
static int detach(struct call *call, const struct flags *flags,
		  const struct remote_command *command)
{
	int ends[2] = { -1, -1 };
	char path[32];

	if (flags->interactive && pipe2(ends, O_CLOEXEC) < 0)
		return fail_errno(&call->err, "make a pipe");
	snprintf(path, sizeof(path), "/proc/self/fd/%d", ends[0]);

	auto_fd input = flags->interactive ? open(path, O_RDWR | O_CLOEXEC) : -1;

	fd_close(&ends[0]);
	fd_close(&ends[1]);
	return remote_detach(call->sandbox, command, input, &call->err) < 0 ? -1 : 0;
}

static int start(struct call *call, const struct flags *flags, struct remote_command *command)
{
	auto_result result = { 0 };

	if (flags->detach)
		return detach(call, flags, command);
	if (flags->tty && flags->interactive && !isatty(STDIN_FILENO)) {
		fputs("the input device is not a TTY\n", stderr);
		return 1;
	}
	command->without_input = !flags->interactive;
	command->terminal = flags->tty ? TERMINAL_ALWAYS : TERMINAL_NEVER;
	if (remote_run(call->sandbox, command, &result, &call->err) < 0)
		return -1;
	return console_report(&result, -1, false);
}

/* As Docker does, it makes the source of a volume if that is missing. */
static int prepare(struct setup *setup, const struct flags *flags, const char *image,
		   struct sbx_error *err)
{
	const char *file = getenv("SBX_POLICY"), *profile = getenv("SBX_PROFILE");

	if (policy_load(&setup->policy, file && *file ? file : NULL,
			profile && *profile ? profile : NULL, err) < 0 ||
	    flags_to_setup(flags, image, setup, err) < 0)
		return -1;
	for_each_item(struct ulimit, ulimit, &setup->ulimits)
		if (setrlimit(ulimit->resource, &ulimit->limit) < 0)
			return docker_refuse(
				err, "--ulimit", ulimit->text,
				"write SOFT[:HARD], within the caller's own hard limit");
	for_each_string(source, &setup->sources)
		if (access(source, F_OK) < 0 && errno == ENOENT)
			tree_make_dirs(source, 0755);
	return 0;
}

/* Adds the policy's variables to `env`. */
static int create(struct call *call, struct flags *flags, const char *image, struct buffer *env)
{
	CLEANUP(setup_free) struct setup setup = { 0 };

	buffer_printf(&flags->labels, LABEL_IMAGE "=%s%c" LABEL_DIR "=%s%c", image, 0,
		      flags->dir ? flags->dir : "", 0);

	auto_free const char **labels = strings_vector(&flags->labels);

	if (prepare(&setup, flags, image, &call->err) == 0)
		call->sandbox = sbx_sandbox_create(
			&(struct sbx_policy){ setup.policy }, flags->name, labels,
			flags->remove && !flags->detach ? 0 : SBX_DETACHED, &call->err);
	for_each_string(entry, policy_list(&setup.policy, KEY_ENV))
		strings_add(env, entry);
	if (!call->sandbox && call->err.code == EEXIST)
		return fail(
			&call->err, EEXIST,
			"Error response from daemon: Conflict. The container name \"/%s\" is already in use.",
			flags->name);
	if (!call->sandbox)
		return -1;
	return flags->dir ? sbx_file_make_folder(call->sandbox, flags->dir, &call->err) : 0;
}

int docker_run(struct call *call)
{
	CLEANUP(flags_free) struct flags flags = { 0 };
	auto_buffer words = { 0 }, env = { 0 };

	if (flags_read_run(call, &flags) < 0)
		return -1;

	json_auto_t *image = get_image(call->operands[0], flags.pull, &call->err);

	if (!image)
		return -1;
	if (flags.entrypoint && *flags.entrypoint)
		strings_add(&words, flags.entrypoint);
	add_words(&words, flags.entrypoint ? NULL : json_object_get(image, "entrypoint"));
	add_words(&words,
		  flags.entrypoint || call->operands[1] ? NULL : json_object_get(image, "command"));
	strings_add_all(&words, (const char *const *)call->operands + 1);
	if (!words.size)
		return fail(&call->err, EINVAL, "Error response from daemon: no command specified");

	auto_free const char **argv = strings_vector(&words);
	struct remote_command command = { argv, .cwd = flags.dir,
					  .timeout_ms = flags.detach ? COMMAND_NO_TIMEOUT : 0,
					  .role = flags.remove ? ROLE_LAST : ROLE_MAIN };
	int status = create(call, &flags, call->operands[0], &env);

	add_words(&env, json_object_get(image, "env"));

	bool missing =
		status == 0 && flags.detach &&
		container_lacks(call->sandbox, argv[0],
				flags.dir ? flags.dir : json_text_in(image, "folder", ""), &env);

	if (status == 0 && !missing)
		status = start(call, &flags, &command);
	if ((status < 0 || missing) && call->sandbox)
		sbx_sandbox_kill(call->sandbox, &(struct sbx_error){ 0 });
	if (missing) {
		/* By way of an error, which is escaped: the image may have chosen the name. */
		error_set(&call->err, ENOENT, "exec: \"%.200s\": executable file not found",
			  argv[0]);
		fprintf(stderr, "docker: Error response from daemon: %s\n", call->err.message);
		return STATUS_NOT_FOUND;
	}
	if (status == 0 && flags.detach)
		container_print_id(sbx_sandbox_id(call->sandbox));
	return status;
}

int docker_exec(struct call *call)
{
	CLEANUP(flags_free) struct flags flags = { 0 };

	if (flags_read_exec(call, &flags) < 0)
		return -1;

	json_auto_t *record = container_find(call, call->operands[0]);
	auto_free const char **env = strings_vector(&flags.env);
	const char *state = json_text_in(record, "state", "");
	const char *dir =
		json_string_value(json_object_get(json_object_get(record, "labels"), LABEL_DIR));

	if (!record)
		return -1;
	if (strcmp(state, "running") != 0)
		return fail(&call->err, EBUSY, "container %s is %s", call->operands[0],
			    strcmp(state, "paused") ? "not running"
						    : "paused, unpause the container before exec");
	return start(call, &flags,
		     &(struct remote_command){ (const char *const *)call->operands + 1, env,
					       flags.dir ? flags.dir : dir });
}
