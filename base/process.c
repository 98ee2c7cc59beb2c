/* Starts processes and threads, and waits for them. */
#include "base/process.h"

#include <sched.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/fd.h"

pid_t process_fork(uint64_t flags, int cgroup, uint64_t cookie)
{
	struct clone_args args = { .flags = flags | (uint64_t)CLONE_INTO_CGROUP,
				   .exit_signal = SIGCHLD,
				   .cgroup = (unsigned)cgroup };

	/* Container runtimes refuse clone3, so it is used only for what needs it. */
	if (cgroup < 0)
		return (pid_t)syscall(SYS_clone, flags | SIGCHLD, NULL, NULL, NULL, NULL);
	return (pid_t)syscall(SYS_clone3, &args, sizeof(args), 0, 0, 0, cookie);
}

pid_t process_vfork(int (*function)(void *), void *argument, int flags)
{
	_Alignas(16) char stack[16 << 10];

	return clone(function, stack + sizeof(stack), flags | CLONE_VM | CLONE_VFORK | SIGCHLD,
		     argument);
}

int process_reap(pid_t pid)
{
	int status;

	return TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0 ? -1 : status;
}

int process_run(const char *const *argv, const char *const *env, int dir,
		struct complaint *complaint)
{
	CLEANUP(posix_spawn_file_actions_destroy) posix_spawn_file_actions_t actions;
	auto_fd errors = fd_of_memory("", 0);
	pid_t pid;

	*complaint = (struct complaint){ 0 };
	posix_spawn_file_actions_init(&actions);
	if (errors < 0 ||
	    (dir >= 0 && (errno = posix_spawn_file_actions_addfchdir_np(&actions, dir))) ||
	    (errno = posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO)) ||
	    (errno = posix_spawn_file_actions_adddup2(&actions, errors, STDERR_FILENO)) ||
	    (errno = posix_spawnp(&pid, argv[0], &actions, NULL, (char **)argv, (char **)env)))
		return -1;

	int status = process_reap(pid);

	if (pread(errors, complaint->text, sizeof(complaint->text) - 1, 0) > 0)
		*strchrnul(complaint->text, '\n') = '\0';
	return status;
}

sigset_t signals_of(const int *signals)
{
	sigset_t set;

	sigemptyset(&set);
	while (*signals)
		sigaddset(&set, *signals++);
	return set;
}

void process_reset_signals(void)
{
	/* libc's sigaction refuses the two signals that it keeps for threads. */
	const uint64_t default_action[4] = { 0 };
	sigset_t none = SIGNALS(0);

	for (int number = 1; number < NSIG; number++)
		syscall(SYS_rt_sigaction, number, default_action, NULL, sizeof(uint64_t));
	sigprocmask(SIG_SETMASK, &none, NULL);
}

struct sigpipe_hold sigpipe_hold(bool needed)
{
	sigset_t set = SIGNALS(SIGPIPE), before;

	return (struct sigpipe_hold){ needed && pthread_sigmask(SIG_BLOCK, &set, &before) == 0 &&
				      !sigismember(&before, SIGPIPE) };
}

void sigpipe_release(struct sigpipe_hold *hold)
{
	sigset_t set = SIGNALS(SIGPIPE);

	if (hold->held) {
		sigtimedwait(&set, NULL, &(struct timespec){ 0 });
		pthread_sigmask(SIG_UNBLOCK, &set, NULL);
	}
}

static void *run_worker(void *argument)
{
	struct worker *worker = argument;

	worker->tid = gettid();
	worker->status = worker->work(worker);
	return NULL;
}

int worker_start(struct worker *worker, int (*work)(struct worker *), struct sbx_error *err)
{
	CLEANUP(pthread_attr_destroy) pthread_attr_t attributes;
	int here = sched_getcpu();
	cpu_set_t others;

	pthread_attr_init(&attributes);
	/* Otherwise the scheduler often queues the new thread behind this one. */
	if (here >= 0 && sched_getaffinity(0, sizeof(others), &others) == 0 &&
	    CPU_COUNT(&others) > 1) {
		CPU_CLR((size_t)here, &others);
		pthread_attr_setaffinity_np(&attributes, sizeof(others), &others);
	}
	worker->work = work;
	errno = pthread_create(&worker->thread, &attributes, run_worker, worker);
	return errno ? fail_errno(err, "start a thread") : 0;
}

int worker_finish(struct worker *worker, struct sbx_error *err)
{
	pthread_join(worker->thread, NULL);
	/* pthread_join returns a moment before the thread has really ended. */
	while (tgkill(getpid(), worker->tid, 0) == 0)
		sched_yield();
	if (worker->status < 0)
		*err = worker->err;
	return worker->status;
}

int helper_start(struct helper *helper, uint64_t flags, helper_work *work, void *context,
		 struct sbx_error *err)
{
	helper->err =
		mmap(NULL, sizeof(*err), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (helper->err == MAP_FAILED)
		return fail_memory(err);
	helper->pid = process_fork(flags, -1, 0);
	if (helper->pid == 0) {
		/* The parent has one thread, so the signal comes when its process ends. */
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		_exit(work(context, helper->err) < 0);
	}
	if (helper->pid > 0)
		return 0;
	error_set_errno(err, "start a helper");
	munmap(helper->err, sizeof(*err));
	return -1;
}

int helper_finish(struct helper *helper, struct sbx_error *err)
{
	int status = process_reap(helper->pid);

	if (status == W_EXITCODE(1, 0))
		error_adopt(err, helper->err);
	else if (status != 0)
		error_set(err, EPIPE, "a helper died");
	munmap(helper->err, sizeof(*err));
	return status ? -1 : 0;
}

int helper_run(uint64_t flags, helper_work *work, void *context, struct sbx_error *err)
{
	struct helper helper;

	return helper_start(&helper, flags, work, context, err) < 0 ? -1
								    : helper_finish(&helper, err);
}
