/* Requests for a proxy, and settings files: the readers must keep to their memory, and settle. */
#include "netfilter/gateway/plain.h"
#include "base/redact.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct plain *whole = plain_new("a.test", ""), *parts = plain_new("a.test", "");
	auto_free char *text = strndup((const char *)data, size);
	struct redaction lines = { 0 }, xml = { 0 };
	bool taken = plain_feed(whole, (const char *)data, size);
	bool again = plain_feed(parts, (const char *)data, size / 2) &&
		     plain_feed(parts, (const char *)data + size / 2, size - size / 2);

	/* Where a read ends plays no part. */
	assert(taken == again && whole->out.size == parts->out.size);
	plain_free(whole);
	plain_free(parts);
	redact_lines(text, "proxy", &lines);
	redact_xml(text, "proxy", &xml);
	assert(!strstr(lines.text.data, "ghp_"));
	buffer_free(&lines.text);
	buffer_free(&xml.text);
	return 0;
}
