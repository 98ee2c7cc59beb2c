/* Reads a query and writes its answer, with libresolv. */
#include "netfilter/gateway/dns.h"

#include <resolv.h>
#include <string.h>

#include "base/scope.h"

/* Placeholders never change, but the rules behind them may. */
enum {
	ANSWER_TTL_S = 60,
	FLAG_ANSWER = 0x80,
	FLAG_OPCODE = 0x78,
	FLAG_RECURSE = 0x01,
	FLAG_CUT = 0x02
};

/* The second is what crosses any link whole. */
enum { OPTIONS_BYTES = 11, DATAGRAM_BYTES = 1232 };

/* Of a name that has been read once. The answer repeats it, so it must stand alone. */
static bool is_compressed(const unsigned char *name)
{
	while (*name && !(*name & NS_CMPRSFLGS))
		name += *name + 1;
	return *name != 0;
}

/* Returns the version that it asks for. */
static int read_options(const unsigned char *query, size_t size, struct question *question)
{
	const unsigned char *record = query + question->end;

	if (ns_get16(query + 6) || ns_get16(query + 8) || !ns_get16(query + 10) ||
	    size < question->end + OPTIONS_BYTES || *record || ns_get16(record + 1) != ns_t_opt)
		return 0;
	question->room = MAX(NS_PACKETSZ, MIN(ns_get16(record + 3), DATAGRAM_BYTES));
	return record[6];
}

int dns_read_question(const unsigned char *query, size_t size, struct question *question)
{
	char text[NS_MAXDNAME];

	*question = (struct question){ 0 };
	if (size < NS_HFIXEDSZ || (query[2] & FLAG_ANSWER))
		return -1;
	if (query[2] & FLAG_OPCODE)
		return ns_r_notimpl;

	const unsigned char *name = query + NS_HFIXEDSZ, *end = query + size;
	int length = ns_get16(query + 4) == 1 ? dn_expand(name, end, name, text, sizeof(text)) : -1;

	if (length < 0 || end - name < length + NS_QFIXEDSZ || is_compressed(name))
		return ns_r_formerr;
	question->end = NS_HFIXEDSZ + (size_t)length + NS_QFIXEDSZ;
	question->type = (uint16_t)ns_get16(name + length);
	if (read_options(query, size, question))
		return ns_r_badvers;
	if (ns_get16(name + length + 2) != ns_c_in)
		return ns_r_refused;
	/* A dot or a control inside a label comes out with a backslash, which no host name has. */
	return hostname_parse(text, strlen(text), question->name) ? ns_r_noerror : ns_r_nxdomain;
}

static bool read_reverse_v4(const char *name, struct address *address)
{
	address_parse("0.0.0.0", 7, address);
	for (size_t i = 0; i < 4; i++) {
		size_t length = strcspn(name, ".");
		uint64_t byte;

		if (!name[length] || !text_to_count(name, length, UINT8_MAX, &byte))
			return false;
		address->bytes[15 - i] = (uint8_t)byte;
		name += length + 1;
	}
	return !strcmp(name, "in-addr.arpa");
}

/* Half a byte to a label, the lowest first (RFC 3596). */
static bool read_reverse_v6(const char *name, struct address *address)
{
	static const char digits[] = HEX_DIGITS;

	*address = (struct address){ 0 };
	for (size_t i = 0; i < 32; i++, name += 2) {
		const char *digit = *name ? strchr(digits, *name) : NULL;

		if (!digit || name[1] != '.')
			return false;
		address->bytes[15 - i / 2] |= (uint8_t)((digit - digits) << (i % 2 * 4));
	}
	return !strcmp(name, "ip6.arpa");
}

bool dns_read_reverse(const char *name, struct address *address)
{
	return read_reverse_v4(name, address) || read_reverse_v6(name, address);
}

const char *dns_skip_service(const char *name)
{
	for (int label = 0; label < 2 && *name == '_' && strchr(name, '.'); label++)
		name = strchr(name, '.') + 1;
	return name;
}

static unsigned char *begin(const unsigned char *query, const struct question *question, int code,
			    unsigned char *answer)
{
	unsigned char *end = mempcpy(answer, query, question->end ? question->end : NS_HFIXEDSZ);

	answer[2] = FLAG_ANSWER | (query[2] & (FLAG_OPCODE | FLAG_RECURSE));
	answer[3] = (unsigned char)(0x80 | (code & 0xf)); /* recursion is available */
	memset(answer + 4, 0, NS_HFIXEDSZ - 4);
	ns_put16(question->end != 0, answer + 4);
	return end;
}

static size_t finish(const struct question *question, int code, unsigned char *answer,
		     unsigned char *end)
{
	if (!question->room)
		return (size_t)(end - answer);
	ns_put16(1, answer + 10);
	memset(end, 0, OPTIONS_BYTES);
	ns_put16(ns_t_opt, end + 1);
	ns_put16(DATAGRAM_BYTES, end + 3);
	end[5] = (unsigned char)(code >> 4);
	return (size_t)(end - answer) + OPTIONS_BYTES;
}

size_t dns_write_answer(const unsigned char *query, const struct question *question, int code,
			const void *data, size_t data_size, unsigned char answer[DNS_MAX_BYTES])
{
	unsigned char *end = begin(query, question, code, answer);

	if (!data)
		return finish(question, code, answer, end);
	ns_put16(1, answer + 6);
	ns_put16(NS_CMPRSFLGS << 8 | NS_HFIXEDSZ, end);
	ns_put16(question->type, end + 2);
	ns_put16(ns_c_in, end + 4);
	ns_put32(ANSWER_TTL_S, end + 6);
	ns_put16((unsigned)data_size, end + 10);
	return finish(question, code, answer, mempcpy(end + 12, data, data_size));
}

/*
 * The records keep their offsets, so their compressed names still hold. The later sections are left
 * out, since they give real addresses.
 */
size_t dns_relay_answer(const unsigned char *query, const struct question *question,
			const unsigned char *upstream, size_t size, unsigned char *answer,
			size_t room)
{
	const unsigned char *end = upstream + size;
	bool is_whole = size >= question->end && ns_get16(upstream + 4) == 1 &&
			ns_skiprr(upstream + NS_HFIXEDSZ, end, ns_s_qd, 1) ==
				(int)question->end - NS_HFIXEDSZ;
	int length = is_whole ? ns_skiprr(upstream + question->end, end, ns_s_an,
					  (int)ns_get16(upstream + 6))
			      : -1;
	int code = length < 0 ? ns_r_servfail : upstream[3] & 0xf;
	unsigned char *records = begin(query, question, code, answer);

	if (length > 0 && question->end + (size_t)length + OPTIONS_BYTES > room) {
		answer[2] |= FLAG_CUT;
	} else if (length > 0) {
		memcpy(answer + 6, upstream + 6, 2);
		records = mempcpy(records, upstream + question->end, (size_t)length);
	}
	return finish(question, code, answer, records);
}
