/* `run` and `exec`. The operator's profile comes first, and no flag here can give it more network.
 */
#include "tools/sbx-docker/docker.h"

#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include "base/fd.h"
#include "base/path.h"
#include "base/text.h"
#include "base/tree.h"
#include "runtime/init/init.h"

struct flags {
	const char *detach, *interactive, *tty, *folder, *user;
	const char *remove, *name, *entrypoint, *hostname, *network, *platform, *pull, *read_only;
	const char *memory, *cpus, *pids, *init, *refused[4];
	struct buffer env, volumes, ports, labels, ulimits;
};

static void flags_free(struct flags *flags)
{
	for (struct buffer *list = &flags->env; list <= &flags->ulimits; list++)
		buffer_free(list);
}

/* clang-format off */
#define COMMAND_OPTIONS(flags)                                                        \
	{ "detach", 'd', NULL, "leave it running", &(flags).detach },                 \
	{ "interactive", 'i', NULL, "pass standard input", &(flags).interactive },    \
	{ "tty", 't', NULL, "give it a terminal", &(flags).tty },                     \
	{ "env", 'e', "NAME[=VALUE]", "set a variable", .values = &(flags).env },     \
	{ "workdir", 'w', "DIR", "where it starts", &(flags).folder },                \
	{ "user", 'u', "UID[:GID]", "whom it runs as", &(flags).user }
/* clang-format on */

static int refuse(struct sbx_error *err, const char *flag, const char *value, const char *why)
{
	return fail(err, ENOTSUP, "sbx-docker cannot honour %s%s%.200s: %s", flag,
		    *value ? " " : "", value, why);
}

static int set(struct policy *policy, enum key key, const char *flag, const char *text,
	       struct sbx_error *err)
{
	return text && policy_add(policy, key, text, NULL, err) < 0 ? fail_in(err, "%s", flag) : 0;
}

/* HOST:CONTAINER[:OPTIONS]. As Docker does, it makes a source that is missing. */
static int add_volume(struct policy *policy, const char *text, struct sbx_error *err)
{
	auto_free char *copy = strdup(text);
	char *rest = copy, *source = strsep(&rest, ":"), *target = strsep(&rest, ":");
	enum key key = KEY_WRITE;

	if (!target || (*source != '/' && *source != '.'))
		return refuse(err, "--volume", text,
			      "there are no named volumes; write HOST_PATH:PATH");
	for (const char *option; (option = strsep(&rest, ","));) {
		if (!text_lists("ro rw z Z cached delegated consistent rprivate", option, " "))
			return refuse(err, "--volume", text, "its options are ro and rw");
		key = strcmp(option, "ro") ? key : KEY_READ;
	}
	if (access(source, F_OK) < 0 && errno == ENOENT)
		tree_make_folders(source, 0755);
	return policy_add_bind(policy, key, source, target, NULL, err) < 0
		       ? fail_in(err, "--volume")
		       : 0;
}

/* [[IP:]HOST_PORT:]PORT[/tcp] */
static int add_port(struct policy *policy, const char *text, struct sbx_error *err)
{
	const char *ports = text_after(text, "127.0.0.1:") ? text_after(text, "127.0.0.1:") : text;
	const char *slash = strchrnul(ports, '/');
	char forward[32];

	if (strpbrk(ports, ".[") || (*slash && strcmp(slash, "/tcp") != 0))
		return refuse(err, "--publish", text, "ports are TCP, on the host's loopback");
	snprintf(forward, sizeof(forward), "%s%.*s",
		 *ports == ':'        ? "0"
		 : strchr(ports, ':') ? ""
				      : "0:",
		 (int)(slash - ports), ports);
	return set(policy, KEY_PUBLISH, "--publish", forward, err);
}

/* The sandbox inherits this process's limits. */
static int add_ulimit(struct policy *policy, const char *text, struct sbx_error *err)
{
	static const struct {
		const char *prefix;
		enum __rlimit_resource resource;
	} known[] = { { "nofile=", RLIMIT_NOFILE },
		      { "core=", RLIMIT_CORE },
		      { "stack=", RLIMIT_STACK },
		      { "memlock=", RLIMIT_MEMLOCK } };

	if (text_after(text, "nproc="))
		return set(policy, KEY_PIDS, "--ulimit",
			   strchr(text, ':') ? strchr(text, ':') + 1 : text + 6, err);
	for (size_t i = 0; i < COUNT(known); i++) {
		const char *numbers = text_after(text, known[i].prefix);
		char *end = NULL;
		struct rlimit limit = { numbers ? (rlim_t)strtoll(numbers, &end, 10) : 0 };

		if (!numbers)
			continue;
		limit.rlim_max = *end == ':' ? (rlim_t)strtoll(end + 1, &end, 10) : limit.rlim_cur;
		if (*end || end == numbers || setrlimit(known[i].resource, &limit) < 0)
			return refuse(err, "--ulimit", text,
				      "write SOFT[:HARD], within the caller's own hard limit");
		return 0;
	}
	return refuse(err, "--ulimit", text, "it knows nofile, nproc, core, stack and memlock");
}

