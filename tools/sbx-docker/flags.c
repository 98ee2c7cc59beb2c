/*
 * Reads Docker's flags, and changes nothing on the host. The operator's profile comes first, and no
 * flag here can give it more network.
 */
#include "tools/sbx-docker/flags.h"

#include <sys/utsname.h>

#include "base/path.h"
#include "base/text.h"

void flags_free(struct flags *flags)
{
	for (struct buffer *list = &flags->env; list <= &flags->ulimits; list++)
		buffer_free(list);
}

void setup_free(struct setup *setup)
{
	policy_free(&setup->policy);
	buffer_free(&setup->sources);
	buffer_free(&setup->ulimits);
}

/* clang-format off */
#define COMMAND_OPTIONS(flags)                                                        \
	{ "detach", 'd', NULL, "leave it running", &(flags).detach },                 \
	{ "interactive", 'i', NULL, "pass standard input", &(flags).interactive },    \
	{ "tty", 't', NULL, "give it a terminal", &(flags).tty },                     \
	{ "env", 'e', "NAME[=VALUE]", "set a variable", .values = &(flags).env },     \
	{ "workdir", 'w', "DIR", "where it starts", &(flags).dir },                \
	{ "user", 'u', "UID[:GID]", "whom it runs as", &(flags).user }
/* clang-format on */

int docker_refuse(struct sbx_error *err, const char *flag, const char *value, const char *why)
{
	return fail(err, ENOTSUP, "sbx-docker cannot honour %s%s%.200s: %s", flag,
		    *value ? " " : "", value, why);
}

static int set(struct policy *policy, enum key key, const char *flag, const char *text,
	       struct sbx_error *err)
{
	return text && policy_add(policy, key, text, NULL, err) < 0 ? fail_in(err, "%s", flag) : 0;
}

/* HOST:CONTAINER[:OPTIONS] */
static int add_volume(struct setup *setup, const char *text, struct sbx_error *err)
{
	auto_free char *copy = strdup(text);
	char *rest = copy, *source = strsep(&rest, ":"), *target = strsep(&rest, ":");
	enum key key = KEY_WRITE;

	if (!target || (*source != '/' && *source != '.'))
		return docker_refuse(err, "--volume", text,
				     "there are no named volumes; write HOST_PATH:PATH");
	for (const char *option; (option = strsep(&rest, ","));) {
		if (!text_lists("ro rw z Z cached delegated consistent rprivate", option, " "))
			return docker_refuse(err, "--volume", text, "its options are ro and rw");
		key = strcmp(option, "ro") ? key : KEY_READ;
	}
	strings_add(&setup->sources, source);
	return policy_add_bind(&setup->policy, key, source, target, NULL, err) < 0
		       ? fail_in(err, "--volume")
		       : 0;
}

/* [[IP:]HOST_PORT:]PORT[/tcp] */
static int add_port(struct setup *setup, const char *text, struct sbx_error *err)
{
	const char *ports = text_after(text, "127.0.0.1:") ? text_after(text, "127.0.0.1:") : text;
	const char *slash = strchrnul(ports, '/');
	char forward[32];

	if (strpbrk(ports, ".[") || (*slash && strcmp(slash, "/tcp") != 0))
		return docker_refuse(err, "--publish", text,
				     "ports are TCP, on the host's loopback");
	snprintf(forward, sizeof(forward), "%s%.*s",
		 *ports == ':'        ? "0"
		 : strchr(ports, ':') ? ""
				      : "0:",
		 (int)(slash - ports), ports);
	return set(&setup->policy, KEY_PUBLISH, "--publish", forward, err);
}

