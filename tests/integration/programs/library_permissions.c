/* Programs, languages, code, installs, identity and audit through libsbx. */
#include "library.h"

static struct sbx_result *code(struct sbx_sandbox *box, const char *language, const char *text)
{
	return exec(box, MADE(sbx_request_new_code(language, NULL, text, &error)));
}

/* Frees the result. */
static bool says(struct sbx_result *result, int status, const char *part)
{
	bool right =
		sbx_result_status(result) == status && holds(sbx_result_json(result, &error), part);

	sbx_result_free(result);
	return right;
}

CASE(programs_and_languages_hold)
{
	struct sbx_sandbox *narrow = create_with(
		LIST("programs.allow", "[bash, python3, node]", "languages", "[bash, python]"));

	CHECK(!succeeds(narrow, "uname") && succeeds(box, "uname"));
	CHECK(!succeeds(narrow, "node -e 1") && succeeds(narrow, "python3 -c 1"));
	CHECK(says(code(narrow, "javascript", "1"), 126, "\"kind\": \"operation\""));
	sbx_sandbox_free(narrow);
}

CASE(code_keeps_its_variables)
{
	CHECK(gave(code(box, "python", "kept = 6; print('out')"), 0, "out\n"));
	CHECK(gave(code(box, "javascript", "kept = 2"), 0, ""));
	CHECK(says(code(box, "python", "kept * 7"), 0, "\"value\": \"42\""));
	CHECK(says(code(box, "javascript", "kept * 7"), 0, "\"value\": \"14\""));
}

CASE(code_runs_in_a_sandbox_of_its_own)
{
	struct sbx_request *request = MADE(sbx_request_new_code("python", NULL, "6 * 7", &error));

	CHECK(says(MADE(sbx_run(NULL, request, &error)), 0, "\"value\": \"42\""));
	sbx_request_free(request);
}

CASE(a_package_is_installed_where_that_is_permitted)
{
	struct sbx_sandbox *open = create_with(
		LIST("package_install.ecosystems", "python", "package_install.indexes",
		     MADE(getenv("INDEX")), "network.allow_private", MADE(getenv("INDEX_RANGE"))));
	struct sbx_request *request = MADE(sbx_request_new_install("pip", LIST("alpha"), &error));

	CHECK(says(MADE(sbx_sandbox_exec(box, request, &error)), 126, "package_install"));
	CHECK(says(exec(open, request), 0, "\"denials\": []"));
	CHECK(prints(open, "alpha-tool", "2.0\n"));
	sbx_sandbox_free(open);
}

CASE(the_principal_is_in_results_and_the_log)
{
	struct sbx_sandbox *logged = create_with(LIST("identity.principal", "ada", "audit", "log"));

	CHECK(says(exec(logged, shell("true")), 0, "\"principal\": \"ada\""));
	CHECK(holds(sbx_sandbox_list(NULL, &error), "\"ada\""));
	CHECK(succeeds(box, "grep '\"event\":\"command\"' log | grep '\"principal\":\"ada\"'"));
	sbx_sandbox_free(logged);
}
