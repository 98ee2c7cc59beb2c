/* Addresses, their classes, ranges and host names. */
#include <criterion/criterion.h>
#include <ifaddrs.h>

#include <string.h>

#include "base/scope.h"
#include "netfilter/address.h"

static struct address parsed(const char *text)
{
	struct address address;

	cr_assert(address_parse(text, strlen(text), &address), "%s", text);
	return address;
}

static struct range range_of(const char *text)
{
	struct range range;

	cr_assert(range_parse(text, strlen(text), &range), "%s", text);
	return range;
}

static void expect_public(const char *text, bool public)
{
	struct address address = parsed(text);

	cr_expect_eq(address_is_public(&address), public, "%s", text);
}

/* The address itself, and each IPv6 form that leads to it. */
static void expect_public_v4(uint32_t number, bool public)
{
	unsigned high = number >> 16, low = number & 0xffff;
	char text[64];

	snprintf(text, sizeof(text), "%u.%u.%u.%u", high >> 8, high & 255, low >> 8, low & 255);
	expect_public(text, public);
	snprintf(text, sizeof(text), "::ffff:%x:%x", high, low);
	expect_public(text, public);
	snprintf(text, sizeof(text), "64:ff9b::%x:%x", high, low);
	expect_public(text, public);
	snprintf(text, sizeof(text), "2002:%x:%x::1", high, low);
	expect_public(text, public);
}

static uint32_t number_of(const char *text)
{
	struct address address = parsed(text);
	uint32_t number;

	memcpy(&number, address.bytes + 12, 4);
	return ntohl(number);
}

Test(address, each_special_ipv4_block_ends_where_it_should)
{
	static const char *const blocks[][2] = {
		{ "0.0.0.0", "0.255.255.255" },       { "10.0.0.0", "10.255.255.255" },
		{ "100.64.0.0", "100.127.255.255" },  { "127.0.0.0", "127.255.255.255" },
		{ "168.63.129.16", "168.63.129.16" }, { "169.254.0.0", "169.254.255.255" },
		{ "172.16.0.0", "172.31.255.255" },   { "192.0.0.0", "192.0.0.255" },
		{ "192.0.2.0", "192.0.2.255" },       { "192.88.99.0", "192.88.99.255" },
		{ "192.168.0.0", "192.168.255.255" }, { "198.18.0.0", "198.19.255.255" },
		{ "198.51.100.0", "198.51.100.255" }, { "203.0.113.0", "203.0.113.255" },
		{ "224.0.0.0", "255.255.255.255" },
	};

	for (size_t i = 0; i < COUNT(blocks); i++) {
		uint32_t first = number_of(blocks[i][0]), last = number_of(blocks[i][1]);

		expect_public_v4(first, false);
		expect_public_v4(last, false);
		if (first > 0)
			expect_public_v4(first - 1, true);
		if (last < UINT32_MAX)
			expect_public_v4(last + 1, true);
	}
}

Test(address, ipv6_is_public_only_in_global_unicast)
{
	static const char *const public[] = { "2000::",      "2001:200::", "2001:db7:ffff::",
					      "2001:db9::",  "2003::",     "2a00::1",
					      "3ffe:ffff::", "3fff:1000::" };
	static const char *const other[] = { "::",
					     "::1",
					     "::11.0.0.1",
					     "::ffff:0:11.0.0.1",
					     "64:ff9b:1::11.0.0.1",
					     "100::1",
					     "1fff:ffff::",
					     "2001::1",
					     "2001:1ff:ffff::",
					     "2001:db8::",
					     "2001:db8:ffff::",
					     "3fff::",
					     "3fff:fff:ffff::",
					     "4000::",
					     "5f00::1",
					     "fc00::",
					     "fdff::1",
					     "fe80::1",
					     "fec0::1",
					     "ff02::1",
					     "ff0e::1" };

	for (size_t i = 0; i < COUNT(public); i++)
		expect_public(public[i], true);
	for (size_t i = 0; i < COUNT(other); i++)
		expect_public(other[i], false);
}

Test(address, only_the_plain_spelling_is_an_address)
{
	static const char *const rows[] = { "",
					    "1",
					    "1.2.3",
					    "1.2.3.4.",
					    "1.2.3.256",
					    "01.2.3.4",
					    "0x7f.0.0.1",
					    " 1.2.3.4",
					    "[::1]",
					    ":::",
					    "1::2::3",
					    "fe80::1%eth0",
					    "0000:0000:0000:0000:0000:0000:0000:0000:0000:0001" };
	struct address address;

	for (size_t i = 0; i < COUNT(rows); i++)
		cr_expect_not(address_parse(rows[i], strlen(rows[i]), &address), "%s", rows[i]);
	cr_expect_not(address_parse("1.2.3.4\0x", 9, &address));
	cr_assert(address_parse("1.2.3.45", 7, &address));
	cr_expect_str_eq(address_format(&address).text, "1.2.3.4");
}

Test(address, one_address_has_one_text_and_survives_a_socket_address)
{
	static const char *const rows[][2] = { { "192.0.2.1", "192.0.2.1" },
					       { "::FFFF:c000:201", "192.0.2.1" },
					       { "2001:DB8:0:0::01", "[2001:db8::1]" } };

	for (size_t i = 0; i < COUNT(rows); i++) {
		struct address address = parsed(rows[i][0]);
		union socket_address socket;
		uint16_t port;

		address_to_socket(&address, 8080, &socket);
		cr_expect_eq(socket.any.sa_family, *rows[i][1] == '[' ? AF_INET6 : AF_INET);
		address = address_of_socket(&socket.any, &port);
		cr_expect_str_eq(address_format(&address).text, rows[i][1]);
		cr_expect_eq(port, 8080);
	}
}

