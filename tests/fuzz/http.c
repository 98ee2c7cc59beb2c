/* The heads of HTTP requests. */
#include <ctype.h>

#include "tests/fuzz/findings.h"

static const char planted[] = "Host: planted.invalid\r\n";

/* A Host put straight after a request line is the host that is found, or the request is refused. */
static void plant_host(const uint8_t *data, size_t size)
{
	size_t line = 0;

	while (line < size && isspace(data[line]))
		line++;
	while (line < size && data[line++] != '\n')
		;
	if (judge(data, line).finding != FOUND_INCOMPLETE)
		return;

	auto_buffer request = { 0 };

	buffer_add(&request, data, line);
	buffer_add(&request, planted, strlen(planted));
	buffer_add(&request, data + line, size - line);
	buffer_add(&request, "\r\n\r\n", 4);

	struct verdict verdict = judge(request.data, request.size);

	assert(verdict.finding == FOUND_MALFORMED || !strcmp(verdict.host.text, "planted.invalid"));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct verdict verdict = judge_as_it_grows(data, size);

	if (!size || (!isgraph(*data) && !isspace(*data)))
		return 0;
	plant_host(data, size);

	auto_free uint8_t *upper = fuzz_copy(data, size);

	for (size_t i = 0; i < size; i++)
		upper[i] = (uint8_t)toupper(upper[i]);
	assert(are_same(verdict, judge(upper, size)));
	return 0;
}
