sbx-run(1)

# NAME

sbx-run - run a command in a sandbox

# SYNOPSIS

*sbx-run* [_OPTIONS_] [--] _COMMAND_ [_ARG_...]

# DESCRIPTION

Runs _COMMAND_ where it can write the workspace and none of your other files, and
has no network but what you allow. The kernel enforces this, so it holds for any
program. It needs no root, daemon or image. When the command ends, so does
everything that it started.

The command sees the workspace at its host path; the host's system directories;
a private home directory and _/tmp_; and your toolchains with their settings, but
without credentials. It gets only a few of your environment variables, such as
*PATH*, *TERM*, *EDITOR*, the locale and CA bundles. *SBX_STATUS* names a JSON file
with the policy and the latest denials.
Git works inside, but hooks, settings that could run a program, and the settings
of editors and agents reach the host only through *sbx-ctl apply*. When root runs
sbx, commands run under an unused host user id.

The sandbox shares the host's kernel. Kernel bugs, side channels and data sent to
an allowed host are outside its promise. Treat a writable workspace as untrusted
afterwards.

# OPTIONS

Flags apply after the policy file. A flag for a list adds to it, and may be
repeated. The key that a flag sets is in parentheses.

*-p*, *--policy* _FILE_
	A YAML policy. A policy is never picked up from the workspace.

*-P*, *--profile* _NAME_
	A profile of that file.

*--set* _KEY_=_VALUE_
	Set any key to a YAML value.

*--with* _NAME_[,_NAME_] (with)
	Add presets, such as claude or npm. *sbx-ctl presets* lists them.

*--result* _FILE_
	Write how the command ended, as JSON. See *RESULT*.

*-q*, *--quiet*
	Do not explain limits and denials on standard error.

*-h*, *--help*, *--version*
	Print the options and keys, or the version.

## Files

*-w*, *--workspace* _DIR_ (workspace.path)
	The directory to work in. By default the current one, unless that is, or
	contains, your home directory or a system directory.

*--workspace-mode* rw|ro|cow|scratch|none (workspace.mode)
	Writable (the default), read-only, copy-on-write (see *diff* and *apply* in
	*sbx-ctl*(1)), empty and private, or no workspace.

*--image* _NAME_ (image)
	An image from *sbx-ctl image* to use as the root file system, instead of the
	host's system directories. Its environment, working directory and user
	apply, and it is writable in a private layer.

*--home* _NAME_ (home)
	A private home directory that lasts from run to run.

*--read* _PATH_ (filesystem.read), *--write* _PATH_ (filesystem.write)
	Mount a host path, read-only or writable. In YAML an entry may be {path:
	_PATH_, at: _TARGET_, optional: true}. A path may hold ${WORKSPACE} or
	${_VARIABLE_}.

*--hide* _PATH_ (filesystem.hide)
	A path that must not be readable, or a pattern such as \*\*/.env.

*--trace* (trace)
	Also report the host paths that the command looks for and cannot have.

*--protect* _PATH_ (filesystem.protect)
	A path that stays read-only. An empty list also turns off git's protection.

*--review* [!]_PATH_ (filesystem.review)
	A path, relative to the workspace, whose changes are kept aside for *sbx-ctl diff*
	and *apply*. The defaults are _.vscode_, _.idea_, _.claude_, _.codex_, _.gemini_,
	_.cursor_ and _.mcp.json_; !_PATH_ drops one.

## Network

*--network* deny|allowlist|allow (network.egress)
	The default is deny, or allowlist once there is a rule. allow allows every
	public address.

*--allow* _RULE_ (network.allow)
	_name_, \*._name_, an address or a CIDR range; then :_PORT_, :_LOW_-_HIGH_ or
	:\*. With no port, 80 and 443. IPv6 goes in brackets.

*--allow-private* _RANGE_ (network.allow_private)
	A non-public range that allowed names may resolve to. It does not allow
	connecting to those addresses directly.

*--ask* (network.ask)
	Hold a connection that no rule allows until you answer in *sbx-ctl watch*.

*--host-port* _PORT_ (network.host_ports)
	A port on the host's loopback that the sandbox can reach as localhost.

*--publish* [_HOST_PORT_:]_PORT_ (network.publish)
	A sandbox port to publish on the host's loopback. Host port 0
	picks a free one.

## Limits

A size is bytes, or as in 512M or 1.5g, in powers of 1024. A time is seconds, or
as in 500ms, 30s, 5m or 2h. *none* lifts a limit.

*--memory* _SIZE_ (limits.memory)
	Memory, including swap and the in-memory files that *--disk* counts. Needs a
	cgroup.

*--cpus* _CORES_ (limits.cpus)
	CPU time, in cores. Needs a cgroup.

