/* Rules, hosts, URLs and proxies. The first line is a destination, and each other a rule. */
#include <arpa/inet.h>

#include "netfilter/proxy.h"
#include "tests/fuzz/fuzz.h"

static bool allows(enum egress egress, const struct buffer *list, const struct host *host,
		   uint16_t port)
{
	CLEANUP(rules_free) struct rules rules;
	struct sbx_error err;
	int status = rules_build(&rules, egress, list, &(struct buffer){ 0 }, &err);

	assert(status == 0);
	if (!*host->name)
		return rules_allow_address(&rules, &host->address, port, false);
	/* A name that can be reached must resolve. */
	assert(!rules_allow_name(&rules, host->name, port) ||
	       rules_allow_name(&rules, host->name, ANY_PORT));
	return rules_allow_name(&rules, host->name, port);
}

static bool one_allows(const char *rule, const struct host *host, uint16_t port)
{
	auto_buffer list = { 0 };

	strings_add(&list, rule);
	return allows(EGRESS_ALLOWLIST, &list, host, port);
}

/* What a denial suggests is a rule that would have allowed it, and no resolver sees an address. */
static void check_host(const struct host *host, uint16_t port)
{
	char rule[HOSTNAME_ROOM + 8];
	struct sbx_error err;

	snprintf(rule, sizeof(rule), "%s:%u", host_format(host).text, port);
	assert(rule_check(rule, &err) == 0 ? one_allows(rule, host, port)
					   : strstr(err.message, "loopback") != NULL);
	assert(proxy_is_bypassed(rule, host, port));
	assert(!inet_aton(host->name, &(struct in_addr){ 0 }));
}

static bool is_same_endpoint(const struct url *one, const struct url *other)
{
	return one->port == other->port &&
	       !strcmp(host_format(&one->host).text, host_format(&other->host).text);
}

/* The credentials lie within the text, and nothing in a query can change the host. */
static void check_url(const char *text, bool has_path)
{
	auto_buffer plain = { 0 }, longer = { 0 };
	struct url url, again;

	if (!url_parse(text, has_path, &url))
		return;
	assert(url.port && (url.scheme == URL_NO_SCHEME) == !strstr(text, "://"));
	assert((url.scheme == URL_HTTP) == !strncasecmp(text, "http://", 7));
	assert((url.scheme == URL_HTTPS) == !strncasecmp(text, "https://", 8));
	if (url.userinfo) {
		assert(url.userinfo >= text &&
		       url.userinfo + url.userinfo_size < text + strlen(text));
		assert(url.userinfo[url.userinfo_size] == '@');
		assert(!has_path || strcspn(url.userinfo, "/?#") > url.userinfo_size);
	}
	buffer_printf(&plain, "http://%s:%u/", host_format(&url.host).text, url.port);
	assert(url_parse(plain.data, has_path, &again) && !again.userinfo &&
	       is_same_endpoint(&url, &again));
	buffer_printf(&longer, "%s?@planted.invalid:1", text);
	assert(!has_path ||
	       (url_parse(longer.data, true, &again) && is_same_endpoint(&url, &again)));
}

static void check_settings(const char *line, const struct host *host, uint16_t port)
{
	auto_free char *text = fuzz_copy(line, strlen(line) + 1);
	struct forward forward;
	struct sbx_error err;
	struct proxy proxy;

	check_url(text, true);
	check_url(text, false);
	if (*text && proxy_parse(text, &proxy, &err) == 0)
		assert(proxy.port && !*proxy.credentials == !strchr(text, '@'));
	if (forward_parse(text, &forward))
		assert(forward.port && !text[strspn(text, "0123456789:")]);
	if (rule_check_private(text, &err) == 0 && *host->name)
		assert(!proxy_is_bypassed(text, host, port));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const uint8_t *end = memchr(data, '\n', size);
	auto_buffer list = { 0 };
	struct sbx_error err;
	struct host host;
	uint16_t port = 443;
	bool by_any = false;

	if (!end || !host_parse((const char *)data, (size_t)(end - data), &host, &port) || !port)
		return 0;
	check_host(&host, port);

	auto_free char *lines = strndup((const char *)end, size - (size_t)(end - data));

	for (char *rest = lines, *line; (line = strsep(&rest, "\n"));) {
		check_settings(line, &host, port);
		if (rule_check(line, &err) < 0)
			continue;
		strings_add(&list, line);
		by_any |= one_allows(line, &host, port);
	}
	/* A list allows just what one of its rules does. */
	assert(allows(EGRESS_ALLOWLIST, &list, &host, port) == by_any);
	assert(!allows(EGRESS_DENY, &list, &host, port));
	assert(allows(EGRESS_ALLOW, &list, &host, port) ==
	       (by_any || *host.name || address_is_public(&host.address)));
	return 0;
}
