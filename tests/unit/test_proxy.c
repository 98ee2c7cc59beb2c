/* A proxy's URL, and NO_PROXY. */
#include <criterion/criterion.h>

#include "netfilter/proxy.h"

Test(proxy, each_form_of_url)
{
	static const struct {
		const char *url, *host;
		uint16_t port;
		const char *credentials;
	} rows[] = {
		{ "proxy.test", "proxy.test", 80, "" },
		{ "HTTP://Proxy.Test:3128/", "proxy.test", 3128, "" },
		{ "http://[2001:db8::1]:8080", "[2001:db8::1]", 8080, "" },
		{ "http://u:p@10.0.0.1:1", "10.0.0.1", 1, "u:p" },
		{ "socks5h://u:p@proxy.test:1080", "proxy.test", 1080, "u:p" },
		{ "u@proxy.test", "proxy.test", 80, "u:" },
		{ "http://u%40x:%2F%3a@proxy.test", "proxy.test", 80, "u@x:/:" },
		{ "http://u:a@b/c@proxy.test", "proxy.test", 80, "u:a@b/c" },
		{ "http://u:%zz%4@proxy.test", "proxy.test", 80, "u:%zz%4" },
	};
	struct sbx_error err;
	struct proxy proxy;

	for (size_t i = 0; i < COUNT(rows); i++) {
		cr_assert_eq(proxy_parse(rows[i].url, &proxy, &err), 0, "%s", rows[i].url);
		cr_expect_str_eq(host_format(&proxy.host).text, rows[i].host);
		cr_expect_eq(proxy.port, rows[i].port, "%s", rows[i].url);
		cr_expect_str_eq(proxy.credentials, rows[i].credentials);
	}
	cr_expect(proxy_parse("", &proxy, &err) == 0 && proxy.port == 0);
}

Test(proxy, a_malformed_url_is_refused_and_not_repeated)
{
	static const char *const rows[] = {
		"https://u:secret@p.test",   "socks4://u:secret@p.test",
		"http://u:secret@",          "http://u:secret",
		"http://u:secret@p.test:0",  "http://u:secret@p.test:65536",
		"http://u:secret%00@p.test", "u:secret@p test"
	};
	struct sbx_error err;

	for (size_t i = 0; i < COUNT(rows); i++) {
		cr_assert_eq(proxy_check(rows[i], &err), -1, "%s", rows[i]);
		cr_expect_null(strstr(err.message, "secret"), "%s", err.message);
	}
}

Test(proxy, credentials_are_kept_whole_or_refused)
{
	char url[PROXY_MAX_CREDENTIALS + 16];
	struct sbx_error err;
	struct proxy proxy;

	snprintf(url, sizeof(url), "%0*d@p.test", PROXY_MAX_CREDENTIALS - 1, 0);
	cr_assert_eq(proxy_parse(url, &proxy, &err), 0);
	cr_expect_eq(strlen(proxy.credentials), PROXY_MAX_CREDENTIALS);
	snprintf(url, sizeof(url), "%0*d@p.test", PROXY_MAX_CREDENTIALS, 0);
	cr_expect_eq(proxy_parse(url, &proxy, &err), -1);
}

static bool bypasses(const char *list, const char *destination)
{
	struct host host;
	uint16_t port = 443;

	cr_assert(host_parse(destination, strlen(destination), &host, &port), "%s", destination);
	return proxy_is_bypassed(list, &host, port);
}

Test(proxy, no_proxy_takes_in_what_it_says_and_not_its_neighbour)
{
	/* A list, what goes round the proxy, and what does not. */
	static const char *const rows[][3] = {
		{ "a.test", "a.test", "xa.test" },
		{ "A.TEST.", "x.a.test", "a.test.x" },
		{ ".a.test", "a.test", "test" },
		{ "*.a.test", "y.x.a.test", "b.test" },
		{ " ,b.test,, ., *x,\ta.test ", "a.test", "c.test" },
		{ "a.test:80", "a.test:80", "a.test:443" },
		{ "10.0.0.0/8", "10.1.1.1", "11.0.0.1" },
		{ "0.0.0.0/0", "10.1.1.1", "a.test" },
		{ "10.0.0.1:22", "10.0.0.1:22", "10.0.0.1:23" },
		{ "2001:db8::1", "[2001:db8::1]", "[2001:db8::2]" },
		{ "[2001:db8::1]:22", "[2001:db8::1]:22", "[2001:db8::1]" },
	};

	for (size_t i = 0; i < COUNT(rows); i++) {
		cr_expect(bypasses(rows[i][0], rows[i][1]), "%s, %s", rows[i][0], rows[i][1]);
		cr_expect_not(bypasses(rows[i][0], rows[i][2]), "%s, %s", rows[i][0], rows[i][2]);
		cr_expect(bypasses("*", rows[i][2]));
		cr_expect_not(bypasses("", rows[i][1]));
	}
}