*--pids* _COUNT_ (limits.pids)
	Processes and threads; 4096 by default.

*--disk* _SIZE_ (limits.disk)
	The total size of _/tmp_, _/var/tmp_, _/dev/shm_, the home directory and a
	scratch workspace; by default a quarter of the host's memory. With cow or an
	image it is refused, unless strict is false.

*--timeout* _TIME_ (limits.timeout)
	Wall time.

## Programs and languages

These apply to every process in the sandbox. A permitted interpreter can still
compute anything; only the file, network and resource policy limits it.

*--program* _PROGRAM_ (programs.allow)
	A name, pattern or path that may run. All other programs are refused,
	including any that the sandbox wrote. List a script's interpreter too.

*--deny-program* _PROGRAM_ (programs.deny)
	An installed program that may be neither run nor read.

*--language* _NAME_ (languages)
	A language that may run, such as python, javascript or bash. All other known
	languages are refused. Without bash, no shell runs.

*--nesting* none|namespaces|mounts (nesting)
	Allow a sandbox inside this one: namespaces for a browser's, mounts for
	*bwrap*(1). The second turns Landlock's file rules off.

## Identity

*-e*, *--env* _NAME_[=_VALUE_] (env)
	Set an environment variable. A bare name passes the caller's value.

*--principal* _NAME_ (identity.principal)
	Who the sandbox is for; recorded in results, listings and the audit log.

*--audit* _FILE_ (audit)
	Append a line of JSON for each start, command, connection, denial and end.

*--user* _USER_[:_GROUP_] (identity.user)
	The host user that commands run as, for a root caller.

# POLICY

A file is one profile, or holds *profiles:* and *default_profile:*. A profile may
have *extends:*. Paths are relative to the file's directory. An unknown or repeated
key is an error. These keys have no flag:

workspace.at
	Where the workspace is mounted inside: by default its host path, or
	_/workspace_ for scratch.

filesystem.cache
	Directories that start as the host's, and whose changes last for this
	workspace.

filesystem.hide_untracked
	Patterns of files that appear empty, unless git has their contents.

network.registries
	A package tool, and a script whose connections show which hosts to allow.

clipboard
	true lets the command set the clipboard through your terminal.

image_user
	The user that commands run as in an image, root or _UID_[:_GID_]; by default
	the image's own.

hostname
	The sandbox's host name; by default sbx.

read_only_root
	true makes an image's root read-only.

network.proxy
	An upstream proxy, or none; by default the caller's proxy environment variables.

limits.cgroup_parent
	A delegated cgroup that holds no processes.

limits.output, limits.idle, limits.lifetime
	For captured output and persistent sandboxes; see *sbx-ctl*(1).

syscalls.allow, syscalls.deny
	Changes to the system call filter.

known_languages.programs, known_languages.commands
	Map a language to more of its interpreters and compilers, and to the command
	that runs its code. The code is passed as the last argument.

package_install.ecosystems, package_install.timeout, package_install.indexes
	For *install* in *sbx-ctl*(1).

strict
	With false, the sandbox starts even if part of the policy cannot be
	enforced, and the result lists that part. Namespaces and seccomp are never
	optional.

# RESULT

*ended* is exit, signal, timeout, memory, cancelled or error. *exit_code* and
*signal* are null where there is none. *usage* has wall_ms, cpu_ms and
peak_memory_bytes. *enforced* and *unenforced* list the protections that were
and were not in force, and *nesting* gives its level. *denials* has up to 64 entries, each with a kind, target,
rule and count; *denials_dropped* counts the rest. *traffic* and *published*
describe the network. *principal* is identity.principal, or null. *id* is there
if a cow workspace or a reviewed path has changes. *notes*, if there are any, are
sentences about your files.

# EXIT STATUS

The command's status, or 128 plus the number of the signal that killed it; 124
on timeout; 125 when sbx refuses or fails; 126 when the command may not be run;
127 when it is not found.

# LIMITS

A command may have up to 4 MiB of arguments and environment, and 4096
environment variables; the kernel's own limits apply too. A policy file may have
up to 1 MiB, 256 profiles and 16 levels of *extends*.

# FILES

_$XDG_CONFIG_HOME/sbx/policy.yaml_, by default _~/.config/sbx/policy.yaml_
	Read if it exists and *--policy* is not given.

_$XDG_CONFIG_HOME/sbx/presets/NAME.yaml_
	Your own presets.

# EXAMPLES

```
sbx-run --allow pypi.org --allow '*.pythonhosted.org' --timeout 5m -- make test
sbx-run --workspace-mode ro --hide .env -- python3 analyse.py
```

# SEE ALSO

*sbx-ctl*(1), *libsbx*(3)
