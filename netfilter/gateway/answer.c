/*
 * The sandbox's name server. It gives addresses from the rules alone. It passes no query on, and
 * asks one of its own only about an allowed name.
 */
#include "netfilter/gateway/answer.h"

#include <resolv.h>

#include "netfilter/gateway/dns.h"

enum { MAX_WAITING = 256 };

/* A query, and the way back. */
struct inquiry {
	LIST_ENTRY(inquiry) siblings;
	struct gateway *gateway;
	int socket; /* -1 once its connection has closed */
	bool is_stream, waits;
	union socket_address peer;
	/* This says which address was asked. Sent back, it makes the answer come from there. */
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(struct in6_pktinfo))];
	struct msghdr packet;
	unsigned char query[DNS_MAX_BYTES];
	struct question question;
	struct forwarding forwarding;
	struct lookup lookup;
	struct name *candidate;
	size_t suffixes_tried;
};

/* Ends it. Over TCP, each message has its length in front. */
static void send_answer(struct inquiry *inquiry, unsigned char *answer, size_t size)
{
	unsigned char length[2];
	struct iovec parts[] = { { length, inquiry->is_stream ? 2 : 0 }, { answer, size } };

	ns_put16((unsigned)size, length);
	inquiry->packet.msg_iov = parts;
	inquiry->packet.msg_iovlen = COUNT(parts);
	if (sendmsg(inquiry->socket, &inquiry->packet, MSG_DONTWAIT | MSG_NOSIGNAL) !=
		    (ssize_t)(size + 2) &&
	    inquiry->is_stream)
		shutdown(inquiry->socket, SHUT_RDWR);
	if (inquiry->waits) {
		LIST_REMOVE(inquiry, siblings);
		inquiry->gateway->inquiry_count--;
	}
	free(inquiry);
}

static void reply(struct inquiry *inquiry, int code, const void *data, size_t size)
{
	unsigned char answer[DNS_MAX_BYTES];

	send_answer(inquiry, answer,
		    dns_write_answer(inquiry->query, &inquiry->question, code, data, size, answer));
}

/* Ends it if too many are waiting. */
static bool let_wait(struct inquiry *inquiry)
{
	struct gateway *gateway = inquiry->gateway;

	if (inquiry->waits)
		return true;
	if (gateway->inquiry_count == MAX_WAITING) {
		reply(inquiry, ns_r_servfail, NULL, 0);
		return false;
	}
	LIST_INSERT_HEAD(&gateway->inquiries, inquiry, siblings);
	gateway->inquiry_count++;
	return inquiry->waits = true;
}

/* The name is NULL for an address that is no placeholder. */
static void give_reverse(struct inquiry *inquiry, const struct name *name)
{
	unsigned char packed[NS_MAXCDNAME];
	int size = name ? dn_comp(name->text, packed, sizeof(packed), NULL, NULL) : -1;

	reply(inquiry, size < 0 ? ns_r_nxdomain : ns_r_noerror, size < 0 ? NULL : packed,
	      (size_t)size);
}

static void give_placeholder(struct inquiry *inquiry, const char *text)
{
	const struct name *name = names_intern(&inquiry->gateway->names, text);
	bool v4 = inquiry->question.type == ns_t_a;

	if (!name) {
		gateway_refuse(REFUSED_NAMES, text, "");
		return reply(inquiry, ns_r_servfail, NULL, 0);
	}
	struct address address = name_placeholder(name, v4);

	reply(inquiry, ns_r_noerror, address.bytes + (v4 ? 12 : 0), v4 ? 4 : 16);
}

static struct name *next_candidate(struct inquiry *inquiry)
{
	struct gateway *gateway = inquiry->gateway;
	size_t index = 0;

	for_each_string(suffix, &gateway->names.suffixes) {
		struct short_text whole = text_of("%s.%s", inquiry->question.name, suffix);

		if (index++ < inquiry->suffixes_tried)
			continue;
		inquiry->suffixes_tried++;
		if (strlen(whole.text) < HOSTNAME_ROOM &&
		    rules_allow_name(&gateway->rules, whole.text, ANY_PORT))
			return names_intern(&gateway->names, whole.text);
	}
	return NULL;
}

/* A name that is not allowed may be short for one that is, if the host can resolve that. */
static void search(struct inquiry *inquiry)
{
	struct name *name = inquiry->candidate;

	if (name && name->answer_count)
		return give_placeholder(inquiry, name->text);
	while ((name = inquiry->candidate = next_candidate(inquiry)) && name_is_fresh(name))
		if (name->answer_count)
			return give_placeholder(inquiry, name->text);
	if (!name && inquiry->gateway->asks)
		return give_placeholder(inquiry, inquiry->question.name);
	if (!name) {
		gateway_refuse(REFUSED_UNLISTED, inquiry->question.name, "");
		return reply(inquiry, ns_r_nxdomain, NULL, 0);
	}
	if (let_wait(inquiry)) {
		LIST_INSERT_HEAD(&name->waiting, &inquiry->lookup, siblings);
		name_resolve(name);
	}
}

