/* DNS messages. Pure functions of hostile input. */
#pragma once

#include <arpa/nameser.h>

#include "netfilter/address.h"

enum { DNS_MAX_BYTES = 1024 };

struct question {
	uint16_t type;
	char name[HOSTNAME_ROOM];
	size_t end;  /* where it ends in the query; 0 if there is none to repeat */
	size_t room; /* for an answer over UDP, if the query has EDNS (RFC 6891); or 0 */
};

/* Returns ns_r_noerror, the code to answer with instead, or -1 for what deserves no answer. */
int dns_read_question(const unsigned char *query, size_t size, struct question *question);

/* The address that a name under in-addr.arpa or ip6.arpa stands for. */
bool dns_read_reverse(const char *name, struct address *address);

/* Writes the answer, with one record unless `data` is NULL, and returns its size. */
size_t dns_write_answer(const unsigned char *query, const struct question *question, int code,
			const void *data, size_t data_size, unsigned char answer[DNS_MAX_BYTES]);

/* Writes it with the records of an upstream server's answer to the same question, if they fit. */
size_t dns_relay_answer(const unsigned char *query, const struct question *question,
			const unsigned char *upstream, size_t size, unsigned char *answer,
			size_t room);

/* The host that a name such as _imap._tcp.example.com or _dmarc.example.com is about. */
const char *dns_skip_service(const char *name);
