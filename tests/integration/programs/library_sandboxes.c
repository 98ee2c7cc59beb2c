/* Policies, one-off runs, and a sandbox's life. */
#include "library.h"

static bool run_gives(const struct sbx_policy *policy, const char *script, int status,
		      const char *output)
{
	struct sbx_request *request = shell(script);
	struct sbx_result *result = sbx_run(policy, request, &error);

	sbx_request_free(request);
	return gave(result, status, output);
}

CASE(a_policy_is_loaded_and_built_on)
{
	const char text[] = "profiles: {a: {env: [A=1]}, b: {extends: a, workspace: {mode: ro}}}";
	struct sbx_policy *policy = policy_with(NULL);

	CHECK(sbx_file_write(box, "p.yaml", text, strlen(text), 0, &error) == 0);
	CHECK(sbx_policy_load(policy, NULL, NULL, &error) == 0);
	FAILS(sbx_policy_load(policy, "absent.yaml", NULL, &error) < 0, ENOENT);
	FAILS(sbx_policy_load(policy, "p.yaml", "c", &error) < 0, ENOENT);
	CHECK(sbx_policy_load(policy, "p.yaml", "b", &error) == 0);
	CHECK(sbx_policy_add(policy, "env", "B=[2]", &error) == 0);
	CHECK(run_gives(policy, "echo $A \"$B\"; touch new", 1, "1 [2]\n"));
	CHECK(sbx_policy_set(policy, "workspace", "{mode: rw}", &error) == 0);
	CHECK(run_gives(policy, "touch new", 0, ""));
	sbx_policy_free(policy);
}

CASE(a_setting_that_is_refused_leaves_the_earlier_one)
{
	struct sbx_policy *policy = policy_with(LIST("workspace.mode", "ro"));

	FAILS(sbx_policy_set(policy, "limits.memroy", "1G", &error) < 0, EINVAL);
	CHECK(strstr(error.message, "limits.memory"));
	FAILS(sbx_policy_add(policy, "workspace.mode", "read-only", &error) < 0, EINVAL);
	CHECK(run_gives(policy, "touch new", 1, ""));
	FAILS(sbx_policy_set(policy, "workspace.mode", "read-only", &error) < 0, EINVAL);
	CHECK(run_gives(policy, "touch new", 1, ""));
	CHECK(run_gives(NULL, "touch new", 0, ""));
	sbx_policy_free(policy);
}

CASE(a_one_off_run_keeps_nothing)
{
	struct sbx_policy *policy = policy_with(LIST("filesystem.read", "/absent"));
	struct sbx_request *request = shell("touch ran");

	CHECK(run_gives(NULL, "touch /tmp/a; sleep 600 & echo out; exit 3", 3, "out\n"));
	CHECK(run_gives(NULL, "ls /tmp", 0, ""));
	CHECK(!sbx_run(policy, request, &error) && strstr(error.message, "/absent"));
	CHECK(access("ran", F_OK) < 0);
	sbx_request_free(request);
	sbx_policy_free(policy);
}

CASE(the_host_is_described)
{
	CHECK(holds(sbx_host_describe(&error), "\"available\": true"));
	CHECK(strchr(sbx_version(), '.'));
}

CASE(sandboxes_are_attached_to_and_listed_by_label)
{
	struct sbx_sandbox *made_here =
		MADE(sbx_sandbox_create(NULL, "named", LIST("team=a", "job=1"), 0, &error));
	struct sbx_sandbox *attached = MADE(sbx_sandbox_attach("named", &error));
	const char *id = sbx_sandbox_id(made_here);

	CHECK(!strcmp(sbx_sandbox_id(attached), id));
	CHECK(prints(attached, "echo mark >/tmp/mark", ""));
	sbx_sandbox_free(attached);
	CHECK(prints(made_here, "cat /tmp/mark", "mark\n"));
	CHECK(holds(sbx_sandbox_list(LIST("team=a", "job"), &error), id));
	CHECK(!holds(sbx_sandbox_list(LIST("team=a"), &error), sbx_sandbox_id(box)));
	CHECK(holds(sbx_sandbox_list(NULL, &error), sbx_sandbox_id(box)));
	CHECK(holds(sbx_sandbox_inspect(made_here, &error), "\"team\": \"a\""));
	FAILS(!sbx_sandbox_create(NULL, "named", NULL, 0, &error), EEXIST);
	FAILS(!sbx_sandbox_create(NULL, NULL, NULL, 2, &error), EINVAL);
	sbx_sandbox_free(made_here);
	FAILS(!exists("named"), SBX_ERROR_UNKNOWN);
}

