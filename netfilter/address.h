/* Addresses, ranges and host names, as pure functions. */
#pragma once

#include <netinet/in.h>

#include "base/text.h"

/* IPv4 is held in its IPv6-mapped form, so that one address has one value. */
struct address {
	uint8_t bytes[16];
};

struct range {
	struct address first;
	unsigned prefix; /* of 128 bits */
};

union socket_address {
	struct sockaddr any;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
};

bool address_parse(const char *text, size_t size, struct address *address);
bool address_is_v4(const struct address *address);
struct address address_of_socket(const struct sockaddr *socket, uint16_t *port);
socklen_t address_to_socket(const struct address *address, uint16_t port,
			    union socket_address *socket);

/* As a rule would name it: IPv6 in brackets. */
struct short_text address_format(const struct address *address);

/* The IPv4 address inside a NAT64 or 6to4 one; any other address is itself. */
struct address address_unwrap(const struct address *address);

bool address_is_public(const struct address *address);

/* Or one of the other addresses at which clouds serve their metadata. */
bool address_is_link_local(const struct address *address);

/* "ADDRESS" or "ADDRESS/BITS". */
bool range_parse(const char *text, size_t size, struct range *range);
struct range range_around(const struct address *address, unsigned prefix);
bool range_holds(const struct range *range, const struct address *address);

/* Whether it holds no public address, so that whoever wrote it meant a private network. */
bool range_is_private(const struct range *range);

enum { HOSTNAME_ROOM = 254 };

/*
 * The one reader of host names, whether from a rule, a DNS query, a TLS hello or an HTTP request.
 * Gives lower case with no final dot. Refuses whatever a resolver might take for an address.
 */
bool hostname_parse(const char *text, size_t size, char name[HOSTNAME_ROOM]);
