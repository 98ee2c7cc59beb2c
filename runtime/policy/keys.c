/* The policy's keys. */
#include "runtime/policy/policy.h"

#include "netfilter/proxy.h"
#include "runtime/policy/packages.h"
#include "seccomp/filter.h"

static int check_env(const char *text, struct sbx_error *err)
{
	return *text == '=' ? fail(err, EINVAL, "an environment variable needs a name") : 0;
}

static int check_presets(const char *text, struct sbx_error *err)
{
	if (!text_has_only(text, ALPHANUMERIC "_-,") || *text == ',' || strstr(text, ",,") ||
	    text[strlen(text) - 1] == ',')
		return fail(err, EINVAL,
			    "'%s' is not NAME or NAME,NAME; `sbx-ctl presets` lists them", text);
	return 0;
}

static int check_home(const char *text, struct sbx_error *err)
{
	if (!strchr(ALPHANUMERIC, *text) || !text_has_only(text, ALPHANUMERIC "_.+-") ||
	    strlen(text) > 128)
		return fail(err, EINVAL,
			    "'%s' cannot name a home: use up to 128 letters, digits, _ . + and -",
			    text);
	return 0;
}

static int check_review(const char *text, struct sbx_error *err)
{
	if (text_has_only(text + (*text == '!'), "./"))
		return fail(
			err, EINVAL,
			"'%s' names nothing in the workspace; for all of it, use --workspace-mode cow",
			text);
	return 0;
}

static int check_proxy(const char *text, struct sbx_error *err)
{
	return strcmp(text, "none") ? proxy_check(text, err) : 0;
}

static int check_allowed_call(const char *text, struct sbx_error *err)
{
	return filter_check_name(text, true, err);
}

static int check_denied_call(const char *text, struct sbx_error *err)
{
	return filter_check_name(text, false, err);
}

static int check_words(const char *text, struct sbx_error *err)
{
	const char *equals = strchr(text, '=');

	if (!equals || equals == text || !equals[1 + strspn(equals + 1, " ")])
		return fail(err, EINVAL, "'%s' needs a language's name, and words for it", text);
	return 0;
}

static int check_hostname(const char *text, struct sbx_error *err)
{
	if (strlen(text) > 64 || !text_has_only(text, ALPHANUMERIC ".-_"))
		return fail(err, EINVAL, "'%s' is not a host name of up to 64 characters", text);
	return 0;
}

static int check_ecosystem(const char *text, struct sbx_error *err)
{
	return ecosystem_find(text, err) < 0 ? -1 : 0;
}

static int check_principal(const char *text, struct sbx_error *err)
{
	return strlen(text) > 1024 ? fail(err, E2BIG, "it may have at most 1024 bytes") : 0;
}

/* clang-format off */
#define PLACE_FIELDS [BIND_PATH] = { "path", VALUE_PATH }, [BIND_AT] = { "at", VALUE_TARGET }
#define BIND_FIELDS .fields = { PLACE_FIELDS, [BIND_OPTIONAL] = { "optional", VALUE_BOOL } }, .updatable = true
#define SWITCH VALUE_BOOL, .form = "true|false", .fallback = "false"

