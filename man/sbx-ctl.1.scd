sbx-ctl(1)

# NAME

sbx-ctl - manage sandboxes that outlast a command

# SYNOPSIS

*sbx-ctl* _SUBCOMMAND_ [_OPTIONS_] [_ARG_...]

# DESCRIPTION

A persistent sandbox keeps its files and background jobs between commands. It is
confined as in *sbx-run*(1). There is no daemon: each sandbox has a supervisor,
behind a socket that only its owner can use and no sandbox can see.

_ID_ is an id, a unique prefix of one, or a name. *ls*, *inspect*, *wait*, *code*,
*install*, *diff*, *apply*, *watch*, *presets*, *explain*, *doctor* and each *ls*
take *--json*.
Every subcommand takes *--help*.

# SUBCOMMANDS

*create* [_POLICY OPTIONS_] [*--name* _NAME_] [*--label* _KEY_=_VALUE_]...
	Start a sandbox and print its id. The policy options are *sbx-run*'s.

*exec* [_OPTIONS_] _ID_ [--] _COMMAND_ [_ARG_...]
	Run a command with the caller's streams, and exit as it did. Jobs that it
	leaves running stay, and their later output is discarded. A timeout, or
	killing *exec*, ends the command and all its descendants, and no others.

	*--timeout* _TIME_ replaces the policy's. *--cwd* _DIR_ is where it starts,
	by default the workspace. *-e*, *--result* and *-q* are as for *sbx-run*.
	*-d* or *--detach* prints a task id and leaves the command running, with no
	input and with its output kept.

*wait* [*--result* _FILE_] [*-q*] _ID_ _TASK_
	Wait for a detached command, and exit as it did.

*logs* [*-f*|*--follow*] _ID_ _TASK_
	Print its output and errors so far, or until it ends.

*signal* [*-s*|*--signal* _SIGNAL_] _ID_ _TASK_ [_SIGNAL_]
	Send it a signal, by name or number; TERM by default. KILL cancels it, with
	all its descendants.

*code* [*-l*|*--language* _NAME_] [*--context* _NAME_] [_OPTIONS_] _ID_ _CODE_
	Run code, or with - standard input, and print its output and its last
	expression's value. python, the default, and javascript run in a context
	that keeps its variables; bash and other languages keep none. *--json* adds
	value, exception, output_files, figures and state_lost to the result.

	A timeout interrupts the code and keeps the context. If the code runs on for
	2 seconds it is killed, and the next answer says that the state was lost.
	*--timeout*, *--result* and *-q* are as for *exec*.

*install* [*--ecosystem* python|node] [_OPTIONS_] _ID_ _SPEC_...
	Install packages with pip, the default, or npm, if package_install.ecosystems
	lists the ecosystem. A spec is a name in a registry, with extras and versions.
	Only the installer reaches the index: package_install.indexes, or else the
	one in the caller's pip or npm settings. Packages appear read-only under
	_/packages_. A failed install changes nothing.

	*--timeout* can shorten package_install.timeout (5m). *--result* and *-q* are
	as for *exec*.

*cp* _SOURCE_ _DESTINATION_
	Copy a file or a directory. One side is _ID_:_PATH_, a path as a command would
	see it; the other is a host path, or - for a standard stream. Each file is
	replaced atomically. Times, modes, hard links, holes, FIFOs, user attributes
	and the symlinks within a directory are kept, and a file of mode 000 is copied
	too. Owners, ACLs and set-id bits are not kept, and a directory that exists
	keeps its own mode. Sockets, devices and _/proc_ are refused.

*ls* [*--label* _KEY_[=_VALUE_]]... [*-q*]
	List the sandboxes that have all these labels; with *-q*, their ids alone.
	One that has ended and left changes has the state _changes_. An *sbx-run* is
	listed too, and is _foreground_ in JSON; it takes no other command.

*inspect* _ID_
	Describe its state, policy, tasks, usage, denials and traffic. If the
	supervisor has had an error that no request was waiting for, that is shown as
	_error_.

*pause* _ID_, *resume* _ID_
	Stop all its processes, or let them go on. While it is paused *exec* is
	refused, *cp* works, and timeouts and the lifetime go on running.

*update* [_OPTIONS_] _ID_
	Change it with *--network*, *--allow*, *--allow-private*, *--ask*, *--host-port*,
	*--publish*, *--read*, *--write*, *--timeout*, or *--set* of these keys,
	limits.idle or limits.lifetime. A new lifetime counts from now. *--revoke* _RULE_
	removes a rule and closes its connections. A path cannot be taken back.

*watch* [_ID_]
	Print the denials of one sandbox until it ends, or of all. For each connection
	that *--ask* holds, read a line: once, always or no. With *--json*, each line is
	an event, as in *libsbx*(3).

*kill* _ID_...
	End it, and return once its commands are dead. Succeeds if it is gone. A
	supervisor that is stopped is woken, and one that does not respond within 5
	seconds is killed. If the sandbox has an _error_, it is ended all the same, and
	*kill* then fails with that message.