int docker_check_platform(const char *platform, struct sbx_error *err)
{
	struct utsname host;

	uname(&host);
	if (platform &&
	    !text_lists(strcmp(host.machine, "x86_64") ? "linux linux/arm64 linux/arm64/v8"
						       : "linux linux/amd64 linux/x86_64",
			platform, " "))
		return refuse(err, "--platform", platform, "this machine runs only its own");
	return 0;
}

static int check_flags(const struct flags *flags, struct sbx_error *err)
{
	static const char *const names[] = { "--privileged", "--runtime", "--pid", "--cap-add" };

	for (size_t i = 0; i < COUNT(names); i++)
		if (flags->refused[i] && !(i == 1 && !strcmp(flags->refused[i], "runc")))
			return refuse(err, names[i], flags->refused[i],
				      "sbx has one runtime, and it confines every container");
	if (flags->network && !text_lists("none bridge default", flags->network, " "))
		return refuse(err, "--network", flags->network,
			      "the operator's profile decides the network; there is only none");
	if (flags->pull && !text_lists("missing always never", flags->pull, " "))
		return refuse(err, "--pull", flags->pull, "write missing, always or never");
	return docker_check_platform(flags->platform, err);
}

static int add_each(struct policy *policy, const struct buffer *list,
		    int (*add)(struct policy *, const char *, struct sbx_error *),
		    struct sbx_error *err)
{
	for_each_string(text, list)
		if (add(policy, text, err) < 0)
			return -1;
	return 0;
}

static int add_variable(struct policy *policy, const char *text, struct sbx_error *err)
{
	return set(policy, KEY_ENV, "--env", text, err);
}

static bool is_in_volume(const struct policy *policy, const char *folder)
{
	for (enum key key = KEY_READ; key <= KEY_WRITE; key++)
		for_each_string(source, policy_list(policy, key)) {
			source = strings_next(policy_list(policy, key), source);
			if (*source && path_below(folder, source))
				return true;
		}
	return false;
}

/* The host's system folders are read-only, so there a folder to work in is a scratch workspace. */
static int choose_root(struct policy *policy, const struct flags *flags, const char *image,
		       struct sbx_error *err)
{
	bool host = !strcmp(image, HOST_IMAGE);
	const char *folder = flags->folder;
	bool scratch =
		host && (!folder || !(is_in_volume(policy, folder) || !strcmp(folder, "/") ||
				      path_below(folder, "/usr") || path_below(folder, "/etc") ||
				      !strcmp(folder, "/tmp")));

	policy_unset(policy, KEY_IMAGE);
	policy_unset(policy, KEY_WORKSPACE_AT);
	if (set(policy, KEY_WORKSPACE_MODE, "", scratch ? "scratch" : "none", err) < 0 ||
	    set(policy, KEY_WORKSPACE_AT, "--workdir", scratch ? folder : NULL, err) < 0 ||
	    set(policy, KEY_IMAGE, "the image", host ? NULL : image, err) < 0)
		return -1;
	return set(policy, host ? KEY_USER : KEY_IMAGE_USER, "--user", flags->user, err);
}

static int make_policy(struct policy *policy, const struct flags *flags, const char *image,
		       struct sbx_error *err)
{
	const char *file = getenv("SBX_POLICY"), *profile = getenv("SBX_PROFILE");
	bool offline = flags->network && !strcmp(flags->network, "none");

	if (policy_load(policy, file && *file ? file : NULL, profile && *profile ? profile : NULL,
			err) < 0)
		return -1;
	if (offline)
		policy_unset(policy, KEY_HOST_PORTS);
	if (set(policy, KEY_EGRESS, "--network", offline ? "deny" : NULL, err) < 0 ||
	    set(policy, KEY_MEMORY, "--memory", flags->memory, err) < 0 ||
	    set(policy, KEY_CPUS, "--cpus", flags->cpus, err) < 0 ||
	    set(policy, KEY_PIDS, "--pids-limit",
		flags->pids && text_lists("-1 0", flags->pids, " ") ? "none" : flags->pids,
		err) < 0 ||
	    set(policy, KEY_HOSTNAME, "--hostname", flags->hostname, err) < 0 ||
	    set(policy, KEY_READ_ONLY_ROOT, "--read-only", flags->read_only ? "true" : NULL, err) <
		    0 ||
	    add_each(policy, &flags->env, add_variable, err) < 0 ||
	    add_each(policy, &flags->volumes, add_volume, err) < 0 ||
	    add_each(policy, &flags->ports, add_port, err) < 0 ||
	    add_each(policy, &flags->ulimits, add_ulimit, err) < 0)
		return -1;
	return choose_root(policy, flags, image, err);
}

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