Test(address, a_range_holds_its_own_family_up_to_its_edges)
{
	static const struct {
		const char *range, *address;
		bool held;
	} rows[] = {
		{ "10.1.2.3/13", "10.0.0.0", true },
		{ "10.1.2.3/13", "10.7.255.255", true },
		{ "10.1.2.3/13", "10.8.0.0", false },
		{ "10.1.2.3", "10.1.2.3", true },
		{ "10.1.2.3", "10.1.2.2", false },
		{ "0.0.0.0/0", "255.0.0.1", true },
		{ "0.0.0.0/0", "2001:db8::1", false },
		{ "::/0", "2001:db8::1", true },
		{ "::/0", "10.0.0.1", false },
		{ "::ffff:10.0.0.0/104", "10.0.0.1", true },
		{ "2001:db8::/127", "2001:db8::1", true },
		{ "2001:db8::/127", "2001:db8::2", false },
	};

	for (size_t i = 0; i < COUNT(rows); i++) {
		struct range range = range_of(rows[i].range);
		struct address address = parsed(rows[i].address);

		cr_expect_eq(range_holds(&range, &address), rows[i].held, "row %zu", i);
	}
}

Test(address, what_is_no_range_is_refused)
{
	static const char *const rows[] = { "/8",          "10.0.0.0/",          "10.0.0.0/33",
					    "10.0.0.0/-1", "10.0.0.0/8/8",       "10/8",
					    "::/129",      "10.0.0.0/4294967304" };
	struct range range;

	for (size_t i = 0; i < COUNT(rows); i++)
		cr_expect_not(range_parse(rows[i], strlen(rows[i]), &range), "%s", rows[i]);
}

Test(address, a_range_is_private_only_if_all_of_it_is)
{
	static const char *const rows[][2] = { { "10.0.0.0/8", "10.0.0.0/7" },
					       { "192.168.1.0/24", "0.0.0.0/0" },
					       { "fd00::/8", "::/0" },
					       { "2001:db8::/32", "2001:db8::/31" } };

	for (size_t i = 0; i < COUNT(rows); i++) {
		struct range private = range_of(rows[i][0]), mixed = range_of(rows[i][1]);

		cr_expect(range_is_private(&private), "%s", rows[i][0]);
		cr_expect_not(range_is_private(&mixed), "%s", rows[i][1]);
	}
}

Test(address, a_host_name_has_one_spelling)
{
	static const char *const rows[][2] = { { "A.Test", "a.test" },
					       { "a.test.", "a.test" },
					       { "_srv.a-b.test", "_srv.a-b.test" },
					       { "xn--bcher-kva.test", "xn--bcher-kva.test" },
					       { "1.2.3.4.test", "1.2.3.4.test" },
					       { "db", "db" },
					       { "0xg", "0xg" } };
	char name[HOSTNAME_ROOM];

	for (size_t i = 0; i < COUNT(rows); i++) {
		cr_assert(hostname_parse(rows[i][0], strlen(rows[i][0]), name), "%s", rows[i][0]);
		cr_expect_str_eq(name, rows[i][1]);
	}
}

Test(address, odd_host_names_are_refused)
{
	static const char *const rows[] = {
		"",         ".",     "..",         ".a",         "a..",           "a..b",
		"-a",       "a.-b",  "a b",        "a\n",        "a/b",           "a@b",
		"a:80",     "a%2eb", "a\\.b",      "*.a",        "\xc3\xbc.test", "1.2.3.4",
		"1.2.3.4.", "127.1", "2130706433", "0X7F000001", "a.0x",          "0177.0.0.1"
	};
	char name[HOSTNAME_ROOM];

	for (size_t i = 0; i < COUNT(rows); i++)
		cr_expect_not(hostname_parse(rows[i], strlen(rows[i]), name), "%s", rows[i]);
	cr_expect_not(hostname_parse("a\0.test", 7, name));
}

Test(address, a_label_holds_63_characters_and_a_name_253)
{
	char text[256], name[HOSTNAME_ROOM];

	memset(text, 'a', sizeof(text));
	cr_expect(hostname_parse(text, 63, name));
	cr_expect_not(hostname_parse(text, 64, name));
	text[63] = text[127] = text[191] = '.';
	cr_expect(hostname_parse(text, 253, name));
	cr_expect_not(hostname_parse(text, 254, name));
	text[253] = '.';
	cr_expect(hostname_parse(text, 254, name));
}

static int failures_left;

/* A host with no addresses. */
#define getifaddrs(all) (*(all) = NULL, failures_left-- > 0 ? -1 : 0)
#include "netfilter/gateway/gateway.c" /* NOLINT(bugprone-suspicious-include) */

Test(address, the_hosts_own_are_listed_again_after_a_failure, .timeout = 20)
{
	static struct gateway gateway;
	struct address address;
	struct sbx_error err;

	failures_left = 2;
	gateway.base = event_base_new();
	cr_assert(address_parse("192.0.2.1", 9, &address));
	cr_assert_eq(gateway_watch_addresses(&gateway, &err), 0);
	cr_assert(gateway_owns(&gateway, &address));
	while (gateway_owns(&gateway, &address))
		event_base_loop(gateway.base, EVLOOP_ONCE);
	cr_assert_eq(event_pending(&gateway.addresses_changed, EV_READ | EV_TIMEOUT, NULL),
		     EV_READ);
}
