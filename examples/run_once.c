/*
 * Runs a shell script in a sandbox of its own, which may read the current folder and change
 * nothing.
 *
 *   cc run_once.c $(pkg-config --cflags --libs sbx) -o run_once && ./run_once 'ls; touch new'
 */
#include <err.h>
#include <sbx.h>
#include <stdio.h>

int main(int argc, char **argv)
{
	if (argc != 2)
		errx(2, "usage: run_once SCRIPT");

	struct sbx_error error;
	struct sbx_policy *policy = sbx_policy_new(&error);

	if (!policy || sbx_policy_set(policy, "workspace.mode", "ro", &error) < 0 ||
	    sbx_policy_set(policy, "limits.timeout", "30s", &error) < 0)
		errx(125, "%s", error.message);

	const char *words[] = { "sh", "-c", argv[1], NULL };
	struct sbx_request *request = sbx_request_new(words, &error);
	struct sbx_result *result = request ? sbx_run(policy, request, &error) : NULL;

	/* NULL means that sbx failed. A command that fails still has a result. */
	if (!result)
		errx(125, "%s", error.message);

	int status = sbx_result_status(result);

	fputs(sbx_result_output(result, 1, NULL), stdout);
	fputs(sbx_result_output(result, 2, NULL), stderr);
	sbx_result_free(result);
	sbx_request_free(request);
	sbx_policy_free(policy);
	return status;
}
