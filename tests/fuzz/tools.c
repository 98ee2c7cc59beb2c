/*
 * What the commands are given. The first byte picks the reader:
 *
 *   'M'    sbx-mcp, of its standard input. Its sandboxes are handles that lead nowhere
 *   'S'    `sbx-ctl suggest`, of a result
 *   other  verbs and options, of words with spaces between them. No policy file is read
 */
#include <signal.h>

#include "base/fd.h"
#include "libsbx/connection.h"
#include "runtime/policy/policy.h"
#include "tests/fuzz/fuzz.h"
#include "tools/sbx-ctl/verbs.h"
#include "tools/sbx-docker/flags.h"
#include "tools/sbx-docker/verbs.h"

/* As if there were no policy file. */
static int load_default(sbx_profile_visitor *visit, void *context, struct sbx_error *err)
{
	auto_policy policy = { 0 };

	return visit("default", &policy, context, err);
}

static int list_one_container(struct buffer *records)
{
	struct record record = record_decode(json_pack("{ss ss s{ss}}", "name", "a", "state",
						       "paused", "labels", "docker.image", "host"),
					     "0123456789ab");

	buffer_push(records, record);
	return 0;
}

/* NOLINTBEGIN(bugprone-suspicious-include) */
#define sbx_policy_load(...) 0
#define sbx_policy_load_each(path, profile, ...) load_default(__VA_ARGS__)
#define exit(status) return fail(err, ECANCELED, "it has printed what was asked")
#include "tools/common/options.c"
#undef exit

#define sbx_sandbox_create(policy, name, labels, flags, err) connection_new_handle(err)
#include "libsbx/toolbox/sessions.c"

#define registry_list(records, err) list_one_container(records)
#include "libsbx/container.c"

#define main mcp_main
#include "tools/sbx-mcp/main.c"
/* NOLINTEND(bugprone-suspicious-include) */

/* Every helper is started by way of this. */
int connection_find_helper(UNUSED const char *name, UNUSED char path[PATH_MAX],
			   UNUSED struct sbx_error *err)
{
	abort();
}

static char *take_output(void)
{
	assert(fflush(stdout) == 0 && lseek(STDOUT_FILENO, 0, SEEK_SET) == 0);

	char *text = fd_read_all(STDOUT_FILENO, 1 << 28, NULL);

	assert(text);
	return text;
}

/* Each line that it writes is one answer, and it writes no more lines than it read. */
static void serve_mcp(const uint8_t *data, size_t size)
{
	char *argv[] = { "sbx-mcp", "--set", "package_install.ecosystems=[python]", NULL };
	size_t questions = 1;

	assert(mcp_main(3, argv) == 0);
	for (size_t i = 0; i < size; i++)
		questions += data[i] == '\n';

	auto_free char *text = take_output();

	for (char *rest = text, *line; *(line = strsep(&rest, "\n"));) {
		json_auto_t *answer = json_loads(line, JSON_ALLOW_NUL, NULL);

		assert(rest && questions-- && json_object_get(answer, "id"));
		assert(!json_object_get(answer, "result") != !json_object_get(answer, "error"));
	}
}

/* What it prints is a policy, and one that grants no files and weakens no control. */
static void suggest(void)
{
	static const struct verb verb = { "suggest", "", "", 1, 1 };
	struct call call = { &verb, "sbx-ctl", 2, (char *[]){ "suggest", "-", NULL } };
	auto_policy policy = { 0 };

	if (!succeeded(ctl_suggest(&call), &call.err))
		return;

	auto_free char *text = take_output();
	auto_fd file = fd_of_memory(text, strlen(text));
	char path[32];

	assert(!strchr(text, '\033'));
	/* YAML bars U+FFFE and U+FFFF, which are not worth an escape of their own. */
	if (strstr(text, "\xef\xbf"))
		return;
	snprintf(path, sizeof(path), "/proc/self/fd/%d", file);
	assert(policy_load(&policy, path, NULL, &call.err) == 0);
	assert(!policy_has(&policy, KEY_WRITE) && !policy_has(&policy, KEY_STRICT));
}

/* No flag of Docker's gives a container more network. */
static int read_run(struct call *call)
{
	CLEANUP(flags_free) struct flags flags = { 0 };
	auto_policy policy = { 0 }, copy = { 0 };

	if (flags_read_run(call, &flags) < 0 ||
	    flags_to_policy(&flags, call->operands[0], &policy, &call->err) < 0 ||
	    choose_root(&policy, call->operands[0], flags.dir ? flags.dir : "", &call->err) < 0)
		return -1;
	assert(policy_egress(&policy) == EGRESS_DENY && !policy_has(&policy, KEY_HOST_PORTS));
	assert(policy_copy(&policy, &copy, &call->err) == 0);
	return 0;
}

static int read_exec(struct call *call)
{
	CLEANUP(flags_free) struct flags flags = { 0 };

	return flags_read_exec(call, &flags);
}

static int read_policy(struct call *call)
{
	auto_policy policy = { 0 }, copy = { 0 };

	call->usage.policy = &policy;
	call->usage.flags_only = !strcmp(call->verb->name, "update");
	if (call_parse(call, NO_OPTIONS) < 0)
		return -1;
	assert(policy_copy(&policy, &copy, &call->err) == 0);
	return 0;
}

static int read_operands(struct call *call)
{
	if (call_parse(call, NO_OPTIONS) < 0)
		return -1;
	assert(call->operands[0] && call->operands[1] && !call->operands[2]);

	const char *path = operand_split(call->operands[0]);
	int number = operand_signal(call->operands[1], &call->err);

	assert(!path || (*path && *call->operands[0] && !strpbrk(call->operands[0], ":/")));
	assert(number && number < NSIG);
	return number;
}

static void run_verb(const uint8_t *data, size_t size)
{
	static const struct verb verbs[] = {
		{ "run", "", "", 1, -1, read_run, true },
		{ "exec", "", "", 2, -1, read_exec, true },
		{ "ps", "", "", 0, 0, docker_list },
		{ "version", "", "", 0, 0, docker_version },
		{ "create", "", "", 0, -1, read_policy, true },
		{ "update", "", "", 1, 1, read_policy },
		{ "two words", "", "", 2, 2, read_operands },
		{ 0 },
	};
	auto_free char *text = strndup((const char *)data, size);
	auto_free char **argv = calloc(size + 2, sizeof(*argv));
	struct call call = { .program = "fuzz", .argv = argv };

	call.usage.switches_take_values = text_after(text, "run ");
	for (char *rest = text; rest;)
		argv[call.argc++] = strsep(&rest, " ");
	succeeded(verbs_run(verbs, &call), &call.err);
}

static void redirect(int stream, const void *data, size_t size)
{
	auto_fd file = fd_of_memory(data, size);

	assert(fflush(stdout) == 0 && dup2(file, stream) == stream);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (!size)
		return 0;
	redirect(STDIN_FILENO, data + 1, size - 1);
	redirect(STDOUT_FILENO, "", 0);

	int before = count_descriptors();

	if (*data == 'M')
		serve_mcp(data + 1, size - 1);
	else if (*data == 'S')
		suggest();
	else
		run_verb(data + 1, size - 1);
	assert(count_descriptors() == before);
	return 0;
}
