/* Reading the allowlist, and its verdicts. */
#include <criterion/criterion.h>

#include "netfilter/rules.h"

#define LIST(...) ((const char *const[]){ __VA_ARGS__, NULL })
#define NONE LIST(NULL)
#define auto_rules CLEANUP(rules_free) struct rules

static struct rules build(enum egress egress, const char *const *allow, const char *const *private)
{
	auto_buffer allow_list = { 0 };
	auto_buffer private_list = { 0 };
	struct sbx_error err;
	struct rules rules;

	strings_add_all(&allow_list, allow);
	strings_add_all(&private_list, private);
	cr_assert_eq(rules_build(&rules, egress, &allow_list, &private_list, &err), 0, "%s",
		     err.message);
	return rules;
}

static struct address parsed(const char *text)
{
	struct address address;

	cr_assert(address_parse(text, strlen(text), &address), "%s", text);
	return address;
}

static bool allows(const struct rules *rules, const char *destination, bool own)
{
	struct host host;
	uint16_t port = 443;

	cr_assert(host_parse(destination, strlen(destination), &host, &port), "%s", destination);
	return *host.name ? rules_allow_name(rules, host.name, port)
			  : rules_allow_address(rules, &host.address, port, own);
}

static bool may_lead_to(const struct rules *rules, const char *text, bool own)
{
	struct address address = parsed(text);

	return rules_allow_answer(rules, &address, own);
}

Test(rules, each_form_allows_what_it_says_and_not_its_neighbour)
{
	/* A rule, what it allows, and what it does not. */
	static const char *const rows[][3] = {
		{ "a.test", "a.test:80", "a.test:81" },
		{ "A.Test.", "a.test:443", "x.a.test" },
		{ "a.test", "A.TEST.", "xa.test" },
		{ "a.test", "a.test", "a.test.x" },
		{ "*.a.test", "x.a.test", "a.test" },
		{ "*.a.test", "y.x.a.test", "xa.test" },
		{ "a.test:22", "a.test:22", "a.test:443" },
		{ "a.test:10-20", "a.test:10", "a.test:9" },
		{ "a.test:10-20", "a.test:20", "a.test:21" },
		{ "a.test:*", "a.test:65535", "b.test:65535" },
		{ "10.0.0.1", "10.0.0.1:80", "10.0.0.2:80" },
		{ "10.0.0.1:22", "[::ffff:10.0.0.1]:22", "10.0.0.1" },
		{ "10.0.0.0/9:*", "10.127.0.1:1", "10.128.0.0:1" },
		{ "[2001:db8::1]:22", "[2001:db8::1]:22", "[2001:db8::2]:22" },
		{ "[fd00::/8]", "[fd12::1]", "[fc00::1]" },
		{ "0.0.0.0/0", "11.0.0.1", "10.0.0.1" },
		{ "0.0.0.0/0", "11.0.0.1", "169.254.0.1" },
		{ "0.0.0.0/0", "11.0.0.1", "a.test" },
		{ "[::/0]", "[2a00::1]", "11.0.0.1" },
		{ "[::/0]", "[64:ff9b::11.0.0.1]", "[64:ff9b::10.0.0.1]" },
		{ "[::/0]", "[2a00::1]", "[fe80::1]" },
	};

	for (size_t i = 0; i < COUNT(rows); i++) {
		auto_rules rules = build(EGRESS_ALLOWLIST, LIST(rows[i][0]), NONE);
		auto_rules denying = build(EGRESS_DENY, LIST(rows[i][0]), NONE);

		cr_expect(allows(&rules, rows[i][1], false), "%s, %s", rows[i][0], rows[i][1]);
		cr_expect_not(allows(&rules, rows[i][2], false), "%s, %s", rows[i][0], rows[i][2]);
		cr_expect_not(allows(&denying, rows[i][1], false), "%s", rows[i][0]);
	}
}

