/* The library's results. */
#include "runtime/protocol/result.h"

void sbx_result_free(struct sbx_result *result)
{
	if (!result)
		return;
	result_free(result);
	free(result);
}

enum sbx_ending sbx_result_ended(const struct sbx_result *result)
{
	return (enum sbx_ending)result->summary.ended;
}

const char *sbx_result_output(const struct sbx_result *result, int stream, size_t *size)
{
	struct buffer output =
		stream == 1 || stream == 2 ? result->output[stream - 1] : (struct buffer){ 0 };

	if (size)
		*size = output.size;
	return output.data ? output.data : "";
}

const char *sbx_result_error(const struct sbx_result *result)
{
	return result->error.data;
}

char *sbx_result_json(const struct sbx_result *result, struct sbx_error *err)
{
	return json_to_text(result_describe(result), JSON_INDENT(2) | JSON_REAL_PRECISION(12), err);
}

char *sbx_result_explain(const struct sbx_result *result, struct sbx_error *err)
{
	auto_buffer lines = { 0 };

	buffer_reserve(&lines, 0);
	if (result->error.size)
		buffer_printf(&lines, "sbx: %s\n", result->error.data);
	result_explain(result, &lines);
	return lines.failed ? fail_null(fail_memory(err)) : buffer_take(&lines).data;
}
