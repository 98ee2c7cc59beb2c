sbx-docker(1)

# NAME

sbx-docker - a docker-compatible command that runs containers as sandboxes

# SYNOPSIS

*sbx-docker* _SUBCOMMAND_ [_OPTIONS_] [_ARG_...]

# DESCRIPTION

A container is a persistent sandbox, confined as in *sbx-run*(1). There is no
daemon. An unsupported subcommand or option, such as *--privileged*, *--network
host*, *--runtime kata* or *build*, fails with an error that names it.

The image *host* is the host's system directories, read-only. *run* pulls any
other image if it is missing.

# SUBCOMMANDS

Each takes *--help*, which lists its options.

*run*, *exec*
	Run a command in a new container, or in a running one. Ports are published
	on the host's loopback only. Killing *sbx-docker* kills a command that is not
	detached. *exec --user* is refused.

*stop*, *kill*, *rm*, *pause*, *unpause*, *wait*
	Act on containers. One that has stopped cannot start again.

*logs*
	Print the output of a container that was run with *-d*.

*cp*
	Copy files in or out. *-* for a tar stream is refused.

*ps*, *inspect*, *port*, *version*
	Print information. A *--format* template may hold {{.A.B}} and {{json .A.B}}.

*images*, *pull*, *rmi*
	Manage the images that *sbx-ctl*(1) keeps.

# ENVIRONMENT

*SBX_POLICY*
	The policy file; by default $XDG_CONFIG_HOME/sbx/policy.yaml.

*SBX_PROFILE*
	A profile of that file. Only the profile can grant network access; by
	default there is none. *--network none* removes that access, and no option
	widens it.

# FILES

_PREFIX_/libexec/sbx/docker/docker
	A symlink to *sbx-docker*. Put its directory on PATH for a program that runs
	*docker* by name.

# EXIT STATUS

*run* and *exec* exit with the command's status, or 126 if it may not be run and
127 if it is not found. The status is 125 for a bad option, or if *run* itself
fails. Other failures give 1.

# EXAMPLES

```
id=$(sbx-docker run --rm -d host sleep 3600)
sbx-docker exec "$id" sh -c 'echo hello'
sbx-docker rm -f "$id"
```

# SEE ALSO

*sbx-run*(1), *sbx-ctl*(1), *sbx-mcp*(1)
