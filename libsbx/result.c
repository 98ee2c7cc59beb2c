/* The library's results. */
#include "libsbx/result.h"

struct sbx_result *result_from(const struct message *reply, struct sbx_error *err)
{
	struct sbx_result *result = calloc(1, sizeof(*result));

	if (!result)
		return fail_null(fail_memory(err));
	if (result_unpack(&result->result, reply, err) == 0)
		return result;
	sbx_result_free(result);
	return NULL;
}

void sbx_result_free(struct sbx_result *result)
{
	if (!result)
		return;
	result_free(&result->result);

	free(result);
}

enum sbx_ending sbx_result_ended(const struct sbx_result *result)
{
	return (enum sbx_ending)result->result.summary.ended;
}

int sbx_result_status(const struct sbx_result *result)
{
	return result_status(&result->result);
}

const char *output_of(const struct buffer output[2], int stream, size_t *size)
{
	const struct buffer *chosen =
		stream == 1 || stream == 2 ? &output[stream - 1] : &(struct buffer){ 0 };

	if (size)
		*size = chosen->size;
	return chosen->data ? chosen->data : "";
}

const char *sbx_result_output(const struct sbx_result *result, int stream, size_t *size)
{
	return output_of(result->result.output, stream, size);
}

const char *sbx_result_error(const struct sbx_result *result)
{
	return result->result.error.data;
}

char *sbx_result_json(const struct sbx_result *result, struct sbx_error *err)
{
	return json_to_text(result_describe(&result->result),
			    JSON_INDENT(2) | JSON_REAL_PRECISION(12), err);
}

char *sbx_result_explain(const struct sbx_result *result, struct sbx_error *err)
{
	struct buffer lines = { 0 };

	buffer_reserve(&lines, 0);
	if (result->result.error.size)
		buffer_printf(&lines, "sbx: %s\n", result->result.error.data);
	result_explain(&result->result, &lines);
	if (!lines.failed)
		return lines.data;
	buffer_free(&lines);
	return fail_null(fail_memory(err));
}
