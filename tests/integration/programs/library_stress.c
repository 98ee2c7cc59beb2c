/*
 * Sixteen threads create, exec, time out, cancel and kill, $OPERATIONS times in all. Each has a
 * sandbox of its own, and they all share one more. With $CGROUP_PARENT set, even to nothing, their
 * own have a memory limit.
 */
#include "library.h"

#include <stdatomic.h>

enum { THREADS = 16 };

struct worker {
	pthread_t thread;
	unsigned seed;
	struct sbx_sandbox *own, *shared;
	char mark[24]; /* the operation's number, which its output must be */
};

static struct sbx_policy *policy;
static atomic_int remaining;

static struct sbx_request *marked(const struct worker *worker, const char *script)
{
	return MADE(sbx_request_new(LIST("sh", "-c", script, worker->mark), &error));
}

static void echo(struct worker *worker, struct sbx_sandbox *sandbox)
{
	struct sbx_request *request = marked(worker, "cat; printf $0 >&2; exit 3");

	sbx_request_set_input(request, worker->mark, strlen(worker->mark));

	struct sbx_result *result = exec(sandbox, request);

	CHECK(!strcmp(sbx_result_output(result, 2, NULL), worker->mark));
	CHECK(gave(result, 3, worker->mark));
}

/* At any instant of its start, so that it may or may not have spoken. */
static void check_cut_short(struct worker *worker, struct sbx_result *result, enum sbx_ending how)
{
	CHECK(sbx_result_ended(result) == how);
	CHECK(gave(result, how == SBX_ENDED_TIMEOUT ? 124 : 137,
		   *sbx_result_output(result, 1, NULL) ? worker->mark : ""));
}

static struct sbx_request *endless(const struct worker *worker)
{
	return marked(worker, "printf $0; setsid sleep 600 & exec sleep 600");
}

static void time_out(struct worker *worker, struct sbx_sandbox *sandbox)
{
	struct sbx_request *request = endless(worker);

	sbx_request_set_timeout(request, 1 + rand_r(&worker->seed) % 20);
	check_cut_short(worker, exec(sandbox, request), SBX_ENDED_TIMEOUT);
}

static void cancel(struct worker *worker, struct sbx_sandbox *sandbox)
{
	struct sbx_command *command = start(sandbox, endless(worker));

	/* Not a wait: it varies the moment of the cancel. */
	usleep(rand_r(&worker->seed) % 5000);
	CHECK(sbx_command_cancel(command, &error) == 0);
	check_cut_short(worker, finish(command), SBX_ENDED_CANCELLED);
}

static void move_a_file(struct worker *worker, struct sbx_sandbox *sandbox)
{
	char path[64];

	snprintf(path, sizeof(path), "/tmp/%s", worker->mark);
	CHECK(sbx_file_write(sandbox, path, path, strlen(path), 0, &error) == 0);
	CHECK(holds(sbx_file_read(sandbox, path, strlen(path), NULL, &error), path));
	CHECK(sbx_file_remove(sandbox, path, false, &error) == 0);
}

static void run_once(struct worker *worker, __attribute__((unused)) struct sbx_sandbox *sandbox)
{
	struct sbx_request *request = marked(worker, "printf $0");

	CHECK(gave(sbx_run(policy, request, &error), 0, worker->mark));
	sbx_request_free(request);
}

static void kill_own(struct worker *worker, __attribute__((unused)) struct sbx_sandbox *sandbox)
{
	struct sbx_command *command = start(worker->own, endless(worker));

	await_output(command, worker->mark);
	CHECK(sbx_sandbox_kill(worker->own, &error) == 0);
	check_cut_short(worker, finish(command), SBX_ENDED_CANCELLED);
	FAILS(!exists(sbx_sandbox_id(worker->own)), SBX_ERROR_UNKNOWN);
	sbx_sandbox_free(worker->own);
	worker->own = NULL;
}

static void *work(void *context)
{
	static void (*const operations[])(struct worker *, struct sbx_sandbox *) = {
		echo, echo, time_out, time_out, cancel, move_a_file, run_once, kill_own, kill_own,
	};
	struct worker *worker = context;

	for (int number; (number = remaining--) > 0;) {
		size_t choice = rand_r(&worker->seed) % (sizeof(operations) / sizeof(*operations));

		snprintf(worker->mark, sizeof(worker->mark), "<%d>", number);
		if (worker->own)
			operations[choice](worker, number % 2 ? worker->own : worker->shared);
		else
			worker->own = MADE(sbx_sandbox_create(policy, NULL, NULL, 0, &error));
	}
	CHECK(!worker->own || !succeeds(worker->own, "pgrep -x sleep"));
	sbx_sandbox_free(worker->own);
	return NULL;
}

CASE(stress)
{
	const char *parent = getenv("CGROUP_PARENT");
	struct worker workers[THREADS];

	remaining = atoi(MADE(getenv("OPERATIONS")));
	policy = policy_with(parent ? LIST("limits.memory", "512M") : NULL);
	if (parent && *parent)
		CHECK(sbx_policy_add(policy, "limits.cgroup_parent", parent, &error) == 0);
	for (unsigned i = 0; i < THREADS; i++) {
		workers[i] = (struct worker){ .seed = i, .shared = box };
		CHECK(pthread_create(&workers[i].thread, NULL, work, &workers[i]) == 0);
	}
	for (int i = 0; i < THREADS; i++)
		CHECK(pthread_join(workers[i].thread, NULL) == 0);
	CHECK(remaining == -THREADS && !succeeds(box, "pgrep -x sleep"));

	/* A supervisor that leaked one for each command would be far past this. */
	char folder[32];

	snprintf(folder, sizeof(folder), "/proc/%d/fd", supervisor_of(box));
	AWAIT(count_entries(folder) < 40);
	sbx_policy_free(policy);
}
