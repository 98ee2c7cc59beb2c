/* Parses rules, which the operator wrote, and matches what a sandbox asks for against them. */
#include "netfilter/rules.h"

struct rule {
	char *name; /* with a leading dot for a wildcard; NULL for a range */
	struct range range;
	uint16_t low, high; /* both 0 for the web's ports */
};

static bool port_parse(const char *text, size_t size, uint16_t *port)
{
	uint64_t value;

	if (!text_to_count(text, size, UINT16_MAX, &value))
		return false;
	*port = (uint16_t)value;
	return true;
}

struct host_and_port {
	const char *host, *port; /* the port is NULL if there is none */
	size_t host_size, port_size;
	bool bracketed;
};

static bool split(const char *text, size_t size, struct host_and_port *parts)
{
	bool bracketed = size > 0 && *text == '[';
	const char *end = text + size, *stop = memchr(text, bracketed ? ']' : ':', size);

	if (bracketed && !stop)
		return false;
	stop = stop ? stop : end;
	*parts = (struct host_and_port){ .host = text + bracketed,
					 .host_size = (size_t)(stop - text) - bracketed,
					 .bracketed = bracketed };
	stop += bracketed;
	if (stop == end)
		return true;
	parts->port = stop + 1;
	parts->port_size = (size_t)(end - stop) - 1;
	return *stop == ':';
}

bool host_parse(const char *text, size_t size, struct host *host, uint16_t *port)
{
	struct host_and_port parts;

	*host = (struct host){ 0 };
	if (!split(text, size, &parts) ||
	    (parts.port && !port_parse(parts.port, parts.port_size, port)))
		return false;
	return address_parse(parts.host, parts.host_size, &host->address) ||
	       (!parts.bracketed && hostname_parse(parts.host, parts.host_size, host->name));
}

bool url_parse(const char *text, bool has_path, struct url *url)
{
	const char *gap = strstr(text, "://"), *start = gap ? gap + 3 : text;
	const char *at = memrchr(start, '@', strcspn(start, has_path ? "/?#" : ""));
	const char *host = at ? at + 1 : start;

	*url = (struct url){ gap ? URL_OTHER : URL_NO_SCHEME, at ? start : NULL,
			     at ? (size_t)(at - start) : 0 };
	if (!strncasecmp(text, "http://", 7) || !strncasecmp(text, "https://", 8))
		url->scheme = text[4] == ':' ? URL_HTTP : URL_HTTPS;
	url->port = url->scheme == URL_HTTPS                ? 443
		    : !strncasecmp(text, "socks", 5) && gap ? 1080
							    : 80;
	return host_parse(host, strcspn(host, "/?#"), &url->host, &url->port) && url->port;
}

struct short_text host_format(const struct host *host)
{
	return *host->name ? text_of("%s", host->name) : address_format(&host->address);
}

void rules_list_urls(const char *text, struct buffer *list)
{
	for (; (text = strstr(text, "http")); text++) {
		auto_free char *word = strndup(text, strcspn(text, " \t\r\n\"'<>,|]"));
		struct url url;

		if (!word || !url_parse(word, true, &url) ||
		    (url.scheme != URL_HTTP && url.scheme != URL_HTTPS))
			continue;

		struct short_text entry = text_of("%s:%u", host_format(&url.host).text, url.port);

		if (!strings_hold(list, entry.text))
			strings_add(list, entry.text);
	}
}

static bool ports_parse(const char *text, size_t size, struct rule *rule)
{
	const char *dash = memchr(text, '-', size), *last = dash ? dash + 1 : text;

	rule->low = 1;
	rule->high = UINT16_MAX;
	if (size == 1 && *text == '*')
		return true;
	return port_parse(text, dash ? (size_t)(dash - text) : size, &rule->low) &&
	       port_parse(last, size - (size_t)(last - text), &rule->high) && rule->low > 0 &&
	       rule->low <= rule->high;
}

static bool is_loopback(const struct range *range)
{
	static const struct address one = { { [15] = 1 } };

	return address_is_v4(&range->first) ? range->prefix >= 104 && range->first.bytes[12] == 127
					    : !memcmp(&range->first, &one, sizeof(one));
}

/* What is wrong with a rule, or NULL. */
static const char *rule_parse(const char *text, struct rule *rule, char name[HOSTNAME_ROOM + 1])
{
	static const char loopback[] = "the sandbox has its own loopback; use network.host_ports";
	struct host_and_port parts;

	*rule = (struct rule){ 0 };
	if (strstr(text, "://"))
		return "write the host alone, not a URL";
	if (!split(text, strlen(text), &parts) || (parts.port && strchr(parts.port, ':')))
		return "write IPv6 in brackets, as in [2001:db8::/32]:443";
	if (parts.port && !ports_parse(parts.port, parts.port_size, rule))
		return "after the colon, write a port from 1 to 65535, LOW-HIGH or *";
	if (range_parse(parts.host, parts.host_size, &rule->range))
		return is_loopback(&rule->range) ? loopback : NULL;
	if (parts.host_size == 1 && *parts.host == '*')
		return "for every public address, set network.egress to allow";

	size_t wild = text_after(parts.host, "*.") ? 2 : 0;

	name[0] = '.';
	if (parts.bracketed || !hostname_parse(parts.host + wild, parts.host_size - wild, name + 1))
		return "write a name in ASCII, *.name, an address or a CIDR range";
	rule->name = wild ? name : name + 1;
	return strcmp(rule->name, "localhost") ? NULL : loopback;
}