*diff* [*--patch*|*--stat*] _ID_ [_PATH_...]
	Show the changes of a cow workspace or of reviewed paths, which are kept after
	their sandbox ends. _.git_, and each directory that git ignores, takes one line
	unless it is named. *--stat* counts the lines that each file gains and loses.
	The patch is for *git apply*, and leaves out _.git_, empty directories and
	protected paths.

*apply* [*--force*] _ID_ [_PATH_...]
	Make all the changes, or some, in the real directory. With no path, end the
	sandbox first. Paths start at the workspace. Git's hooks, and settings that
	could run a program, are left out unless named. Text that the host has changed
	too is merged. Nothing is written if there is a conflict, or while another
	sandbox overlays the directory. *--force* lets the sandbox's version win each
	conflict in the named paths. If *apply* is interrupted, run it again.

*discard* _ID_...
	End the sandbox, and throw its changes away.

*fork* [*--name* _NAME_] [*--label* _KEY_=_VALUE_]... _ID_
	Start a sandbox with a copy of its changes or scratch workspace, its image's
	layer and its packages, and print the new id. Processes and published ports
	are not copied. An rw workspace is refused. A fork of kept changes has no
	env, network.proxy or package_install.indexes.

*image import* [*--tag* _TAG_] [*--max-size* _SIZE_] [*-q*] _NAME_ _SOURCE_
	Import an OCI layout, a *docker save* archive, a tarball of a root file system
	or a directory; - is standard input. *--tag* picks one of several images. A layer
	may unpack to *--max-size* (32G).

*image pull* [*--insecure*] [*--max-size* _SIZE_] [*-q*] _REFERENCE_ [_NAME_]
	Fetch an image with *skopeo*(1). *--insecure* accepts HTTP, or any certificate.

*image ls*, *image rm* _NAME_...
	List images, or remove them. Layers that are in use stay.

*home ls*, *home rm* _NAME_...
	List the homes that last, or remove them.

*cache ls*, *cache rm* _WORKSPACE_...
	List the workspaces that have caches, or remove their caches.

*presets*
	List the presets that *--with* can name.

*explain* [_POLICY OPTIONS_]
	Say what a policy would do here, without running anything.

*suggest* _RESULT_...
	Print the policy lines that would allow what these result files were denied;
	\- is standard input. The sandbox chose what to try, so read them first.

*doctor* [*--apparmor*]
	Try each control on this host, and say how to get the rest. The lines
	_workspace_ and _cow_ are tried in your home directory. *--apparmor*
	prints instead the profile that lets this copy of sbx make user namespaces
	where AppArmor restricts them, as on Ubuntu 24.04.

# EXPIRY

A sandbox ends by itself after limits.idle (30m) with nothing to do, or at
limits.lifetime (none). It is not idle while it is paused, or while a command that
it was asked to run, detached or not, still runs; leftover jobs do not count.
*exec*, *cp*, *update*, *resume* and traffic on a published port restart the idle clock.

For a day after it expires or its supervisor dies, using a sandbox says so, and
why. Neither expiry nor *kill* deletes a workspace of the host's.

# LIMITS

Requests past these are refused:

- 128 commands and 512 connections at once, for each sandbox.
- 4 MiB of arguments and environment, and 4096 environment variables, for each
  command.
- A name of 64 letters, digits, \_, . and -, which starts with neither of the
  last two and does not look like an id.
- 16 code contexts.
- 64 labels of 1024 bytes each.
- Directories 256 deep, for *cp*.

A task keeps limits.output (16M) of its output and errors together. A sandbox
keeps its last 256 ended tasks, and 64M of their output. It drains 256 pipes of
leftover jobs; a job that writes to a further one gets SIGPIPE.

# EXIT STATUS

*exec*, *wait*, *code* and *install* exit as *sbx-run* does, with 126 for a language
or an ecosystem that is not permitted. The others give 0, or 125 when sbx refuses
or fails.

# FILES

_$XDG_RUNTIME_DIR/sbx_, or without that directory _/tmp/sbx-UID_
	Records and sockets. It must be the caller's, with mode 0700. Clients find
	only the sandboxes that use the same directory. If it is emptied, as at
	logout, a client finds their supervisors in _/proc_, and they register again.

_$XDG_DATA_HOME/sbx_, by default _~/.local/share/sbx_
	Images, kept changes, homes, caches and installed packages.

_/etc/subuid_, _/etc/subgid_
	With 65536 ids in each, and *newuidmap*(1), an ordinary user's images have
	more than one id, as *useradd* and *apt-get* need.

# EXAMPLES

```
id=$(sbx-ctl create --workspace-mode scratch --publish 8000)
sbx-ctl cp site $id:
task=$(sbx-ctl exec -d --cwd site $id python3 -m http.server 8000)
curl -s --retry 5 --retry-all-errors localhost:8000
sbx-ctl logs $id $task
sbx-ctl kill $id
```

# SEE ALSO

*sbx-run*(1), *libsbx*(3)
