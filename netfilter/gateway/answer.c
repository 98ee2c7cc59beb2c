/* The sandbox's name server. It answers from the rules alone, and passes no query on. */
#include "netfilter/gateway/answer.h"

#include <resolv.h>

#include "netfilter/gateway/dns.h"

/* The name is NULL for an address that is no placeholder. */
static size_t answer_reverse(const struct name *name, const unsigned char *query,
			     const struct question *question, unsigned char *answer)
{
	unsigned char packed[NS_MAXCDNAME];
	int size = name ? dn_comp(name->text, packed, sizeof(packed), NULL, NULL) : -1;

	if (size < 0)
		return dns_write_answer(query, question, ns_r_nxdomain, NULL, 0, answer);
	return dns_write_answer(query, question, ns_r_noerror, packed, (size_t)size, answer);
}

/* Returns the answer's size, or 0 for none. */
static size_t answer_query(struct gateway *gateway, const unsigned char *query, size_t size,
			   unsigned char answer[DNS_MAX_BYTES])
{
	struct question question;
	struct address address;
	int code = dns_read_question(query, size, &question);
	bool v4 = question.type == ns_t_a, wants_address = v4 || question.type == ns_t_aaaa;

	if (code < 0)
		return 0;
	if (code == ns_r_noerror && question.type == ns_t_ptr &&
	    dns_read_reverse(question.name, &address))
		return answer_reverse(names_at(&gateway->names, &address), query, &question,
				      answer);
	if (code == ns_r_noerror && !rules_allow_name(&gateway->rules, question.name, ANY_PORT)) {
		code = ns_r_nxdomain;
		if (wants_address)
			gateway_refuse(REFUSED_UNLISTED, question.name, "");
	}
	/* An allowed name exists, and has records of no other type. */
	if (code != ns_r_noerror || !wants_address)
		return dns_write_answer(query, &question, code, NULL, 0, answer);

	const struct name *name = names_intern(&gateway->names, question.name);

	if (!name) {
		gateway_refuse(REFUSED_NAMES, question.name, "");
		return dns_write_answer(query, &question, ns_r_servfail, NULL, 0, answer);
	}
	address = name_placeholder(name, v4);
	return dns_write_answer(query, &question, code, address.bytes + (v4 ? 12 : 0), v4 ? 4 : 16,
				answer);
}

/* The control data says which address was asked. Sent back, it makes the answer come from there. */
void answer_datagram(struct gateway *gateway, int socket)
{
	unsigned char answer[DNS_MAX_BYTES];
	union socket_address peer;
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(struct in6_pktinfo))];
	struct iovec bytes = { gateway->scratch, DNS_MAX_BYTES };
	struct msghdr packet = { &peer, sizeof(peer), &bytes, 1, control, sizeof(control) };
	ssize_t size = recvmsg(socket, &packet, 0);

	if (size < 0)
		return;
	bytes = (struct iovec){ answer,
				answer_query(gateway, gateway->scratch, (size_t)size, answer) };
	if (bytes.iov_len)
		sendmsg(socket, &packet, MSG_DONTWAIT);
}

/* Each message has its length in front. Part of one stays in the socket until the rest comes. */
bool answer_stream(struct connection *connection)
{
	struct gateway *gateway = connection->gateway;
	unsigned char *query = gateway->scratch, answer[2 + DNS_MAX_BYTES];
	int fd = connection->sides[INSIDE].fd;

	for (;;) {
		ssize_t got = recv(fd, query, 2 + DNS_MAX_BYTES, MSG_PEEK);
		size_t size = got < 2 ? 0 : ns_get16(query);

		if (got <= 0 || size > DNS_MAX_BYTES)
			return got < 0 && errno == EAGAIN;
		if ((size_t)got < 2 + size)
			return true;
		recv(fd, query, 2 + size, 0);
		size = answer_query(gateway, query + 2, size, answer + 2);
		ns_put16((unsigned)size, answer);
		if (!size || send(fd, answer, 2 + size, MSG_NOSIGNAL) != (ssize_t)(2 + size))
			return false;
	}
}
