/*
 * Reads Docker's flags, and changes nothing on the host. The operator's profile comes first, and no
 * flag here can give it more network.
 */
#include "tools/sbx-docker/flags.h"

#include <sys/utsname.h>

#include "base/text.h"

void flags_free(struct flags *flags)
{
	for (const char ***list = &flags->env; list <= &flags->ulimits; list++)
		free(*list);
	buffer_free(&flags->sources);
	buffer_free(&flags->limits);
}

/* clang-format off */
#define COMMAND_OPTIONS(flags)                                                        \
	{ "detach", 'd', NULL, "leave it running", &(flags).detach },                 \
	{ "interactive", 'i', NULL, "pass standard input", &(flags).interactive },    \
	{ "tty", 't', NULL, "give it a terminal", &(flags).tty },                     \
	{ "env", 'e', "NAME[=VALUE]", "set an environment variable", .values = &(flags).env },     \
	{ "workdir", 'w', "DIR", "where it starts", &(flags).dir },                \
	{ "user", 'u', "UID[:GID]", "whom it runs as", &(flags).user }
/* clang-format on */

int docker_refuse(struct sbx_error *err, const char *flag, const char *value, const char *why)
{
	return fail(err, ENOTSUP, "sbx-docker cannot honour %s%s%.200s: %s", flag,
		    *value ? " " : "", value, why);
}

static int set(struct sbx_policy *policy, const char *key, const char *text, struct sbx_error *err)
{
	return text ? sbx_policy_add(policy, key, text, err) : 0;
}

/* HOST:CONTAINER[:OPTIONS] */
static int add_volume(struct flags *flags, struct sbx_policy *policy, const char *text,
		      struct sbx_error *err)
{
	auto_free char *copy = strdup(text);
	char *rest = copy, *source = strsep(&rest, ":"), *target = strsep(&rest, ":");
	const char *key = "filesystem.write";

	if (!target || (*source != '/' && *source != '.'))
		return docker_refuse(err, "--volume", text,
				     "there are no named volumes; write HOST_PATH:PATH");
	for (const char *option; (option = strsep(&rest, ","));) {
		if (!text_lists("ro rw z Z cached delegated consistent rprivate", option, " "))
			return docker_refuse(err, "--volume", text, "its options are ro and rw");
		key = strcmp(option, "ro") ? key : "filesystem.read";
	}
	strings_add(&flags->sources, source);
	return sbx_policy_add_fields(policy, key, WORDS(source, target), err) < 0
		       ? fail_in(err, "--volume")
		       : 0;
}

/* [[IP:]HOST_PORT:]PORT[/tcp] */
static int add_port(struct sbx_policy *policy, const char *text, struct sbx_error *err)
{
	const char *ports = text_after(text, "127.0.0.1:") ? text_after(text, "127.0.0.1:") : text;
	const char *slash = strchrnul(ports, '/');

	if (strpbrk(ports, ".[") || (*slash && strcmp(slash, "/tcp") != 0))
		return docker_refuse(err, "--publish", text,
				     "ports are TCP, on the host's loopback");
	return set(policy, "--publish",
		   text_of("%s%.*s",
			   *ports == ':'        ? "0"
			   : strchr(ports, ':') ? ""
						: "0:",
			   (int)(slash - ports), ports)
			   .text,
		   err);
}

/* NAME=SOFT[:HARD] */
static int add_ulimit(struct flags *flags, struct sbx_policy *policy, const char *text,
		      struct sbx_error *err)
{
	static const struct {
		const char *prefix;
		enum __rlimit_resource resource;
	} known[] = { { "nofile=", RLIMIT_NOFILE },
		      { "core=", RLIMIT_CORE },
		      { "stack=", RLIMIT_STACK },
		      { "memlock=", RLIMIT_MEMLOCK } };

	if (text_after(text, "nproc="))
		return set(policy, "--pids", strchr(text, ':') ? strchr(text, ':') + 1 : text + 6,
			   err);
	for_each_row(row, known) {
		const char *numbers = text_after(text, row->prefix);
		char *end = NULL;
		struct rlimit limit = { numbers ? (rlim_t)strtoll(numbers, &end, 10) : 0 };

		if (!numbers)
			continue;
		limit.rlim_max = *end == ':' ? (rlim_t)strtoll(end + 1, &end, 10) : limit.rlim_cur;
		if (*end || end == numbers)
			return docker_refuse(err, "--ulimit", text, "write SOFT[:HARD]");
		buffer_add(&flags->limits, &(struct ulimit){ text, row->resource, limit },
			   sizeof(struct ulimit));
		return 0;
	}
	return docker_refuse(err, "--ulimit", text,
			     "it knows nofile, nproc, core, stack and memlock");
}

int docker_check_platform(const char *platform, struct sbx_error *err)
{
	struct utsname host;

	uname(&host);
	if (platform &&
	    !text_lists(strcmp(host.machine, "x86_64") ? "linux linux/arm64 linux/arm64/v8"
						       : "linux linux/amd64 linux/x86_64",
			platform, " "))
		return docker_refuse(err, "--platform", platform, "this machine runs only its own");
	return 0;
}

