/* Containers, and the copying of trees, through libsbx. */
#include "library.h"

static struct sbx_sandbox *run_container(const char *name, const char *script, unsigned flags)
{
	struct sbx_policy *policy = policy_with(NULL);
	struct sbx_request *request = shell(script);

	sbx_request_set_cwd(request, "/app");

	struct sbx_sandbox *container = MADE(sbx_container_create(
		policy, SBX_HOST_IMAGE, name, LIST("team=a"), request, flags, &error));

	CHECK(sbx_task_start(container, request, &error) == SBX_CONTAINER_TASK);
	sbx_request_free(request);
	sbx_policy_free(policy);
	return container;
}

CASE(a_container_runs_until_its_main_command_ends)
{
	struct sbx_sandbox *web =
		run_container("web", "trap 'exit 7' TERM; >up; sleep 600 & wait", 0);
	struct sbx_sandbox *found = MADE(sbx_container_find("web", &error));
	struct sbx_request *request = shell("pwd");

	AWAIT(succeeds(web, "test -e /app/up"));
	CHECK(sbx_container_prepare(found, request, &error) == 0);
	CHECK(gave(sbx_sandbox_exec(found, request, &error), 0, "/app\n"));
	CHECK(holds(sbx_container_list(LIST("label=team=a"), false, &error), "\"web\""));
	CHECK(!holds(sbx_container_list(LIST("name=db"), true, &error), "\"web\""));
	FAILS(!sbx_container_find(sbx_sandbox_id(box), &error), SBX_ERROR_UNKNOWN);

	CHECK(sbx_container_pause(web, true, &error) == 0);
	FAILS(sbx_container_prepare(found, request, &error) < 0, EBUSY);
	FAILS(sbx_container_remove(web, false, &error) < 0, EBUSY);
	CHECK(sbx_container_stop(web, (int)scaled_ms(5000), &error) == 0);
	CHECK(holds(sbx_container_inspect(web, &error), "\"ExitCode\": 7"));
	CHECK(!holds(sbx_container_list(NULL, false, &error), "\"web\""));
	FAILS(sbx_container_signal(web, SIGTERM, &error) < 0, ESRCH);
	CHECK(sbx_container_remove(web, false, &error) == 0 && !exists("web"));
	sbx_request_free(request);
	sbx_sandbox_free(found);
	sbx_sandbox_free(web);
}

CASE(a_container_can_be_removed_on_exit)
{
	struct sbx_sandbox *brief = run_container("brief", "sleep 600", SBX_REMOVE_ON_EXIT);

	CHECK(exists("brief") && sbx_container_signal(brief, SIGKILL, &error) == 0);
	AWAIT(!exists("brief"));
	sbx_sandbox_free(brief);
}

CASE(a_missing_program_or_image_is_refused_at_once)
{
	struct sbx_policy *policy = policy_with(NULL);
	struct sbx_request *request = MADE(sbx_request_new(LIST("no-such-program"), &error));

	FAILS(!sbx_container_create(policy, SBX_HOST_IMAGE, "named", NULL, request,
				    SBX_CHECK_COMMAND, &error),
	      ENOEXEC);
	FAILS(!sbx_container_create(policy, "absent", "named", NULL, request, 0, &error), ENOENT);
	FAILS(!sbx_image_inspect("absent", &error), ENOENT);
	CHECK(!exists("named"));
	sbx_request_free(request);
	sbx_policy_free(policy);
}

CASE(a_tree_is_copied_in_and_out)
{
	CHECK(succeeds(box, "mkdir -p in/deep && echo text >in/deep/a && ln -s deep/a in/b"));
	CHECK(sbx_file_copy_in(box, "in", "/tmp", &error) == 0);
	CHECK(prints(box, "cat /tmp/in/b; readlink /tmp/in/b", "text\ndeep/a\n"));
	CHECK(sbx_file_copy_out(box, "/tmp/in", "out", &error) == 0);
	CHECK(succeeds(box, "diff -r --no-dereference in out"));
	FAILS(sbx_file_copy_out(box, "/tmp/absent", "out", &error) < 0, ENOENT);
}
