/* Kept changes, forks and images through libsbx. */
#include "library.h"

CASE(changes_are_reviewed_forked_and_applied)
{
	struct sbx_sandbox *cow = create_with(LIST("workspace.mode", "cow"));
	const char *id = sbx_sandbox_id(cow);
	size_t size = 0;

	CHECK(succeeds(cow, "echo one >a; echo two >b") && access("a", F_OK) < 0);
	CHECK(holds(sbx_changes_list(id, &error), "\"added\""));
	CHECK(holds(sbx_changes_patch(id, &size, &error), "+one\n") && size > 0);

	struct sbx_sandbox *child = MADE(sbx_sandbox_fork(id, "child", NULL, 0, &error));

	CHECK(prints(child, "cat a; echo three >a", "one\n"));
	FAILS(!sbx_changes_apply(id, NULL, &error), EBUSY);
	CHECK(sbx_sandbox_kill(child, &error) == 0);
	CHECK(holds(sbx_changes_apply(id, LIST("a"), &error), "\"b\""));
	CHECK(prints(box, "ls; cat a", "a\none\n"));
	CHECK(prints(cow, "cat a", "one\n") && sbx_sandbox_kill(cow, &error) == 0);
	FAILS(!sbx_changes_apply("child", NULL, &error), ESTALE);
	CHECK(sbx_changes_discard(sbx_sandbox_id(child), &error) == 0);
	CHECK(holds(sbx_changes_apply(id, NULL, &error), "\"b\"") && access("b", F_OK) == 0);
	FAILS(!sbx_changes_list(id, &error), SBX_ERROR_UNKNOWN);
	sbx_sandbox_free(child);
	sbx_sandbox_free(cow);
}

CASE(an_image_is_imported_used_and_removed)
{
	CHECK(sbx_image_import("tiny", "../root.tar", &error) == 0);
	CHECK(holds(sbx_image_list(&error), "tiny:latest"));

	struct sbx_sandbox *inside = create_with(LIST("image", "tiny"));

	CHECK(gave(exec(inside, MADE(sbx_request_new(LIST("id", "-u"), &error))), 0, "0\n"));
	sbx_sandbox_free(inside);
	CHECK(sbx_image_remove("tiny", &error) == 0);
	FAILS(sbx_image_remove("tiny", &error) < 0, ENOENT);
	FAILS(sbx_image_import("tiny", "absent", &error) < 0, ENOENT);
	FAILS(sbx_image_pull("allowed.test:1/absent", &error) < 0, EIO);
}
