/* Runs its arguments in a new persistent sandbox. If libsbx fails, it exits as sbx-run would. */
#include <sbx.h>
#include <stdio.h>
#include <stdlib.h>

int main(__attribute__((unused)) int argc, char **argv)
{
	struct sbx_error error;
	struct sbx_request *request = sbx_request_new((const char *const *)argv + 1, &error);
	struct sbx_sandbox *sandbox =
		request ? sbx_sandbox_create(NULL, NULL, NULL, 0, &error) : NULL;
	struct sbx_result *result = sandbox ? sbx_sandbox_exec(sandbox, request, &error) : NULL;
	int status = result ? sbx_result_status(result) : 125;
	char *why = result ? sbx_result_explain(result, &error) : NULL;

	/* An injected fault may land on this write too, but only once. */
	if (result && dprintf(1, "%s", sbx_result_output(result, 1, NULL)) < 0)
		dprintf(1, "%s", sbx_result_output(result, 1, NULL));
	if (!result || (why && *why))
		fprintf(stderr, "libsbx: %s\n", result ? why : error.message);
	free(why);
	sbx_result_free(result);
	sbx_sandbox_free(sandbox);
	sbx_request_free(request);
	return status;
}
