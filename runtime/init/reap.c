/*
 * Reaps processes, and ends commands. Runs in init, among hostile processes.
 *
 * A one-off command is everything in the sandbox. In a persistent one, a command's processes are
 * those that carry its tag, a hard RLIMIT_LOCKS that the filter lets nobody change.
 */
#include "runtime/init/init.h"

#include <sys/ptrace.h>
#include <sys/wait.h>

#include "base/fd.h"

/* Killing gives up in the end: a process may be stuck in the kernel, or held by a tracer. */
enum { MAX_KILLING_US = 5000000 };

struct child *init_find(struct init *init, uint32_t command)
{
	for_each_row(child, init->children)
		if (child->report.command == command)
			return child;
	return NULL;
}

/* The running command that a process belongs to, or NULL. Works on a zombie too. */
static struct child *owner_of(struct init *init, pid_t pid)
{
	struct rlimit tag;

	if (!init->plan->persistent)
		return init->children;
	if (prlimit(pid, RLIMIT_LOCKS, NULL, &tag) < 0 || tag.rlim_max <= TAG_BASE ||
	    tag.rlim_max > TAG_BASE + UINT32_MAX)
		return NULL;
	return init_find(init, (uint32_t)(tag.rlim_max - TAG_BASE));
}

bool init_has_children(void)
{
	return waitid(P_ALL, 0, &(siginfo_t){ 0 }, WEXITED | WNOHANG | WNOWAIT | __WALL) == 0;
}

void init_report_exit(struct init *init, struct child *child)
{
	/* The counter explains a failure, and is too slow to read after every success. */
	if (child->report.wait_status != 0 && !init->plan->has_egress) {
		uint64_t total = link_count_unrouted("/proc/net/snmp");

		child->report.unrouted = total > init->unrouted ? total - init->unrouted : 0;
		init->unrouted = total;
	}
	child->report.alone = !init_has_children();
	child->report.writes = init->writes;
	if (channel_post(init->channel, INIT_EXITED, BODY_OF(child->report)) < 0)
		_exit(1);
	init->killing -= child->killed_at_us != 0;
	*child = (struct child){ 0 };
}

static void add_usage(struct init_exit *report, const struct rusage *usage)
{
	uint64_t peak_bytes = (uint64_t)usage->ru_maxrss * 1024;

	report->cpu_us += (uint64_t)(usage->ru_utime.tv_sec + usage->ru_stime.tv_sec) * 1000000 +
			  (uint64_t)(usage->ru_utime.tv_usec + usage->ru_stime.tv_usec);
	if (peak_bytes > report->peak_bytes)
		report->peak_bytes = peak_bytes;
}

static struct child *leader(struct init *init, pid_t pid)
{
	for_each_row(child, init->children)
		if (child->pid == pid)
			return child;
	return NULL;
}

/* Reaps one process. Returns its pid, 0 if none is ready, or -1 if there are none at all. */
static pid_t reap_one(struct init *init, int flags, struct child **ended)
{
	siginfo_t info = { 0 };
	struct rusage usage;
	int status;

	*ended = NULL;
	if (waitid(P_ALL, 0, &info, WEXITED | WNOWAIT | __WALL | flags) < 0)
		return -1;
	if (info.si_pid == 0)
		return 0;

	struct child *first = leader(init, info.si_pid);
	struct child *owner = first ? first : owner_of(init, info.si_pid);

	if (wait4(info.si_pid, &status, __WALL | WNOHANG, &usage) <= 0)
		return 0;
	/* PTRACE_TRACEME made init its tracer. No debugger is here: let it go on by itself. */
	if (WIFSTOPPED(status)) {
		ptrace(PTRACE_DETACH, info.si_pid, NULL,
		       WSTOPSIG(status) == SIGTRAP ? 0 : WSTOPSIG(status));
		return info.si_pid;
	}
	if (owner)
		add_usage(&owner->report, &usage);
	if (first) {
		first->pid = 0;
		first->report.wait_status = status;
		*ended = first;
	}
	return info.si_pid;
}

void init_end_everything(struct init *init)
{
	struct child *ended;

	if (reap_one(init, WNOHANG, &ended) < 0)
		return;
	kill(-1, SIGKILL);
	while (reap_one(init, 0, &ended) >= 0)
		;
}

/*
 * One pass over /proc. Nothing is reaped during it, and the eldest of a command's processes is
 * always init's child, so even one that forks and exits without end leaves a zombie to be seen. A
 * pass that finds nothing of a command is therefore proof that nothing is left.
 */
static void kill_tagged(struct init *init)
{
	auto_dir proc = dir_open(AT_FDCWD, "/proc");
	bool found[MAX_COMMANDS] = { false };

	for (struct dirent *entry; proc && (entry = readdir(proc));) {
		pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
		struct child *owner = pid > 1 ? owner_of(init, pid) : NULL;

		if (owner && owner->killed_at_us) {
			/* A group never spans commands, and no fork outruns its signal. */
			pid_t group = getpgid(pid);

			kill(group > 1 ? -group : pid, SIGKILL);
			kill(pid, SIGKILL);
			found[owner - init->children] = true;
		}
	}
	for (size_t i = 0; i < MAX_COMMANDS; i++) {
		struct child *child = &init->children[i];

		if (child->killed_at_us && ((proc && !found[i] && !child->pid) ||
					    clock_now_us() - child->killed_at_us > MAX_KILLING_US))
			init_report_exit(init, child);
	}
}

void init_reap(struct init *init)
{
	struct child *ended;

	/* Bounded, so that endless orphans cannot keep init from its channel. */
	for (int round = 0; reap_one(init, WNOHANG, &ended) > 0; round++) {
		if (ended && !init->plan->persistent)
			init_end_everything(init);
		if (ended && !ended->killed_at_us)
			init_report_exit(init, ended);
		if (round == 4096) {
			kill(1, SIGCHLD);
			break;
		}
	}
	if (init->killing)
		kill_tagged(init);
}

void init_kill(struct init *init, struct child *child)
{
	if (!init->plan->persistent) {
		kill(-1, SIGKILL);
	} else if (!child->killed_at_us) {
		/* By pid too, since it may not have its tag yet. */
		kill(child->pid, SIGKILL);
		child->killed_at_us = clock_now_us();
		child->report.wait_status = SIGKILL;
		init->killing++;
		kill_tagged(init);
	}
}
