/* Starts a command. Runs in init, already confined; the child only narrows what it inherits. */
#include "runtime/init/init.h"

#include <sys/syscall.h>

#include "base/fd.h"

struct launch {
	const struct init *init;
	const struct spec *spec;
	const char **argv;
	int terminal;
	const int *entries, *entries_end; /* into its cgroups */
};

static int enter_cgroups(const struct launch *launch, struct sbx_error *err)
{
	for (const int *entry = launch->entries; entry < launch->entries_end; entry++)
		if (launch->init->plan->cgroup_version == 1 && write(*entry, "0", 1) != 1)
			return fail_errno(err, "enter the cgroup");
	return 0;
}

static int set_limit(const struct launch *launch, int resource, rlim_t max)
{
	struct rlimit limit = { max, max };

	return (int)syscall(SYS_prlimit64, 0, resource, &limit, NULL, 0, launch->init->cookie);
}

static int set_limits(const struct launch *launch, struct sbx_error *err)
{
	const struct init_plan *plan = launch->init->plan;

	/* EPERM: the caller's own limit is lower already. */
	if (plan->max_processes && set_limit(launch, RLIMIT_NPROC, plan->max_processes) < 0 &&
	    errno != EPERM)
		return fail_errno(err, "limit the number of processes");
	if (plan->persistent &&
	    set_limit(launch, RLIMIT_LOCKS, TAG_BASE + launch->spec->header.command) < 0)
		return fail_errno(err, "tag the command, which needs `ulimit -Hx` to be unlimited");
	if (CPU_COUNT(&plan->cores) && sched_setaffinity(0, sizeof(plan->cores), &plan->cores) < 0)
		return fail_errno(err, "choose the command's cores");
	return 0;
}

static int attach_streams(const struct launch *launch, struct sbx_error *err)
{
	const int *next_pipe = launch->spec->fds;

	if (setsid() < 0 || (launch->terminal >= 0 && ioctl(launch->terminal, TIOCSCTTY, 0) < 0))
		return fail_errno(err, "start a session");
	for (int fd = 0; fd < 3; fd++) {
		uint8_t kind = launch->spec->header.streams[fd];
		/* Init's own /dev/null is on the host's mount, where its mode could be changed. */
		int source = kind == STREAM_PIPE       ? *next_pipe++
			     : kind == STREAM_TERMINAL ? launch->terminal
			     : kind == STREAM_MERGE    ? STDOUT_FILENO
						       : open("/dev/null", O_RDWR | O_CLOEXEC);

		if (source < 0 || dup2(source, fd) < 0)
			return fail_errno(err, "attach the standard streams");
	}
	if (close_range(3, ~0U, CLOSE_RANGE_CLOEXEC) < 0)
		return fail_errno(err, "close init's descriptors");
	if (launch->spec->header.has_channel &&
	    (dup2(*next_pipe, 3) < 0 || fcntl(3, F_SETFD, 0) < 0))
		return fail_errno(err, "attach the channel");
	return 0;
}

static int enter_dir(const struct launch *launch, struct sbx_error *err)
{
	const char *start = launch->init->plan->cwd;

	if (*launch->spec->cwd != '/' && chdir(start) < 0)
		return fail_errno(err, "enter the directory %s", start);
	if (*launch->spec->cwd && chdir(launch->spec->cwd) < 0)
		return fail_errno(err, "enter the directory %s", launch->spec->cwd);
	return 0;
}

/* May share init's memory, so it allocates nothing. */
static _Noreturn __attribute__((noinline)) void become_command(const struct launch *launch)
{
	struct init_spawn_failure failure = { launch->spec->header.command };
	int status = SBX_STATUS_REFUSED;
	struct sbx_error err;
	sigset_t none = SIGNALS(0);

	if (enter_cgroups(launch, &err) == 0 && set_limits(launch, &err) == 0 &&
	    attach_streams(launch, &err) == 0 && enter_dir(launch, &err) == 0) {
		sigprocmask(SIG_SETMASK, &none, NULL);
		execvp(launch->argv[0], (char *const *)launch->argv);
		status = errno == ENOENT || errno == ENOTDIR ? SBX_STATUS_NOT_FOUND
							     : SBX_STATUS_CANNOT_RUN;
		error_set_errno(&err, "run %.800s", launch->argv[0]);
		failure.in_exec = true;
	}
	channel_post(launch->init->channel, INIT_SPAWN_FAILED, BODY_OF(failure), WITH_ERROR(&err));
	_exit(status);
}

static pid_t start(const struct launch *launch)
{
	const struct init *init = launch->init;
	pid_t pid;

	/* vfork is quicker, but waits for the child, which any other process here could stop. */
	if (init->plan->cgroup_version == 2)
		pid = process_fork(CLONE_NEWCGROUP, launch->entries[0], init->cookie);
	else if (init_has_children() || !init->plan->may_vfork)
		pid = process_fork(0, -1, 0);
	else
		pid = vfork(); /* NOLINT(clang-analyzer-security.insecureAPI.vfork) */
	if (pid == 0)
		become_command(launch); /* NOLINT(clang-analyzer-unix.Vfork) */
	return pid;
}

/* The terminal is the sandbox's own, so that it has a name there. */
static int open_terminal(const struct launch *launch, struct sbx_error *err)
{
	const struct spec_header *header = &launch->spec->header;
	const int flags = O_RDWR | O_NOCTTY | O_CLOEXEC;
	auto_fd master = open("/dev/pts/ptmx", flags | O_NONBLOCK);
	auto_fd slave = master < 0 || unlockpt(master) < 0 ? -1 : ioctl(master, TIOCGPTPEER, flags);

	if (slave < 0 || ioctl(slave, TIOCSWINSZ, &header->size) < 0 ||
	    (header->has_modes && tcsetattr(slave, TCSANOW, &header->modes) < 0) ||
	    channel_post(launch->init->channel, INIT_TERMINAL, BODY(init_command, header->command),
			 .fds = { master }, 1) < 0)
		return fail_errno(err, "open a terminal");
	return fd_take(&slave);
}

/* Init has no environment of its own, so it holds the command's; execvp finds PATH there. */
static int add_environment(const struct buffer *entries)
{
	for_each_string(entry, entries)
		if (putenv((char *)entry) != 0)
			return -1;
	return 0;
}

pid_t init_spawn(struct init *init, const struct spec *spec, struct sbx_error *err)
{
	auto_free const char **argv = strings_vector(&spec->argv);
	struct launch launch = {
		init, spec, argv, -1, spec->fds + spec_count_fds(spec), spec->fds + spec->fd_count
	};

	clearenv();
	if (!argv || add_environment(&init->plan->env) < 0 || add_environment(&spec->env) < 0)
		return fail_memory(err);
	if (memchr(spec->header.streams, STREAM_TERMINAL, sizeof(spec->header.streams)) &&
	    (launch.terminal = open_terminal(&launch, err)) < 0)
		return -1;

	pid_t pid = start(&launch);

	fd_close(&launch.terminal);
	clearenv();
	return pid < 0 ? fail_errno(err, "start a process in the sandbox") : pid;
}