static void search_on(struct lookup *lookup)
{
	LIST_REMOVE(lookup, siblings);
	search(CONTAINER_OF(lookup, struct inquiry, lookup));
}

static void relay(struct forwarding *forwarding, const unsigned char *upstream, size_t size)
{
	struct inquiry *inquiry = CONTAINER_OF(forwarding, struct inquiry, forwarding);
	size_t room = inquiry->is_stream ? NS_MAXMSG : MAX(inquiry->question.room, NS_PACKETSZ);
	auto_free unsigned char *answer = upstream ? malloc(room) : NULL;

	if (!answer)
		return reply(inquiry, ns_r_servfail, NULL, 0);
	send_answer(
		inquiry, answer,
		dns_relay_answer(inquiry->query, &inquiry->question, upstream, size, answer, room));
}

/* Takes it. Returns false for what deserves no answer. */
static bool take(struct inquiry *inquiry, size_t size)
{
	struct gateway *gateway = inquiry->gateway;
	const struct question *question = &inquiry->question;
	int code = dns_read_question(inquiry->query, size, &inquiry->question);
	bool wants_address = question->type == ns_t_a || question->type == ns_t_aaaa;
	bool is_relayed = question->type == ns_t_srv || question->type == ns_t_txt ||
			  question->type == ns_t_mx;
	struct address address;

	if (code < 0)
		free(inquiry);
	else if (code != ns_r_noerror)
		reply(inquiry, code, NULL, 0);
	else if (question->type == ns_t_ptr && dns_read_reverse(question->name, &address))
		give_reverse(inquiry, names_at(&gateway->names, &address));
	else if (!rules_allow_name(&gateway->rules, question->name, ANY_PORT) &&
		 !(is_relayed &&
		   rules_allow_name(&gateway->rules, dns_skip_service(question->name), ANY_PORT)))
		wants_address ? search(inquiry) : reply(inquiry, ns_r_nxdomain, NULL, 0);
	else if (wants_address)
		give_placeholder(inquiry, question->name);
	else if (!is_relayed)
		reply(inquiry, ns_r_noerror, NULL, 0);
	else if (let_wait(inquiry))
		names_forward(&inquiry->forwarding, question->name, question->type);
	return code >= 0;
}

static struct inquiry *new_inquiry(struct gateway *gateway, int socket, bool is_stream)
{
	struct inquiry *inquiry = malloc(sizeof(*inquiry));

	if (inquiry)
		*inquiry = (struct inquiry){ .gateway = gateway,
					     socket,
					     is_stream,
					     .forwarding = { &gateway->names, relay },
					     .lookup.done = search_on };
	return inquiry;
}

void answer_datagram(struct gateway *gateway, int socket)
{
	struct inquiry *inquiry = new_inquiry(gateway, socket, false);

	if (!inquiry)
		return (void)recv(socket, NULL, 0, 0);
	inquiry->packet = (struct msghdr){ &inquiry->peer,
					   sizeof(inquiry->peer),
					   &(struct iovec){ inquiry->query, DNS_MAX_BYTES },
					   1,
					   inquiry->control,
					   sizeof(inquiry->control) };

	ssize_t size = recvmsg(socket, &inquiry->packet, 0);

	take(inquiry, (size_t)MAX(size, 0));
}

/* Part of a message stays in the socket until the rest comes. */
bool answer_stream(struct connection *connection)
{
	unsigned char *query = connection->gateway->scratch;
	int fd = connection->sides[INSIDE].fd;

	for (;;) {
		ssize_t got = recv(fd, query, 2 + DNS_MAX_BYTES, MSG_PEEK);
		size_t size = got < 2 ? 0 : ns_get16(query);

		if (got <= 0 || size > DNS_MAX_BYTES)
			return got < 0 && errno == EAGAIN;
		if ((size_t)got < 2 + size)
			return true;
		recv(fd, query, 2 + size, 0);

		struct inquiry *inquiry = new_inquiry(connection->gateway, fd, true);

		if (!inquiry)
			return false;
		memcpy(inquiry->query, query + 2, size);
		if (!take(inquiry, size))
			return false;
	}
}

void answer_forget(const struct connection *connection)
{
	for_each_listed(inquiry, &connection->gateway->inquiries)
		if (inquiry->socket == connection->sides[INSIDE].fd)
			inquiry->socket = -1;
}
