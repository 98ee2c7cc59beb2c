/* DNS queries. libresolv must be able to read each answer, and find the same name in it. */
#include <strings.h>

#include "netfilter/gateway/dns.h"
#include "tests/fuzz/fuzz.h"

static void check_answer(const uint8_t *query, const struct question *question, int code)
{
	static const unsigned char longest[NS_MAXCDNAME] = { 1 };
	unsigned char answer[DNS_MAX_BYTES];
	bool found = code == ns_r_noerror;
	size_t size = dns_write_answer(query, question, code, found ? longest : NULL,
				       sizeof(longest), answer);
	struct question echo;
	ns_msg message;
	ns_rr record;
	int status = ns_initparse(answer, (int)size, &message);

	assert(status == 0 && !memcmp(answer, query, 2));
	assert(ns_msg_getflag(message, ns_f_rcode) == (code & 0xf));
	assert(ns_msg_count(message, ns_s_an) == found);
	/* An answer that comes back gets none, so two servers cannot keep each other busy. */
	assert(dns_read_question(answer, size, &echo) < 0);
	if (!found)
		return;
	status = ns_parserr(&message, ns_s_an, 0, &record);
	assert(status == 0 && record.type == question->type);
	assert(!strcasecmp(record.name, question->name));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct question question, alone;
	struct address address;
	int code = dns_read_question(data, size, &question);

	if (code < 0)
		return 0;
	assert(question.end <= size);
	check_answer(data, &question, code);
	if (code != ns_r_noerror)
		return 0;

	/* The same bytes, as an upstream server's answer. */
	unsigned char relayed[NS_PACKETSZ];

	assert(dns_relay_answer(data, &question, data, size, relayed, sizeof(relayed)) <=
	       sizeof(relayed));

	/* What follows the question does not change it, and all of the question is needed. */
	int again = dns_read_question(data, question.end, &alone);

	assert(again == code && !strcmp(alone.name, question.name));
	assert(dns_read_question(data, question.end - 1, &alone) == ns_r_formerr);
	if (dns_read_reverse(question.name, &address))
		assert(strstr(question.name, ".ip6.arpa") ||
		       (address_is_v4(&address) && strstr(question.name, ".in-addr.arpa")));
	return 0;
}
