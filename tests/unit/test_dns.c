/* Reading DNS queries, and writing answers that libresolv can read. */
#include <criterion/criterion.h>

#include <string.h>

#include "base/scope.h"
#include "netfilter/gateway/dns.h"

#define BYTES(text) (const unsigned char *)(text), sizeof(text) - 1
#define HEADER "id\1\0\0\1\0\0\0\0\0\0"
#define A_IN "\0\1\0\1"
#define PLAIN HEADER "\1X\4test\0" A_IN
#define WITH_EDNS "id\1\x20\0\1\0\0\0\0\0\1\1X\4test\0" A_IN "\0\0\x29\x10\0\0\0\0\0\0\0"

Test(dns, each_kind_of_query_gets_its_code)
{
	static const struct {
		const unsigned char *query;
		size_t size;
		int code;
	} rows[] = {
		{ BYTES(PLAIN), ns_r_noerror },
		{ BYTES(WITH_EDNS), ns_r_noerror },
		{ BYTES("id\x81\0\0\1\0\0\0\0\0\0\1x\0" A_IN), -1 },           /* an answer */
		{ BYTES("id\x28\0\0\1\0\0\0\0\0\0\1x\0" A_IN), ns_r_notimpl }, /* an update */
		{ BYTES("id\1\0\0\0\0\0\0\0\0\0\1x\0" A_IN), ns_r_formerr },
		{ BYTES("id\1\0\0\2\0\0\0\0\0\0\1x\0" A_IN "\1y\0" A_IN), ns_r_formerr },
		{ BYTES(HEADER "\xc0\0" A_IN), ns_r_formerr },
		{ BYTES(HEADER "\xc0\6" A_IN "\1x\0"), ns_r_formerr },
		{ BYTES(HEADER "\x40x\0" A_IN), ns_r_formerr },
		{ BYTES(HEADER "\1x\0\0\x10\0\3"), ns_r_refused }, /* the CHAOS class */
		{ BYTES(HEADER "\0" A_IN), ns_r_nxdomain },
		{ BYTES(HEADER "\6x.test\0" A_IN), ns_r_nxdomain },
		{ BYTES(HEADER "\3x\0y\4test\0" A_IN), ns_r_nxdomain },
		{ BYTES(HEADER "\2x\x1b\4test\0" A_IN), ns_r_nxdomain },
	};

	for (size_t i = 0; i < COUNT(rows); i++) {
		unsigned char answer[DNS_MAX_BYTES];
		struct question question;
		int code = dns_read_question(rows[i].query, rows[i].size, &question);
		ns_msg message;

		cr_expect_eq(code, rows[i].code, "row %zu gave %d", i, code);
		if (code < 0)
			continue;

		size_t size = dns_write_answer(rows[i].query, &question, code, NULL, 0, answer);

		cr_assert_eq(ns_initparse(answer, size, &message), 0, "row %zu", i);
		cr_expect_eq(ns_msg_getflag(message, ns_f_rcode), code, "row %zu", i);
		cr_expect_eq(ns_msg_count(message, ns_s_an), 0, "row %zu", i);
	}
}

Test(dns, a_query_cut_short_is_never_accepted)
{
	struct question question;

	for (size_t size = 0; size < sizeof(PLAIN) - 1; size++)
		cr_expect_eq(dns_read_question((const unsigned char *)PLAIN, size, &question),
			     size < NS_HFIXEDSZ ? -1 : ns_r_formerr, "%zu bytes", size);
}

Test(dns, a_pointer_that_ends_in_a_zero_is_still_a_pointer)
{
	unsigned char query[300] = HEADER "\xc1\0" A_IN;
	struct question question;

	memcpy(query + NS_HFIXEDSZ + 0x100, "\1x", 3);
	cr_expect_eq(dns_read_question(query, sizeof(query), &question), ns_r_formerr);
}

Test(dns, an_answer_repeats_the_question_in_its_own_case)
{
	unsigned char answer[DNS_MAX_BYTES];
	struct question question;
	ns_msg message;
	ns_rr record;

	cr_assert_eq(dns_read_question(BYTES(WITH_EDNS), &question), ns_r_noerror);
	cr_expect_str_eq(question.name, "x.test");

	size_t size = dns_write_answer((const unsigned char *)WITH_EDNS, &question, ns_r_noerror,
				       "\1\2\3\4", 4, answer);

	cr_assert_eq(ns_initparse(answer, size, &message), 0);
	cr_expect_arr_eq(answer, "id\x81\x80\0\1\0\1\0\0\0\1", NS_HFIXEDSZ);
	cr_assert_eq(ns_parserr(&message, ns_s_an, 0, &record), 0);
	cr_expect_str_eq(record.name, "X.test");
	cr_expect(record.type == ns_t_a && record.rr_class == ns_c_in && record.ttl > 0);
	cr_assert_eq(record.rdlength, 4);
	cr_expect_arr_eq(record.rdata, "\1\2\3\4", 4);
}

/* All but the last of an IPv6 address's. */
#define NIBBLES "a.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.8.b.d.0.1.0.0.2."

Test(dns, reverse_names)
{
	static const char *const bad[] = { "",
					   "in-addr.arpa",
					   "3.2.1.in-addr.arpa",
					   "4.3.2.1",
					   "5.4.3.2.1.in-addr.arpa",
					   "256.3.2.1.in-addr.arpa",
					   "x.3.2.1.in-addr.arpa",
					   "4.3.2.1.in-addr.arpa.test",
					   "ip6.arpa",
					   NIBBLES "ip6.arpa",
					   "g." NIBBLES "ip6.arpa",
					   "10." NIBBLES "ip6.arpa",
					   "0.0." NIBBLES "ip6.arpa",
					   "0." NIBBLES "in-addr.arpa" };
	struct address address;

	cr_assert(dns_read_reverse("255.0.19.198.in-addr.arpa", &address));
	cr_expect_str_eq(address_format(&address).text, "198.19.0.255");
	cr_assert(dns_read_reverse("f." NIBBLES "ip6.arpa", &address));
	cr_expect_str_eq(address_format(&address).text, "[2001:db8::af]");
	for (size_t i = 0; i < COUNT(bad); i++)
		cr_expect_not(dns_read_reverse(bad[i], &address), "%s", bad[i]);
}