/* Adds the policy's variables to `env`. */
static int create(struct call *call, struct flags *flags, const char *image, struct buffer *env)
{
	struct sbx_policy policy = { 0 };

	buffer_printf(&flags->labels, LABEL_IMAGE "=%s%c" LABEL_FOLDER "=%s%c", image, 0,
		      flags->folder ? flags->folder : "", 0);

	auto_free const char **labels = strings_vector(&flags->labels);

	if (make_policy(&policy.policy, flags, image, &call->err) == 0)
		call->sandbox = sbx_sandbox_create(
			&policy, flags->name, labels,
			flags->remove && !flags->detach ? 0 : SBX_DETACHED, &call->err);
	for_each_string(entry, policy_list(&policy.policy, KEY_ENV))
		strings_add(env, entry);
	policy_free(&policy.policy);
	if (!call->sandbox && call->err.code == EEXIST)
		return fail(
			&call->err, EEXIST,
			"Error response from daemon: Conflict. The container name \"/%s\" is already in use.",
			flags->name);
	if (!call->sandbox)
		return -1;
	return flags->folder ? sbx_file_make_folder(call->sandbox, flags->folder, &call->err) : 0;
}

int docker_run(struct call *call)
{
	CLEANUP(flags_free) struct flags flags = { 0 };
	auto_buffer words = { 0 }, env = { 0 };

	/* clang-format off */
	if (call_parse(call, (struct usage){ .stops_at_operand = true, .options = OPTIONS(
		    COMMAND_OPTIONS(flags),
		    { "rm", 0, NULL, "remove it when it stops", &flags.remove },
		    { "name", 0, "NAME", "a name", &flags.name },
		    { "label", 'l', "KEY=VALUE", "a label", .values = &flags.labels },
		    { "entrypoint", 0, "PROGRAM", "in place of the image's", &flags.entrypoint },
		    { "hostname", 'h', "NAME", "its host name", &flags.hostname },
		    { "volume", 'v', "HOST:PATH[:ro]", "a bind mount", .values = &flags.volumes },
		    { "publish", 'p', "[HOST_PORT:]PORT", "on the host's loopback", .values = &flags.ports },
		    { "network", 0, "none", "no network, whatever the profile allows", &flags.network },
{ "net", 0, "none", "the same", &flags.network },
		    { "memory", 'm', "SIZE", "a memory limit", &flags.memory },
		    { "cpus", 0, "CORES", "a CPU limit", &flags.cpus },
		    { "pids-limit", 0, "COUNT", "a process limit", &flags.pids },
		    { "ulimit", 0, "NAME=SOFT[:HARD]", "a resource limit", .values = &flags.ulimits },
		    { "read-only", 0, NULL, "a read-only root", &flags.read_only },
		    { "platform", 0, "PLATFORM", "must be this machine's", &flags.platform },
		    { "pull", 0, "WHEN", "missing, always or never", &flags.pull },
		    { "init", 0, NULL, "there is always an init", &flags.init },
		    { "privileged", 0, NULL, "refused", &flags.refused[0] },
		    { "runtime", 0, "NAME", "refused", &flags.refused[1] },
		    { "pid", 0, "MODE", "refused", &flags.refused[2] },
		    { "cap-add", 0, "NAME", "refused", &flags.refused[3] }) }) < 0 ||
	    check_flags(&flags, &call->err) < 0)
		return -1;
	/* clang-format on */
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
	struct remote_command command = { argv, .cwd = flags.folder,
					  .timeout_ms = flags.detach ? COMMAND_NO_TIMEOUT : 0,
					  .role = flags.remove ? ROLE_LAST : ROLE_MAIN };
	int status = create(call, &flags, call->operands[0], &env);

	add_words(&env, json_object_get(image, "env"));

	bool missing =
		status == 0 && flags.detach &&
		container_lacks(call->sandbox, argv[0],
				flags.folder ? flags.folder : text_at(image, "folder"), &env);

	if (status == 0 && !missing)
		status = start(call, &flags, &command);
	if ((status < 0 || missing) && call->sandbox)
		sbx_sandbox_kill(call->sandbox, &(struct sbx_error){ 0 });
	if (missing) {
		fprintf(stderr,
			"docker: Error response from daemon: exec: \"%s\": executable file not found\n",
			argv[0]);
		return STATUS_NOT_FOUND;
	}
	if (status == 0 && flags.detach)
		container_print_id(sbx_sandbox_id(call->sandbox));
	return status;
}

int docker_exec(struct call *call)
{
	CLEANUP(flags_free) struct flags flags = { 0 };

	if (call_parse(call, (struct usage){ .stops_at_operand = true,
					     .options = OPTIONS(COMMAND_OPTIONS(flags)) }) < 0)
		return -1;
	if (flags.user)
		return refuse(&call->err, "exec --user", flags.user,
			      "a container has one user, which `run --user` sets");

	json_auto_t *record = container_find(call, call->operands[0]);
	auto_free const char **env = strings_vector(&flags.env);
	const char *state = text_at(record, "state");
	const char *folder =
		json_string_value(json_object_get(json_object_get(record, "labels"), LABEL_FOLDER));

	if (!record)
		return -1;
	if (strcmp(state, "running") != 0)
		return fail(&call->err, EBUSY, "container %s is %s", call->operands[0],
			    strcmp(state, "paused") ? "not running"
						    : "paused, unpause the container before exec");
	return start(call, &flags,
		     &(struct remote_command){ (const char *const *)call->operands + 1, env,
					       flags.folder ? flags.folder : folder });
}
