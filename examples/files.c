/*
 * Keeps one sandbox for several steps: puts a file in, runs two commands on it, and reads the
 * outcome back. The workspace is scratch, so nothing is left on the host.
 *
 *   cc files.c $(pkg-config --cflags --libs sbx) -o files && ./files
 */
#include <err.h>
#include <sbx.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void run(struct sbx_sandbox *sandbox, const char *script)
{
	struct sbx_error error;
	const char *words[] = { "sh", "-c", script, NULL };
	struct sbx_request *request = sbx_request_new(words, &error);
	struct sbx_result *result = request ? sbx_sandbox_exec(sandbox, request, &error) : NULL;

	if (!result)
		errx(1, "%s", error.message);
	if (sbx_result_status(result) != 0)
		errx(1, "%s: %s", script, sbx_result_output(result, 2, NULL));
	sbx_result_free(result);
	sbx_request_free(request);
}

int main(void)
{
	const char *fruit = "pear\napple\npear\n";
	struct sbx_error error;
	struct sbx_policy *policy = sbx_policy_new(&error);

	if (!policy || sbx_policy_set(policy, "workspace.mode", "scratch", &error) < 0)
		errx(1, "%s", error.message);

	/* Without SBX_DETACHED it ends with this process, however that ends. */
	struct sbx_sandbox *sandbox = sbx_sandbox_create(policy, NULL, NULL, 0, &error);

	if (!sandbox || sbx_file_write(sandbox, "in/fruit", fruit, strlen(fruit), 0, &error) < 0)
		errx(1, "%s", error.message);
	run(sandbox, "sort in/fruit >/tmp/sorted");
	run(sandbox, "uniq /tmp/sorted >kinds");

	/* A command chose the file's size, so bound it. */
	char *kinds = sbx_file_read(sandbox, "kinds", 4096, NULL, &error);

	if (!kinds)
		errx(1, "%s", error.message);
	fputs(kinds, stdout);
	free(kinds);
	sbx_sandbox_free(sandbox);
	sbx_policy_free(policy);
	return 0;
}