static void create_in_a_child(const char *name, unsigned flags)
{
	int status;
	pid_t pid = fork();

	if (pid == 0) {
		CHECK(prints(MADE(sbx_sandbox_create(NULL, name, NULL, flags, &error)),
			     "sleep 600 &", ""));
		raise(SIGKILL);
	}
	CHECK(waitpid(pid, &status, 0) == pid && WIFSIGNALED(status));
}

CASE(a_sandbox_ends_with_its_creator_unless_it_is_detached)
{
	create_in_a_child("detached", SBX_DETACHED);
	create_in_a_child("tied", 0);
	AWAIT(!exists("tied"));

	struct sbx_sandbox *detached = MADE(sbx_sandbox_attach("detached", &error));

	CHECK(prints(detached, "pgrep -c sleep", "1\n"));
	CHECK(sbx_sandbox_kill(detached, &error) == 0);
	sbx_sandbox_free(detached);
}

CASE(an_expired_sandbox_differs_from_an_unknown_one)
{
	struct sbx_request *request = shell("true");

	CHECK(sbx_sandbox_set_lifetime(box, 3600000, &error) == 0);
	CHECK(!holds(sbx_sandbox_inspect(box, &error), "\"expires_in_ms\": null"));
	CHECK(sbx_sandbox_set_lifetime(box, 0, &error) == 0);
	CHECK(holds(sbx_sandbox_inspect(box, &error), "\"expires_in_ms\": null"));
	CHECK(sbx_sandbox_set_lifetime(box, 20, &error) == 0);
	AWAIT(!exists(sbx_sandbox_id(box)));
	CHECK(error.code == SBX_ERROR_EXPIRED && strstr(error.message, "lifetime"));
	FAILS(!sbx_sandbox_exec(box, request, &error), SBX_ERROR_EXPIRED);
	FAILS(sbx_file_open(box, "/etc/hosts", &error) < 0, SBX_ERROR_EXPIRED);
	FAILS(!exists("0123456789ab"), SBX_ERROR_UNKNOWN);
	CHECK(sbx_sandbox_kill(box, &error) == 0);
	sbx_request_free(request);
}

CASE(a_paused_sandbox_takes_no_command)
{
	struct sbx_request *request = shell("echo ran");

	CHECK(sbx_sandbox_pause(box, &error) == 0);
	FAILS(!sbx_sandbox_exec(box, request, &error), EBUSY);
	CHECK(sbx_sandbox_resume(box, &error) == 0);
	CHECK(gave(exec(box, request), 0, "ran\n"));
}

CASE(an_update_from_a_stale_copy_is_refused)
{
	struct sbx_policy *first = MADE(sbx_sandbox_policy(box, &error));
	struct sbx_policy *second = MADE(sbx_sandbox_policy(box, &error));

	CHECK(sbx_policy_set(first, "limits.timeout", "20ms", &error) == 0);
	CHECK(sbx_sandbox_update(box, first, &error) == 0);
	FAILS(sbx_sandbox_update(box, second, &error) < 0, EAGAIN);
	CHECK(gave(exec(box, shell("sleep 600")), 124, ""));
	sbx_policy_free(first);
	sbx_policy_free(second);
}

CASE(a_kill_cancels_what_runs)
{
	struct sbx_command *command = start(box, shell("echo ready; sleep 600"));

	await_output(command, "ready\n");
	CHECK(sbx_sandbox_kill(box, &error) == 0 && sbx_sandbox_kill(box, &error) == 0);

	struct sbx_result *result = finish(command);

	CHECK(sbx_result_ended(result) == SBX_ENDED_CANCELLED && gave(result, 137, "ready\n"));
	FAILS(!sbx_sandbox_inspect(box, &error), SBX_ERROR_UNKNOWN);
}

CASE(a_supervisors_death_is_an_error_and_no_hang)
{
	struct sbx_command *command = start(box, shell("echo ready; sleep 600"));

	await_output(command, "ready\n");
	CHECK(kill(supervisor_of(box), SIGKILL) == 0);
	FAILS(!sbx_command_wait(command, &error), SBX_ERROR_EXPIRED);
	CHECK(strstr(error.message, "supervisor died"));
	sbx_command_free(command);
}

CASE(connections_past_the_limit_are_refused)
{
	static struct sbx_sandbox *handles[600];
	struct rlimit files;
	int count = 0;

	CHECK(getrlimit(RLIMIT_NOFILE, &files) == 0);
	CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max }) == 0);
	while (count < 600 && (handles[count] = sbx_sandbox_attach(sbx_sandbox_id(box), &error)))
		count++;
	CHECK(count == 511 && error.code == EAGAIN && strstr(error.message, "512"));
	CHECK(prints(box, "echo alive", "alive\n"));
	while (count)
		sbx_sandbox_free(handles[--count]);
	AWAIT(exists(sbx_sandbox_id(box)));
}
