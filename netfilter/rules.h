/* The allowlist: reading its rules, and the verdicts that follow from them. Pure functions. */
#pragma once

#include "base/buffer.h"
#include "netfilter/address.h"

enum egress { EGRESS_DENY, EGRESS_ALLOWLIST, EGRESS_ALLOW };

/* A name or an address, as a URL, a Host header or a rule writes it. */
struct host {
	char name[HOSTNAME_ROOM]; /* empty for an address */
	struct address address;
};

/* "HOST" or "HOST:PORT", IPv6 in brackets. The port is left as it is if there is none. */
bool host_parse(const char *text, size_t size, struct host *host, uint16_t *port);

struct url {
	enum { URL_NO_SCHEME, URL_HTTP, URL_HTTPS, URL_OTHER } scheme;
	const char *userinfo; /* "USER[:PASSWORD]", still percent-encoded; or NULL */
	size_t userinfo_size;
	struct host host;
	uint16_t port; /* by default the scheme's */
};

/*
 * Reads "[SCHEME://][USERINFO@]HOST[:PORT][/PATH]". A URL with no use for a path, such as a
 * proxy's, may have a bare slash in its password: there the host follows the last '@'.
 */
bool url_parse(const char *text, bool has_path, struct url *url);

/* Adds HOST:PORT to a list for each http:// or https:// URL in a text, once. */
void rules_list_urls(const char *text, struct buffer *list);

/* A name; an address; IPv6 in brackets. */
struct short_text host_format(const struct host *host);

/* Each checks one entry of a policy's list. */
int rule_check(const char *text, struct sbx_error *err);
int rule_check_private(const char *text, struct sbx_error *err);
int rule_check_port(const char *text, struct sbx_error *err);
int rule_check_publish(const char *text, struct sbx_error *err);

struct forward {
	uint16_t host_port, port;
};

/* "[HOST_PORT:]PORT" */
bool forward_parse(const char *text, struct forward *forward);

struct rules {
	enum egress egress;
	struct rule *all; /* sorted, so that a verdict takes about as long for any number */
	size_t count;
	bool prefixes[129]; /* the lengths that address rules use */
	struct range *private_ranges;
	size_t private_count;
};

int rules_build(struct rules *rules, enum egress egress, const struct buffer *allow,
		const struct buffer *allow_private, struct sbx_error *err);
void rules_free(struct rules *rules);

enum { ANY_PORT = 0 };

bool rules_allow_name(const struct rules *rules, const char *name, uint16_t port);

/* Whether a program may connect to this address. `own` says that it is one of the host's. */
bool rules_allow_address(const struct rules *rules, const struct address *address, uint16_t port,
			 bool own);

/* Whether an allowed name may lead to this address. */
bool rules_allow_answer(const struct rules *rules, const struct address *address, bool own);
