sbx-docker(1)

# NAME

sbx-docker - stand in for the docker command, with sandboxes for containers

# SYNOPSIS

*sbx-docker* _VERB_ [_OPTIONS_] [_ARG_...]

# DESCRIPTION

A container is a persistent sandbox, confined as in *sbx-run*(1). There is no
daemon. A verb or an option that sbx cannot honour is refused by name, as
*--privileged*, *--network host*, *--runtime kata* and *build* are.

The image *host* is the host's system folders, read-only. *run* pulls any other
that is missing.

# VERBS

Each takes *--help*, which lists its options.

*run*, *exec*
	Run a command in a new container, or in a running one. Ports are published
	on the host's loopback only. Killing the client ends a command that is not
	detached. *exec --user* is refused.

*stop*, *kill*, *rm*, *pause*, *unpause*, *wait*
	Act on containers. One that has stopped cannot start again.

*logs*
	Print the output of a container that was run with *-d*.

*cp*
	Copy files in or out. *-* for a tar stream is refused.

*ps*, *inspect*, *port*, *version*
	Describe. A template may hold {{.A.B}} and {{json .A.B}}.

*images*, *pull*, *rmi*
	Manage the images that *sbx-ctl*(1) keeps.

# ENVIRONMENT

*SBX_POLICY*
	The policy file; by default $XDG_CONFIG_HOME/sbx/policy.yaml.

*SBX_PROFILE*
	A profile of that file. It decides the network, which by default is none.
	*--network none* takes the network away, and no option adds to it.

# FILES

_PREFIX_/libexec/sbx/docker/docker
	A link to *sbx-docker*. Put its folder on PATH for a program that runs
	*docker* by name.

# EXIT STATUS

*run* and *exec* exit as the command did, with 126 if it may not be run and 127
if it is not found. A *run* that fails by itself, or a bad option, gives 125.
Other failures give 1.

# EXAMPLES

```
id=$(sbx-docker run --rm -d host sleep 3600)
sbx-docker exec "$id" sh -c 'echo hello'
sbx-docker rm -f "$id"
```

# SEE ALSO

*sbx-run*(1), *sbx-ctl*(1), *sbx-mcp*(1)
