/* The library in hosts that are hard to live in. */
#include "library.h"

#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/time.h>

static void work(void)
{
	struct sbx_sandbox *sandbox = create_with(NULL);
	struct sbx_request *request = shell("ls /proc/self/fd; exit 3");

	/* The fourth is the one that ls reads the folder with. */
	CHECK(gave(sbx_run(NULL, request, &error), 3, "0\n1\n2\n3\n"));
	CHECK(gave(exec(sandbox, request), 3, "0\n1\n2\n3\n"));
	CHECK(sbx_file_write(sandbox, "/tmp/file", "text", 4, 0, &error) == 0);
	CHECK(holds(sbx_file_read(sandbox, "/tmp/file", 4, NULL, &error), "text"));
	CHECK(prints(sandbox, "grep -E '^Sig(Blk|Ign)' /proc/self/status | tr -d '0\\t\\n'",
		     "SigBlk:SigIgn:"));
	sbx_sandbox_free(sandbox);
}

static void reap_all(__attribute__((unused)) int number)
{
	int saved = errno;

	while (waitpid(-1, NULL, WNOHANG) > 0)
		continue;
	errno = saved;
}

CASE(the_host_may_reap_every_child_or_ignore_them)
{
	struct sigaction now;

	CHECK(sigaction(SIGCHLD, &(struct sigaction){ .sa_handler = reap_all }, NULL) == 0);
	work();
	CHECK(sigaction(SIGCHLD, NULL, &now) == 0 && now.sa_handler == reap_all);
	CHECK(sigaction(SIGPIPE, NULL, &now) == 0 && now.sa_handler == SIG_DFL);
	CHECK(signal(SIGCHLD, SIG_IGN) != SIG_ERR && signal(SIGINT, SIG_IGN) != SIG_ERR);
	work();
}

CASE(the_hosts_own_children_are_left_to_it)
{
	int status;
	pid_t child = fork();

	if (child == 0)
		_exit(5);
	work();
	CHECK(wait(&status) == child && WEXITSTATUS(status) == 5);
	CHECK(wait(&status) < 0 && errno == ECHILD);
}

CASE(the_host_may_block_every_signal)
{
	sigset_t all, after;

	sigfillset(&all);
	CHECK(sigprocmask(SIG_SETMASK, &all, NULL) == 0);
	work();
	CHECK(sigprocmask(SIG_SETMASK, NULL, &after) == 0 && sigismember(&after, SIGPIPE));
}

static atomic_int ticks;

static void tick(__attribute__((unused)) int number)
{
	ticks++;
}

CASE(the_hosts_signals_may_interrupt_any_call)
{
	CHECK(sigaction(SIGALRM, &(struct sigaction){ .sa_handler = tick }, NULL) == 0);
	CHECK(setitimer(ITIMER_REAL, &(struct itimerval){ { 0, 300 }, { 0, 300 } }, NULL) == 0);
	for (int round = 0; round < 5; round++)
		work();
	CHECK(setitimer(ITIMER_REAL, &(struct itimerval){ 0 }, NULL) == 0 && ticks > 0);
}

CASE(thousands_of_the_hosts_descriptors_stay_behind)
{
	static int copies[3000];
	struct rlimit files;
	int ends[2];

	CHECK(getrlimit(RLIMIT_NOFILE, &files) == 0 && pipe2(ends, O_NONBLOCK) == 0);
	CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max }) == 0);
	for (int i = 0; i < 3000; i++)
		CHECK((copies[i] = dup(ends[1])) >= 0);
	work();

	struct sbx_sandbox *sandbox = create_with(NULL);

	for (int i = 0; i < 3000; i++)
		close(copies[i]);
	close(ends[1]);
	/* The end of file shows that no supervisor or init holds a copy. */
	CHECK(read(ends[0], &(char){ 0 }, 1) == 0);
	close(ends[0]);
	sbx_sandbox_free(sandbox);
}

CASE(the_host_may_have_no_standard_streams)
{
	int saved[3];

	for (int fd = 0; fd < 3; fd++)
		CHECK((saved[fd] = fcntl(fd, F_DUPFD_CLOEXEC, 10)) >= 0 && close(fd) == 0);
	work();
	for (int fd = 0; fd < 3; fd++)
		CHECK(dup2(saved[fd], fd) == fd && close(saved[fd]) == 0);
}

CASE(running_out_of_descriptors_is_an_error_and_leaks_none)
{
	struct sbx_request *request = shell("echo ran");
	struct sbx_result *result = NULL;
	struct rlimit files;
	int before = count_descriptors(), failures = 0;

	CHECK(getrlimit(RLIMIT_NOFILE, &files) == 0);
	for (rlim_t most = 3; !result && most < 64; most++) {
		CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ most, files.rlim_max }) == 0);
		result = sbx_sandbox_exec(box, request, &error);
		CHECK(setrlimit(RLIMIT_NOFILE, &files) == 0);
		CHECK((result || error.code == EMFILE) && count_descriptors() <= before);
		failures += !result;
	}
	CHECK(failures > 0 && gave(result, 0, "ran\n"));
	sbx_request_free(request);
}

static int forks;

static void note_fork(void)
{
	forks++;
}

CASE(a_large_heap_is_never_forked)
{
	const size_t size = 4UL << 30;
	void *heap = mmap(NULL, size, PROT_READ | PROT_WRITE,
			  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	CHECK(heap != MAP_FAILED && pthread_atfork(note_fork, NULL, NULL) == 0);
	work();
	CHECK(forks == 0 && munmap(heap, size) == 0);
}

static void *create(void *thread_id)
{
	*(pid_t *)thread_id = gettid();
	return create_with(NULL);
}

CASE(a_sandbox_outlives_the_thread_that_made_it)
{
	pthread_t thread;
	pid_t thread_id;
	void *sandbox;

	CHECK(pthread_create(&thread, NULL, create, &thread_id) == 0);
	CHECK(pthread_join(thread, &sandbox) == 0);
	/* The kernel sends a parent-death signal before it removes the thread. */
	AWAIT(tgkill(getpid(), thread_id, 0) < 0);
	CHECK(prints(sandbox, "echo alive", "alive\n"));
	sbx_sandbox_free(sandbox);
}

static void *work_in_thread(void *nothing)
{
	work();
	return nothing;
}

CASE(a_thread_may_have_a_small_stack)
{
	pthread_attr_t attributes;
	pthread_t thread;

	CHECK(pthread_attr_init(&attributes) == 0);
	CHECK(pthread_attr_setstacksize(&attributes, 128 << 10) == 0);
	CHECK(pthread_create(&thread, &attributes, work_in_thread, NULL) == 0);
	CHECK(pthread_join(thread, NULL) == 0 && pthread_attr_destroy(&attributes) == 0);
}

CASE(a_forked_child_may_use_and_free_the_handle)
{
	int status;
	pid_t child = fork();

	for (int round = 0; round < 20; round++)
		CHECK(prints(box, child ? "echo parent" : "echo child",
			     child ? "parent\n" : "child\n"));
	if (child == 0) {
		sbx_sandbox_free(box);
		_exit(0);
	}
	CHECK(wait(&status) == child && status == 0);
	CHECK(prints(box, "echo alive", "alive\n"));
}

CASE(a_sandbox_keeps_its_workspace_when_the_host_moves_on)
{
	CHECK(chdir("/") == 0 && sbx_file_write(box, "file", "text", 4, 0, &error) == 0);
	CHECK(sbx_sandbox_set_lifetime(box, 3600000, &error) == 0);
	CHECK(prints(box, "cat file", "text"));
}
