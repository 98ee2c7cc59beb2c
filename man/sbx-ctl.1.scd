sbx-ctl(1)

# NAME

sbx-ctl - manage sandboxes that outlast a command

# SYNOPSIS

*sbx-ctl* _VERB_ [_OPTIONS_] [_ARG_...]

# DESCRIPTION

A persistent sandbox keeps its files and background jobs between commands. It is
confined as in *sbx-run*(1). There is no daemon: each sandbox has a supervisor,
behind a socket that only its owner can use and no sandbox can see.

_ID_ is an id, a unique prefix of one, or a name. *ls*, *inspect*, *wait*, *explain*
and *doctor* take *--json*. Every verb takes *--help*.

# VERBS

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

*cp* _SOURCE_ _DESTINATION_
	Copy a file or a folder. One side is _ID_:_PATH_, which means what it does to
	a command; the other is a host path, or - for a standard stream. Each file
	is replaced at one stroke. Links within a folder are copied as links.
	FIFOs, devices and _/proc_ are refused.

*ls* [*--label* _KEY_[=_VALUE_]]... [*-q*]
	List the sandboxes that have all these labels; with *-q*, their ids alone.

*inspect* _ID_
	Describe its state, policy, tasks, usage, denials and traffic.

*pause* _ID_, *resume* _ID_
	Stop all its processes, or let them go on. While it is paused *exec* is
	refused, *cp* works, and timeouts and the lifetime go on running.

*update* [_OPTIONS_] _ID_
	Change it with *--network*, *--allow*, *--allow-private*, *--publish*,
	*--timeout*, or *--set* of these keys, limits.idle or limits.lifetime. A new
	lifetime counts from now. *--revoke* _RULE_ removes a rule and closes its
	connections. A sandbox that was made with egress denied cannot gain it.

*kill* _ID_...
	End it, and return once its commands are dead. Succeeds if it is gone.

*explain* [_POLICY OPTIONS_]
	Say what a policy would do here, without running anything.

*doctor*
	Try each control on this host, and say how to get the rest.

# EXPIRY

A sandbox ends by itself after limits.idle (30m) with nothing to do, or at
limits.lifetime (none). It is not idle while it is paused, or while a command that
it was asked to run, detached or not, still runs; leftover jobs do not count.
*exec*, *cp*, *update* and *resume* restart the idle clock.

For a day after it expires or its supervisor dies, using a sandbox says so, and
why. Neither expiry nor *kill* deletes a workspace of the host's.

# LIMITS

Requests past these are refused:

- 128 commands and 512 connections at once, for each sandbox.
- 4 MiB of arguments and variables, and 4096 variables, for each command.
- A name of 64 letters, digits, \_, . and -, which starts with neither of the
  last two and does not look like an id.
- 64 labels of 1024 bytes each.
- Folders 256 deep, for *cp*.

A task keeps limits.output (16M) of its output and errors together. A sandbox
keeps its last 256 ended tasks, and 64M of their output. It drains 256 pipes of
leftover jobs; a job that writes to a further one gets SIGPIPE.

# EXIT STATUS

*exec* and *wait* exit as *sbx-run* does. Other verbs give 0, or 125 when sbx
refuses or fails.

# FILES

_$XDG_RUNTIME_DIR/sbx_, or without that variable _/tmp/sbx-UID_
	Records and sockets. It must be the caller's, with mode 0700. Clients find
	only the sandboxes in their own state folder.

# EXAMPLES

```
id=$(sbx-ctl create --workspace-mode scratch --publish 8000)
sbx-ctl cp site $id:
task=$(sbx-ctl exec -d --cwd site $id python3 -m http.server 8000)
sbx-ctl logs $id $task
sbx-ctl kill $id
```

# SEE ALSO

*sbx-run*(1), *libsbx*(3)
