/* An upstream HTTP or SOCKS5 proxy: where it is, and which destinations go round it. Pure
 * functions. */
#pragma once

#include "netfilter/rules.h"

enum { PROXY_MAX_CREDENTIALS = 1024 };

struct proxy {
	struct host host;
	uint16_t port; /* 0 for no proxy */
	bool is_socks;
	char credentials[PROXY_MAX_CREDENTIALS + 1]; /* "USER:PASSWORD", or empty */
};

/* "[http://|socks5://][USER:PASSWORD@]HOST[:PORT][/]", or empty for none. No message repeats the
 * URL. */
int proxy_parse(const char *text, struct proxy *proxy, struct sbx_error *err);
int proxy_check(const char *url, struct sbx_error *err);

/* Whether a list in the form of NO_PROXY takes this destination in. */
bool proxy_is_bypassed(const char *list, const struct host *host, uint16_t port);