Test(rules, a_malformed_rule_is_refused_with_advice)
{
	static const char *const rows[][2] = {
		{ "https://a.test", "URL" },
		{ "2001:db8::1", "brackets" },
		{ "[::2", "brackets" },
		{ "[::2]x", "brackets" },
		{ "a.test:", "port" },
		{ "a.test:0", "port" },
		{ "a.test:65536", "port" },
		{ "a.test:20-10", "port" },
		{ "a.test:1-", "port" },
		{ "a.test:80,443", "port" },
		{ "*", "network.egress" },
		{ "", "name" },
		{ "*.", "name" },
		{ "a.*.test", "name" },
		{ "*a.test", "name" },
		{ ".a.test", "name" },
		{ "a.test/path", "name" },
		{ "[a.test]", "name" },
		{ "10.0.0.0/33", "CIDR" },
		{ "127.1", "address" },
		{ "LocalHost.", "host_ports" },
		{ "127.0.0.9:80", "host_ports" },
		{ "[::1]", "host_ports" },
		{ "[::ffff:127.0.0.1]", "host_ports" },
	};
	struct sbx_error err;

	for (size_t i = 0; i < COUNT(rows); i++) {
		cr_assert_eq(rule_check(rows[i][0], &err), -1, "%s", rows[i][0]);
		cr_expect(strstr(err.message, rows[i][1]), "%s", err.message);
	}
}

Test(rules, rules_for_one_name_add_up_among_many_others)
{
	auto_buffer list = { 0 };
	auto_rules rules;
	struct sbx_error err;
	char text[32];

	for (int i = 0; i < 3000; i++) {
		snprintf(text, sizeof(text), "n%d.test:%d", i % 1000, 1 + i);
		strings_add(&list, text);
	}
	cr_assert_eq(rules_build(&rules, EGRESS_ALLOWLIST, &list, &(struct buffer){ 0 }, &err), 0);
	for (int i = 0; i < 4000; i++) {
		snprintf(text, sizeof(text), "n%d.test", i % 1000);
		cr_assert_eq(rules_allow_name(&rules, text, 1 + i), i < 3000, "%d", i);
		cr_assert(rules_allow_name(&rules, text, ANY_PORT));
	}
	cr_expect_not(rules_allow_name(&rules, "n1000.test", ANY_PORT));
}

Test(rules, allow_private_lets_names_lead_there_and_opens_no_address)
{
	auto_rules rules = build(EGRESS_ALLOWLIST, NONE, LIST("10.0.0.0/8", "[fd00::/8]"));

	cr_expect(may_lead_to(&rules, "10.1.1.1", false));
	cr_expect(may_lead_to(&rules, "10.1.1.1", true));
	cr_expect(may_lead_to(&rules, "64:ff9b::10.1.1.1", false));
	cr_expect(may_lead_to(&rules, "fd00::1", false));
	cr_expect_not(may_lead_to(&rules, "192.168.0.1", false));
	cr_expect_not(allows(&rules, "10.1.1.1", false));
	cr_expect_not(allows(&rules, "11.0.0.1", false));
	cr_expect_not(allows(&rules, "a.test", false));
}

Test(rules, the_hosts_own_public_address_must_be_named_exactly)
{
	auto_rules wide = build(EGRESS_ALLOW, LIST("11.0.0.0/24"), NONE);
	auto_rules exact = build(EGRESS_ALLOWLIST, LIST("11.0.0.1"), NONE);

	cr_expect(may_lead_to(&wide, "11.0.0.1", false));
	cr_expect_not(may_lead_to(&wide, "11.0.0.1", true));
	cr_expect_not(allows(&wide, "11.0.0.1", true));
	cr_expect(allows(&exact, "11.0.0.1", true));
}

Test(rules, egress_allow_is_every_name_and_every_public_address)
{
	auto_rules rules = build(EGRESS_ALLOW, NONE, LIST("10.0.0.0/8"));

	cr_expect(allows(&rules, "a.test:22", false));
	cr_expect(allows(&rules, "11.0.0.1:22", false));
	cr_expect_not(allows(&rules, "10.0.0.1:22", false));
	cr_expect_not(may_lead_to(&rules, "127.0.0.1", false));
}

Test(rules, ports_to_forward)
{
	static const char *const bad[] = { "",     "0",       ":",     "80:", ":80",
					   "80:0", "65536:1", "1:2:3", "+1" };
	struct forward ports;

	cr_expect(forward_parse("80", &ports) && ports.host_port == 80 && ports.port == 80);
	cr_expect(forward_parse("0:65535", &ports) && ports.host_port == 0 && ports.port == 65535);
	for (size_t i = 0; i < COUNT(bad); i++)
		cr_expect_not(forward_parse(bad[i], &ports), "%s", bad[i]);
}
