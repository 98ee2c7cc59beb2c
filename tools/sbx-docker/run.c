/* `run` and `exec`. */
#include "base/fd.h"
#include "base/tree.h"
#include "tools/common/console.h"
#include "tools/sbx-docker/flags.h"
#include "tools/sbx-docker/verbs.h"

static int get_image(const char *name, const char *pull, struct sbx_error *err)
{
	bool always = pull && !strcmp(pull, "always"), host = !strcmp(name, SBX_HOST_IMAGE);
	auto_free char *known = host || always ? NULL : sbx_image_inspect(name, err);

	if (host || known)
		return 0;
	if (!always && (err->code != ENOENT || (pull && !strcmp(pull, "never"))))
		return -1;
	if (!always)
		fprintf(stderr, "Unable to find image '%s' locally\n", name);
	return sbx_image_pull(name, err);
}

/* With -i, its input is a pipe that it holds both ends of, and so never ends. */
static int detach(struct call *call, const struct flags *flags, struct sbx_request *request)
{
	auto_pair(ends);

	if (flags->interactive && pipe2(ends, O_CLOEXEC) < 0)
		return fail_errno(&call->err, "make a pipe");

	auto_fd input =
		flags->interactive ? open(fd_path(ends[0]), O_RDWR | O_CLOEXEC) : SBX_STREAM_NULL;

	sbx_request_set_stream(request, 0, input);
	return sbx_task_start(call->sandbox, request, &call->err) < 0 ? -1 : 0;
}

static int start(struct call *call, const struct flags *flags, struct sbx_request *request)
{
	struct console_options options = { flags->tty ? TERMINAL_ALWAYS : TERMINAL_NEVER,
					   !flags->interactive, call->sandbox };
	struct sbx_result *result;

	if (flags->detach)
		return detach(call, flags, request);
	if (flags->tty && flags->interactive && !isatty(STDIN_FILENO)) {
		fputs("the input device is not a TTY\n", stderr);
		return 1;
	}
	if (console_run(request, options, &result, &call->err) == 0)
		return console_report(result, -1, false);
	sbx_result_free(result);
	return -1;
}

/* As Docker does, it makes the source of a volume if that is missing. */
static int prepare(struct sbx_policy *policy, struct flags *flags, const char *image,
		   struct sbx_error *err)
{
	const char *file = getenv("SBX_POLICY"), *profile = getenv("SBX_PROFILE");

	if (sbx_policy_load(policy, file && *file ? file : NULL,
			    profile && *profile ? profile : NULL, err) < 0 ||
	    flags_to_policy(flags, image, policy, err) < 0)
		return -1;
	for_each_item(struct ulimit, ulimit, &flags->limits)
		if (setrlimit(ulimit->resource, &ulimit->limit) < 0)
			return docker_refuse(
				err, "--ulimit", ulimit->text,
				"write SOFT[:HARD], within the caller's own hard limit");
	for_each_string(source, &flags->sources)
		if (access(source, F_OK) < 0 && errno == ENOENT)
			tree_make_dirs(source, 0755);
	return 0;
}

static int run(struct call *call, struct flags *flags, const char *image,
	       struct sbx_request *request)
{
	auto_sbx(policy) policy = sbx_policy_new(&call->err);
	/* A detached command's failure to start would come too late to report. */
	unsigned how = (flags->remove ? SBX_REMOVE_ON_EXIT : 0) |
		       (flags->entrypoint ? SBX_OWN_ENTRYPOINT : 0) |
		       (flags->detach   ? SBX_DETACHED | SBX_CHECK_COMMAND
			: flags->remove ? 0
					: SBX_DETACHED);

	sbx_request_set_cwd(request, flags->dir);
	sbx_request_set_timeout(request, flags->detach ? SBX_NO_TIMEOUT : 0);
	if (!policy || get_image(image, flags->pull, &call->err) < 0 ||
	    prepare(policy, flags, image, &call->err) < 0)
		return -1;
	if (!(call->sandbox = sbx_container_create(policy, image, flags->name, flags->labels,
						   request, how, &call->err))) {
		if (call->err.code == ENOEXEC)
			fprintf(stderr, "docker: %s\n", call->err.message);
		return call->err.code == ENOEXEC ? SBX_STATUS_NOT_FOUND : -1;
	}
	int status = start(call, flags, request);
	const char *id = sbx_sandbox_id(call->sandbox);

	if (status < 0)
		sbx_sandbox_kill(call->sandbox, NO_ERROR);
	else if (flags->detach) /* the long id of sbx_container_inspect */
		return print_id(call->sandbox,
				text_of("%s%s%s%s%s%.4s", id, id, id, id, id, id).text, &call->err);
	return status;
}

int docker_run(struct call *call)
{
	CLEANUP(flags_free) struct flags flags = { 0 };

	if (flags_read_run(call, &flags) < 0)
		return -1;

	const char **words = (const char **)call->operands, *image = *words;

	/* An entrypoint goes in front of the command, where the image's name was. */
	*words = flags.entrypoint;

	auto_sbx(request) request = sbx_request_new(words + (!*words || !**words), &call->err);

	return request ? run(call, &flags, image, request) : -1;
}

int docker_exec(struct call *call)
{
	CLEANUP(flags_free) struct flags flags = { 0 };
	auto_sbx(request) request =
		flags_read_exec(call, &flags) < 0 || call_find(call, call->operands[0]) < 0
			? NULL
			: sbx_request_new((const char *const *)call->operands + 1, &call->err);

	if (!request)
		return -1;
	sbx_request_set_env(request, flags.env);
	sbx_request_set_cwd(request, flags.dir);
	return sbx_container_prepare(call->sandbox, request, &call->err) < 0
		       ? -1
		       : start(call, &flags, request);
}