int rule_check(const char *text, struct sbx_error *err)
{
	char name[HOSTNAME_ROOM + 1];
	struct rule rule;
	const char *problem = rule_parse(text, &rule, name);

	return problem ? fail(err, EINVAL, "'%s' is not a rule: %s", text, problem) : 0;
}

static bool private_parse(const char *text, struct range *range)
{
	size_t size = strlen(text);

	if (size > 2 && text[0] == '[' && text[size - 1] == ']')
		return range_parse(text + 1, size - 2, range);
	return range_parse(text, size, range);
}

int rule_check_private(const char *text, struct sbx_error *err)
{
	struct range range;

	if (!private_parse(text, &range))
		return fail(err, EINVAL, "'%s' is not an address or a CIDR range", text);
	return 0;
}

bool forward_parse(const char *text, struct forward *forward)
{
	const char *colon = strchr(text, ':'), *port = colon ? colon + 1 : text;

	return port_parse(text, strcspn(text, ":"), &forward->host_port) &&
	       port_parse(port, strlen(port), &forward->port) && forward->port > 0;
}

int rule_check_port(const char *text, struct sbx_error *err)
{
	if (strchr(text, ':') || !forward_parse(text, &(struct forward){ 0 }))
		return fail(err, EINVAL, "'%s' is not a port from 1 to 65535", text);
	return 0;
}

int rule_check_publish(const char *text, struct sbx_error *err)
{
	if (!forward_parse(text, &(struct forward){ 0 }))
		return fail(err, EINVAL, "'%s' is not PORT or HOST_PORT:PORT", text);
	return 0;
}

/* Orders by what a rule names; its ports play no part. */
static int compare_rules(const void *left, const void *right)
{
	const struct rule *a = left, *b = right;

	if (a->name && b->name)
		return strcmp(a->name, b->name);
	if (a->name || b->name)
		return a->name ? 1 : -1;
	if (a->range.prefix != b->range.prefix)
		return a->range.prefix < b->range.prefix ? -1 : 1;
	return memcmp(&a->range.first, &b->range.first, sizeof(a->range.first));
}

static int add_rule(struct rules *rules, const char *text, struct sbx_error *err)
{
	char name[HOSTNAME_ROOM + 1];
	struct rule rule;

	if (rule_parse(text, &rule, name))
		return rule_check(text, err);
	if (!rule.name)
		rules->prefixes[rule.range.prefix] = true;
	else if (!(rule.name = strdup(rule.name)))
		return fail_memory(err);
	rules->all[rules->count++] = rule;
	return 0;
}

int rules_build(struct rules *rules, enum egress egress, const struct buffer *allow,
		const struct buffer *allow_private, struct sbx_error *err)
{
	*rules = (struct rules){
		.egress = egress,
		.all = calloc(strings_count(allow) + 1, sizeof(struct rule)),
		.private_ranges = calloc(strings_count(allow_private) + 1, sizeof(struct range)),
	};
	if (!rules->all || !rules->private_ranges)
		return fail_memory(err);
	for_each_string(text, allow)
		if (egress != EGRESS_DENY && add_rule(rules, text, err) < 0)
			return -1;
	for_each_string(text, allow_private)
		if (!private_parse(text, &rules->private_ranges[rules->private_count++]))
			return rule_check_private(text, err);
	qsort(rules->all, rules->count, sizeof(*rules->all), compare_rules);
	return 0;
}

void rules_free(struct rules *rules)
{
	for (size_t i = 0; i < rules->count; i++)
		free(rules->all[i].name);
	free(rules->all);
	free(rules->private_ranges);
	*rules = (struct rules){ 0 };
}

static bool has_rule(const struct rules *rules, const struct rule *key, uint16_t port)
{
	size_t low = 0, high = rules->count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (compare_rules(&rules->all[middle], key) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	for (; low < rules->count && !compare_rules(&rules->all[low], key); low++) {
		const struct rule *rule = &rules->all[low];

		if (port == ANY_PORT || (rule->low ? port >= rule->low && port <= rule->high
						   : port == 80 || port == 443))
			return true;
	}
	return false;
}

bool rules_allow_name(const struct rules *rules, const char *name, uint16_t port)
{
	for (const char *suffix = name; suffix && *suffix; suffix = strchr(suffix + 1, '.'))
		if (has_rule(rules, &(struct rule){ .name = (char *)suffix }, port))
			return true;
	return rules->egress == EGRESS_ALLOW;
}

bool rules_allow_answer(const struct rules *rules, const struct address *address, bool own)
{
	struct address inner = address_unwrap(address);

	for (size_t i = 0; i < rules->private_count; i++)
		if (range_holds(&rules->private_ranges[i], address) ||
		    range_holds(&rules->private_ranges[i], &inner))
			return true;
	return !own && address_is_public(address);
}

/* A wide rule such as 0.0.0.0/0 opens what a name could reach. A private place needs naming. */
bool rules_allow_address(const struct rules *rules, const struct address *address, uint16_t port,
			 bool own)
{
	for (unsigned prefix = 0; prefix <= 128; prefix++) {
		if (!rules->prefixes[prefix])
			continue;

		struct rule key = { .range = range_around(address, prefix) };

		if (range_holds(&key.range, address) && has_rule(rules, &key, port) &&
		    (prefix == 128 || range_is_private(&key.range) ||
		     rules_allow_answer(rules, address, own)))
			return true;
	}
	return rules->egress == EGRESS_ALLOW && !own && address_is_public(address);
}