static int check_flags(const struct flags *flags, struct sbx_error *err)
{
	static const char *const names[] = { "--privileged", "--runtime", "--pid", "--cap-add" };

	for (size_t i = 0; i < COUNT(names); i++)
		if (flags->refused[i] && !(i == 1 && !strcmp(flags->refused[i], "runc")))
			return docker_refuse(
				err, names[i], flags->refused[i],
				"sbx has one runtime, and it confines every container");
	if (flags->network && !text_lists("none bridge default", flags->network, " "))
		return docker_refuse(
			err, "--network", flags->network,
			"the operator's profile decides the network; there is only none");
	if (flags->pull && !text_lists("missing always never", flags->pull, " "))
		return docker_refuse(err, "--pull", flags->pull, "write missing, always or never");
	return docker_check_platform(flags->platform, err);
}

int flags_read_run(struct call *call, struct flags *flags)
{
	/* clang-format off */
	if (call_parse(call,
		    COMMAND_OPTIONS(*flags),
		    { "rm", 0, NULL, "remove it when it stops", &flags->remove },
		    { "name", 0, "NAME", "a name", &flags->name },
		    { "label", 'l', "KEY=VALUE", "a label", .values = &flags->labels },
		    { "entrypoint", 0, "PROGRAM", "in place of the image's", &flags->entrypoint },
		    { "hostname", 'h', "NAME", "its host name", &flags->hostname },
		    { "volume", 'v', "HOST:PATH[:ro]", "a bind mount", .values = &flags->volumes },
		    { "publish", 'p', "[HOST_PORT:]PORT", "on the host's loopback", .values = &flags->ports },
		    { "network", 0, "none", "no network, whatever the profile allows", &flags->network },
		    { "net", 0, "none", "the same", &flags->network },
		    { "memory", 'm', "SIZE", "a memory limit", &flags->memory },
		    { "cpus", 0, "CORES", "a CPU limit", &flags->cpus },
		    { "pids-limit", 0, "COUNT", "a process limit", &flags->pids },
		    { "ulimit", 0, "NAME=SOFT[:HARD]", "a resource limit", .values = &flags->ulimits },
		    { "read-only", 0, NULL, "a read-only root", &flags->read_only },
		    { "platform", 0, "PLATFORM", "must be this machine's", &flags->platform },
		    { "pull", 0, "WHEN", "missing, always or never", &flags->pull },
		    { "init", 0, NULL, "there is always an init", &flags->init },
		    { "privileged", 0, NULL, "refused", &flags->refused[0] },
		    { "runtime", 0, "NAME", "refused", &flags->refused[1] },
		    { "pid", 0, "MODE", "refused", &flags->refused[2] },
		    { "cap-add", 0, "NAME", "refused", &flags->refused[3] }) < 0)
		return -1;
	/* clang-format on */
	return check_flags(flags, &call->err);
}

int flags_read_exec(struct call *call, struct flags *flags)
{
	if (call_parse(call, COMMAND_OPTIONS(*flags)) < 0)
		return -1;
	if (flags->user)
		return docker_refuse(&call->err, "exec --user", flags->user,
				     "a container has one user, which `run --user` sets");
	return 0;
}

/* To Docker, a limit of zero is none. */
static const char *limit_of(const char *text)
{
	return text && text_lists("0 0.0", text, " ") ? "none" : text;
}

int flags_to_policy(struct flags *flags, const char *image, struct sbx_policy *policy,
		    struct sbx_error *err)
{
	bool offline = flags->network && !strcmp(flags->network, "none");
	const char *const settings[][2] = {
		{ "--network", offline ? "deny" : NULL },
		{ "--memory", limit_of(flags->memory) },
		{ "--cpus", limit_of(flags->cpus) },
		{ "--pids",
		  flags->pids && !strcmp(flags->pids, "-1") ? "none" : limit_of(flags->pids) },
		{ "hostname", flags->hostname },
		{ "read_only_root", flags->read_only ? "true" : NULL },
		{ strcmp(image, SBX_HOST_IMAGE) ? "image_user" : "--user", flags->user },
	};
	int status = offline ? sbx_policy_remove(policy, "--host-port", NULL, err) : 0;

	for_each_row(setting, settings)
		status = status < 0 ? -1 : set(policy, (*setting)[0], (*setting)[1], err);
	for_each_word(text, flags->env)
		status = status < 0 ? -1 : set(policy, "--env", *text, err);
	for_each_word(text, flags->volumes)
		status = status < 0 ? -1 : add_volume(flags, policy, *text, err);
	for_each_word(text, flags->ports)
		status = status < 0 ? -1 : add_port(policy, *text, err);
	for_each_word(text, flags->ulimits)
		status = status < 0 ? -1 : add_ulimit(flags, policy, *text, err);
	return flags->sources.failed || flags->limits.failed ? fail_memory(err) : status;
}