/* NAME=SOFT[:HARD] */
static int add_ulimit(struct setup *setup, const char *text, struct sbx_error *err)
{
	static const struct {
		const char *prefix;
		enum __rlimit_resource resource;
	} known[] = { { "nofile=", RLIMIT_NOFILE },
		      { "core=", RLIMIT_CORE },
		      { "stack=", RLIMIT_STACK },
		      { "memlock=", RLIMIT_MEMLOCK } };

	if (text_after(text, "nproc="))
		return set(&setup->policy, KEY_PIDS, "--ulimit",
			   strchr(text, ':') ? strchr(text, ':') + 1 : text + 6, err);
	for (size_t i = 0; i < COUNT(known); i++) {
		const char *numbers = text_after(text, known[i].prefix);
		char *end = NULL;
		struct rlimit limit = { numbers ? (rlim_t)strtoll(numbers, &end, 10) : 0 };

		if (!numbers)
			continue;
		limit.rlim_max = *end == ':' ? (rlim_t)strtoll(end + 1, &end, 10) : limit.rlim_cur;
		if (*end || end == numbers)
			return docker_refuse(err, "--ulimit", text, "write SOFT[:HARD]");
		buffer_add(&setup->ulimits, &(struct ulimit){ text, known[i].resource, limit },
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
	if (call_parse(call, (struct usage){ .stops_at_operand = true, .options = OPTIONS(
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
		    { "cap-add", 0, "NAME", "refused", &flags->refused[3] }) }) < 0)
		return -1;
	/* clang-format on */
	return check_flags(flags, &call->err);
}

int flags_read_exec(struct call *call, struct flags *flags)
{
	if (call_parse(call, (struct usage){ .stops_at_operand = true,
					     .options = OPTIONS(COMMAND_OPTIONS(*flags)) }) < 0)
		return -1;
	if (flags->user)
		return docker_refuse(&call->err, "exec --user", flags->user,
				     "a container has one user, which `run --user` sets");
	return 0;
}

static int add_each(struct setup *setup, const struct buffer *list,
		    int (*add)(struct setup *, const char *, struct sbx_error *),
		    struct sbx_error *err)
{
	for_each_string(text, list)
		if (add(setup, text, err) < 0)
			return -1;
	return 0;
}

static int add_variable(struct setup *setup, const char *text, struct sbx_error *err)
{
	return set(&setup->policy, KEY_ENV, "--env", text, err);
}

static bool is_in_volume(const struct policy *policy, const char *dir)
{
	for (enum key key = KEY_READ; key <= KEY_WRITE; key++)
		for_each_string(source, policy_list(policy, key)) {
			source = strings_next(policy_list(policy, key), source);
			if (*source && path_below(dir, source))
				return true;
		}
	return false;
}

/* The host's system directories are read-only, so there a directory to work in is a scratch
 * workspace. */
static int choose_root(struct policy *policy, const struct flags *flags, const char *image,
		       struct sbx_error *err)
{
	bool host = !strcmp(image, HOST_IMAGE);
	const char *dir = flags->dir;
	bool scratch = host && (!dir || !(is_in_volume(policy, dir) || !strcmp(dir, "/") ||
					  path_below(dir, "/usr") || path_below(dir, "/etc") ||
					  !strcmp(dir, "/tmp")));

	policy_unset(policy, KEY_IMAGE);
	policy_unset(policy, KEY_WORKSPACE_AT);
	if (set(policy, KEY_WORKSPACE_MODE, "", scratch ? "scratch" : "none", err) < 0 ||
	    set(policy, KEY_WORKSPACE_AT, "--workdir", scratch ? dir : NULL, err) < 0 ||
	    set(policy, KEY_IMAGE, "the image", host ? NULL : image, err) < 0)
		return -1;
	return set(policy, host ? KEY_USER : KEY_IMAGE_USER, "--user", flags->user, err);
}

/* To Docker, a limit of zero is none. */
static const char *limit_of(const char *text)
{
	return text && text_lists("0 0.0", text, " ") ? "none" : text;
}

int flags_to_setup(const struct flags *flags, const char *image, struct setup *setup,
		   struct sbx_error *err)
{
	struct policy *policy = &setup->policy;
	bool offline = flags->network && !strcmp(flags->network, "none");

	if (offline)
		policy_unset(policy, KEY_HOST_PORTS);
	if (set(policy, KEY_EGRESS, "--network", offline ? "deny" : NULL, err) < 0 ||
	    set(policy, KEY_MEMORY, "--memory", limit_of(flags->memory), err) < 0 ||
	    set(policy, KEY_CPUS, "--cpus", limit_of(flags->cpus), err) < 0 ||
	    set(policy, KEY_PIDS, "--pids-limit",
		flags->pids && !strcmp(flags->pids, "-1") ? "none" : limit_of(flags->pids),
		err) < 0 ||
	    set(policy, KEY_HOSTNAME, "--hostname", flags->hostname, err) < 0 ||
	    set(policy, KEY_READ_ONLY_ROOT, "--read-only", flags->read_only ? "true" : NULL, err) <
		    0 ||
	    add_each(setup, &flags->env, add_variable, err) < 0 ||
	    add_each(setup, &flags->volumes, add_volume, err) < 0 ||
	    add_each(setup, &flags->ports, add_port, err) < 0 ||
	    add_each(setup, &flags->ulimits, add_ulimit, err) < 0)
		return -1;
	if (setup->sources.failed || setup->ulimits.failed)
		return fail_memory(err);
	return choose_root(policy, flags, image, err);
}
