/*
 * What the programs that test libsbx share. Each is a list of cases, and `PROGRAM NAME` runs one in
 * the current folder, as its workspace. A case fails if it leaves a descriptor open.
 */
#pragma once

#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sbx.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define LIST(...) ((const char *const[]){ __VA_ARGS__, NULL })
#define CHECK(condition) ((condition) ? (void)0 : give_up(__FILE__, __LINE__, #condition))
/* For a call that gives a pointer, which must not be NULL. */
#define MADE(call) ((__typeof__(call))not_null(call, __FILE__, __LINE__, #call))
#define FAILS(failure, expected) CHECK((error.code = 0, failure) && error.code == (expected))
#define AWAIT(condition)                                       \
	for (unsigned waited = 0; !(condition); waited += 2) { \
		CHECK(waited < scaled_ms(10000));              \
		usleep(2000);                                  \
	}

static _Thread_local struct sbx_error error;

static inline _Noreturn void give_up(const char *file, int line, const char *what)
{
	fprintf(stderr, "%s:%d: %s\nlast error: %d, %s\n", file, line, what, error.code,
		error.message);
	_exit(1);
}

static inline void *not_null(const void *pointer, const char *file, int line, const char *what)
{
	if (!pointer)
		give_up(file, line, what);
	return (void *)pointer;
}

static inline unsigned scaled_ms(unsigned ms)
{
	const char *slowness = getenv("SBX_TEST_SLOWNESS");

	return (unsigned)(ms * (slowness ? strtod(slowness, NULL) : 1));
}

/* SIGALRM ends a case that hangs. */
static inline void expect_no_hang(void)
{
	alarm(scaled_ms(8000) / 1000);
}

static inline int count_entries(const char *folder)
{
	DIR *dir = MADE(opendir(folder));
	int count = 0;

	while (readdir(dir))
		count++;
	closedir(dir);
	return count;
}

static inline int count_descriptors(void)
{
	return count_entries("/proc/self/fd");
}

/* The settings are keys, each followed by its value. */
static inline struct sbx_policy *policy_with(const char *const *settings)
{
	struct sbx_policy *policy = MADE(sbx_policy_new(&error));

	for (; settings && *settings; settings += 2)
		CHECK(sbx_policy_set(policy, settings[0], settings[1], &error) == 0);
	return policy;
}

static inline struct sbx_sandbox *create_with(const char *const *settings)
{
	struct sbx_policy *policy = policy_with(settings);
	struct sbx_sandbox *sandbox = MADE(sbx_sandbox_create(policy, NULL, NULL, 0, &error));

	sbx_policy_free(policy);
	return sandbox;
}

static inline struct sbx_request *shell(const char *script)
{
	return MADE(sbx_request_new(LIST("bash", "-c", script), &error));
}

/* These free the request, result, command or text that they are given. */
static inline struct sbx_result *exec(struct sbx_sandbox *sandbox, struct sbx_request *request)
{
	struct sbx_result *result = MADE(sbx_sandbox_exec(sandbox, request, &error));

	sbx_request_free(request);
	return result;
}

static inline struct sbx_command *start(struct sbx_sandbox *sandbox, struct sbx_request *request)
{
	struct sbx_command *command = MADE(sbx_command_start(sandbox, request, &error));

	sbx_request_free(request);
	return command;
}

static inline struct sbx_result *finish(struct sbx_command *command)
{
	struct sbx_result *result = MADE(sbx_command_wait(command, &error));

	sbx_command_free(command);
	return result;
}

static inline bool gave(struct sbx_result *result, int status, const char *output)
{
	bool right = result && sbx_result_status(result) == status &&
		     !strcmp(sbx_result_output(result, 1, NULL), output);

	if (result && !right)
		fprintf(stderr, "output: %.500s\nerrors: %.500s\n%s",
			sbx_result_output(result, 1, NULL), sbx_result_output(result, 2, NULL),
			sbx_result_json(result, &error));
	sbx_result_free(result);
	return right;
}

static inline bool holds(char *text, const char *part)
{
	bool found = strstr(MADE(text), part);

	free(text);
	return found;
}

static inline bool prints(struct sbx_sandbox *sandbox, const char *script, const char *output)
{
	return gave(exec(sandbox, shell(script)), 0, output);
}

static inline bool succeeds(struct sbx_sandbox *sandbox, const char *script)
{
	struct sbx_result *result = exec(sandbox, shell(script));
	int status = sbx_result_status(result);

	sbx_result_free(result);
	return status == 0;
}

static inline void await_output(struct sbx_command *command, const char *output)
{
	struct pollfd ready = { sbx_command_fd(command), POLLIN, 0 };

	while (strcmp(sbx_command_output(command, 1, NULL), output) != 0) {
		CHECK(poll(&ready, 1, (int)scaled_ms(10000)) == 1);
		CHECK(sbx_command_step(command, &error) == 0);
	}
}

static inline pid_t supervisor_of(struct sbx_sandbox *sandbox)
{
	char *facts = MADE(sbx_sandbox_inspect(sandbox, &error));
	const char *field = MADE(strstr(facts, "\"pid\":"));
	pid_t pid = atoi(field + strlen("\"pid\":"));

	free(facts);
	CHECK(pid > 1);
	return pid;
}

static inline bool exists(const char *id)
{
	struct sbx_sandbox *sandbox = sbx_sandbox_attach(id, &error);
	bool found = sandbox;

	sbx_sandbox_free(sandbox);
	return found;
}

/* A case gets a sandbox with the default policy. */
#define CASE(name)                                                        \
	static void name(struct sbx_sandbox *box);                        \
	__attribute__((constructor)) static void offer_##name(void)       \
	{                                                                 \
		cases[case_count++] = (struct named_case){ #name, name }; \
	}                                                                 \
	static void name(__attribute__((unused)) struct sbx_sandbox *box)

static struct named_case {
	const char *name;
	void (*run)(struct sbx_sandbox *box);
} cases[64];
static int case_count;

int main(int argc, char **argv)
{
	int before = count_descriptors(), index = 0;

	CHECK(argc == 2);
	while (index < case_count && strcmp(cases[index].name, argv[1]) != 0)
		index++;
	CHECK(index < case_count);

	struct sbx_sandbox *box = create_with(NULL);

	cases[index].run(box);
	sbx_sandbox_free(box);
	CHECK(count_descriptors() == before);
	puts("passed");
	return 0;
}