const struct key_row policy_keys[KEY_COUNT] = {
	[KEY_WITH] = { "with", "with", 0, VALUE_TEXT, SHAPE_GRANTS, "NAME[,NAME]", .check = check_presets,
		.help = "presets to add, such as claude or npm; `sbx-ctl presets` lists them" },
	[KEY_WORKSPACE_PATH] = { "workspace.path", "workspace", 'w', VALUE_PATH, .form = "DIR",
		.help = "the directory to work in; by default the current one" },
	[KEY_WORKSPACE_MODE] = { "workspace.mode", "workspace-mode", 0, VALUE_CHOICE,
		.form = "rw|ro|cow|scratch|none", .fallback = "rw",
		.help = "writable, read-only, copy-on-write, empty and private, or no workspace" },
	[KEY_WORKSPACE_AT] = { "workspace.at", NULL, 0, VALUE_TARGET, .form = "DIR",
		.help = "where it is mounted; by default its host path, or /workspace for scratch" },
	[KEY_HOME] = { "home", "home", 0, VALUE_TEXT, .form = "NAME", .check = check_home,
		.help = "a private home directory that lasts from run to run" },
	[KEY_READ] = { "filesystem.read", "read", 0, VALUE_PATH, SHAPE_GRANTS, "PATH", BIND_FIELDS,
		.help = "a host path to mount, read-only" },
	[KEY_WRITE] = { "filesystem.write", "write", 0, VALUE_PATH, SHAPE_GRANTS, "PATH", BIND_FIELDS,
		.help = "a host path to mount, writable" },
	[KEY_CACHE] = { "filesystem.cache", NULL, 0, VALUE_PATH, SHAPE_GRANTS, "DIR",
		.fields = { PLACE_FIELDS },
		.help = "a cache that starts as the host's, and whose changes last for this workspace" },
	[KEY_HIDE] = { "filesystem.hide", "hide", 0, VALUE_PATTERN, SHAPE_ADDS, "PATH",
		.help = "a path that must not be readable, or a pattern such as **/.env" },
	[KEY_HIDE_UNTRACKED] = { "filesystem.hide_untracked", NULL, 0, VALUE_PATTERN, SHAPE_ADDS, "PATTERN",
		.help = "files that appear empty, unless git has their contents" },
	[KEY_PROTECT] = { "filesystem.protect", "protect", 0, VALUE_PATH, SHAPE_ADDS, "PATH",
		.help = "a path that stays read-only" },
	[KEY_REVIEW] = { "filesystem.review", "review", 0, VALUE_TEXT, SHAPE_ADDS, "[!]PATH",
		.check = check_review,
		.help = "a path in the workspace whose changes are kept aside; !PATH drops a default one" },
	[KEY_EGRESS] = { "network.egress", "network", 0, VALUE_CHOICE,
		.form = "deny|allowlist|allow",
		.help = "deny by default, allowlist once there is a rule; allow allows every public address",
		.updatable = true },
	[KEY_ALLOW] = { "network.allow", "allow", 0, VALUE_TEXT, SHAPE_GRANTS, "RULE",
		.check = rule_check,
		.help = "name, *.name, address or CIDR range, then :PORT, :LOW-HIGH or :*",
		.updatable = true },
	[KEY_ALLOW_PRIVATE] = { "network.allow_private", "allow-private", 0, VALUE_TEXT,
		SHAPE_GRANTS, "RANGE", .check = rule_check_private,
		.help = "a non-public range that allowed names may resolve to",
		.updatable = true },
	[KEY_REGISTRIES] = { "network.registries", NULL, 0, VALUE_TEXT, SHAPE_GRANTS, "ENTRY",
		.fields = { [REGISTRY_TOOL] = { "tool" }, [REGISTRY_PROBE] = { "probe" } },
		.help = "a package tool, and a script whose connections show which hosts to allow for it" },
	[KEY_ASK] = { "network.ask", "ask", 0, SWITCH, .updatable = true,
		.help = "hold a connection that no rule allows until you answer in `sbx-ctl watch`" },
	[KEY_HOST_PORTS] = { "network.host_ports", "host-port", 0, VALUE_TEXT, SHAPE_GRANTS, "PORT",
		.check = rule_check_port,
		.help = "a port on the host's loopback that the sandbox can reach as localhost",
		.updatable = true },
	[KEY_PUBLISH] = { "network.publish", "publish", 0, VALUE_TEXT, SHAPE_GRANTS,
		"[HOST_PORT:]PORT", .check = rule_check_publish,
		.help = "a sandbox port to publish on the host's loopback",
		.updatable = true },
	[KEY_PROXY] = { "network.proxy", NULL, 0, VALUE_TEXT, .form = "URL", .check = check_proxy,
		.help = "an upstream proxy, or none; by default the caller's proxy environment variables",
		.secret = SECRET_USERINFO },
	[KEY_MEMORY] = { "limits.memory", "memory", 0, VALUE_BYTES, .form = "SIZE", .min = 1 << 20,
		.help = "memory, including swap and in-memory files such as /tmp" },
	[KEY_CPUS] = { "limits.cpus", "cpus", 0, VALUE_CORES, .form = "CORES", .min = 10,
		.max = 100000000, .help = "CPU time, in cores" },
	[KEY_PIDS] = { "limits.pids", "pids", 0, VALUE_COUNT, .form = "COUNT", .fallback = "4096",
		.min = 1, .max = 1 << 22, .help = "processes and threads" },
	[KEY_DISK] = { "limits.disk", "disk", 0, VALUE_BYTES, .form = "SIZE", .min = 64 << 10,
		.help = "size of /tmp, home and scratch files; by default a quarter of the host's memory" },
	[KEY_CGROUP_PARENT] = { "limits.cgroup_parent", NULL, 0, VALUE_PATH, .form = "DIR",
		.help = "a delegated cgroup that holds no processes" },
	[KEY_TIMEOUT] = { "limits.timeout", "timeout", 0, VALUE_TIME, .form = "TIME", .min = 1,
		.help = "wall time for each command",
		.updatable = true },
	[KEY_OUTPUT] = { "limits.output", NULL, 0, VALUE_BYTES, .form = "SIZE", .fallback = "16M",
		.min = 1, .help = "captured output for each command; the rest is dropped" },
	[KEY_IDLE] = { "limits.idle", NULL, 0, VALUE_TIME, .form = "TIME", .fallback = "30m",
		.min = 1, .help = "how long a persistent sandbox lives with nothing to do",
		.updatable = true },
	[KEY_LIFETIME] = { "limits.lifetime", NULL, 0, VALUE_TIME, .form = "TIME", .min = 1,
		.help = "how long a persistent sandbox lives at most",
		.updatable = true },
	[KEY_ENV] = { "env", "env", 'e', VALUE_PAIR, SHAPE_ADDS, "NAME[=VALUE]", .check = check_env,
		.help = "an environment variable to set; a bare name passes the caller's value",
		.secret = SECRET_AFTER_EQUALS },
	[KEY_CLIPBOARD] = { "clipboard", NULL, 0, SWITCH,
		.help = "whether a command may set the clipboard through your terminal" },
	[KEY_NESTING] = { "nesting", "nesting", 0, VALUE_CHOICE, .form = "none|namespaces|mounts",
		.fallback = "none",
		.help = "for a sandbox inside this one: namespaces for a browser's, mounts for bubblewrap" },
	[KEY_SYSCALLS_ALLOW] = { "syscalls.allow", NULL, 0, VALUE_TEXT, SHAPE_GRANTS, "NAME",
		.check = check_allowed_call, .help = "a system call to allow" },
	[KEY_SYSCALLS_DENY] = { "syscalls.deny", NULL, 0, VALUE_TEXT, SHAPE_ADDS, "NAME",
		.check = check_denied_call, .help = "a system call to refuse" },
	[KEY_PROGRAMS_ALLOW] = { "programs.allow", "program", 0, VALUE_PROGRAM, SHAPE_GRANTS,
		"PROGRAM", .help = "a name, pattern or path that may run; all other programs are refused" },
	[KEY_PROGRAMS_DENY] = { "programs.deny", "deny-program", 0, VALUE_PROGRAM, SHAPE_ADDS,
		"PROGRAM", .help = "a name, pattern or path that may be neither run nor read" },
	[KEY_LANGUAGES] = { "languages", "language", 0, VALUE_TEXT, SHAPE_GRANTS, "NAME",
		.help = "a language that may run; all other known languages are refused" },
	[KEY_LANGUAGE_PROGRAMS] = { "known_languages.programs", NULL, 0, VALUE_PAIR, SHAPE_ADDS,
		"NAME=WORDS", .check = check_words,
		.help = "more interpreters and compilers of a language" },
	[KEY_LANGUAGE_COMMANDS] = { "known_languages.commands", NULL, 0, VALUE_PAIR, SHAPE_ADDS,
		"NAME=WORDS", .check = check_words,
		.help = "the command that runs a language's code, passed as the last argument" },
	[KEY_INSTALL_ECOSYSTEMS] = { "package_install.ecosystems", NULL, 0, VALUE_TEXT,
		SHAPE_GRANTS, "NAME", .check = check_ecosystem,
		.help = "which packages may be installed: python or node" },
	[KEY_INSTALL_TIMEOUT] = { "package_install.timeout", NULL, 0, VALUE_TIME, .form = "TIME",
		.fallback = "5m", .min = 1, .help = "wall time for each install" },
	[KEY_INSTALL_INDEXES] = { "package_install.indexes", NULL, 0, VALUE_PAIR, SHAPE_GRANTS,
		"[ECOSYSTEM=]URL", .check = package_check_index, .secret = SECRET_USERINFO,
		.help = "a package index; by default the one that pip or npm is set up with" },
	[KEY_IMAGE] = { "image", "image", 0, VALUE_TEXT, .form = "NAME",
		.help = "an image to use as the root, instead of the host's system directories" },
	[KEY_IMAGE_USER] = { "image_user", NULL, 0, VALUE_TEXT, .form = "UID[:GID]",
		.help = "the user that commands run as in an image; by default the image's own" },
	[KEY_HOSTNAME] = { "hostname", NULL, 0, VALUE_TEXT, .form = "NAME", .fallback = "sbx",
		.check = check_hostname, .help = "the sandbox's host name" },
	[KEY_READ_ONLY_ROOT] = { "read_only_root", NULL, 0, SWITCH,
		.help = "whether an image's root is read-only" },
	[KEY_PRINCIPAL] = { "identity.principal", "principal", 0, VALUE_TEXT, .form = "NAME",
		.check = check_principal,
		.help = "who the sandbox is for; recorded in results, listings and the audit log" },
	[KEY_AUDIT] = { "audit", "audit", 0, VALUE_PATH, .form = "FILE",
		.help = "append a line of JSON for each start, command, connection, denial and end" },
	[KEY_USER] = { "identity.user", "user", 0, VALUE_TEXT, .form = "USER[:GROUP]",
		.help = "the host user that commands run as, for a root caller" },
	[KEY_TRACE] = { "trace", "trace", 0, SWITCH,
		.help = "also report the host paths that a command looks for and cannot have" },
	[KEY_STRICT] = { "strict", NULL, 0, VALUE_BOOL, .form = "true|false", .fallback = "true",
		.help = "false starts even if part of the policy cannot be enforced, and lists that part" },
};
/* clang-format on */
