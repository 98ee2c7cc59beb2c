/* Reads proxy settings as curl does, but the default port is HTTP's, and NO_PROXY may name one. */
#include "netfilter/proxy.h"

int proxy_parse(const char *text, struct proxy *proxy, struct sbx_error *err)
{
	struct url url;
	bool valid = url_parse(text, false, &url);
	bool is_socks = !strncasecmp(text, "socks5://", 9) || !strncasecmp(text, "socks5h://", 10);

	*proxy = (struct proxy){ url.host, valid ? url.port : 0, is_socks };
	if (url.scheme > URL_HTTP && !is_socks)
		return fail(err, EINVAL, "only http:// and socks5:// proxies are supported");
	if (url.userinfo &&
	    (url.userinfo_size >= PROXY_MAX_CREDENTIALS ||
	     !text_decode_percents(url.userinfo, url.userinfo_size, proxy->credentials)))
		return fail(err, EINVAL,
			    "the proxy's user name or password is malformed or too long");
	if (url.userinfo && !strchr(proxy->credentials, ':'))
		proxy->credentials[strlen(proxy->credentials)] = ':';
	if (*text && !valid)
		return fail(err, EINVAL, "write the proxy as http://[USER:PASSWORD@]HOST[:PORT]");
	return 0;
}

int proxy_check(const char *url, struct sbx_error *err)
{
	return proxy_parse(url, &(struct proxy){ 0 }, err);
}

static bool entry_matches(const char *entry, size_t size, const struct host *host, uint16_t port)
{
	size_t wild = text_after(entry, "*.") ? 2 : *entry == '.';
	uint16_t wanted = port;
	struct range range;
	struct host named;

	if (size == 1 && *entry == '*')
		return true;
	if (range_parse(entry, size, &range))
		return !*host->name && range_holds(&range, &host->address);
	if (!host_parse(entry + wild, size - wild, &named, &wanted) || wanted != port)
		return false;
	if (!*named.name)
		return !*host->name &&
		       !memcmp(&named.address, &host->address, sizeof(named.address));
	for (const char *suffix = host->name; suffix; suffix = strchr(suffix, '.')) {
		suffix += *suffix == '.';
		if (!strcmp(suffix, named.name))
			return true;
	}
	return false;
}

bool proxy_is_bypassed(const char *list, const struct host *host, uint16_t port)
{
	for (size_t size; *(list += strspn(list, ", \t")); list += size) {
		size = strcspn(list, ", \t");
		if (entry_matches(list, size, host, port))
			return true;
	}
	return false;
}
