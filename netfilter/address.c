/* Parses and classifies addresses and names. All input may be hostile. */
#include "netfilter/address.h"

#include <arpa/inet.h>
#include <string.h>

#include "base/scope.h"

/* clang-format off */
#define V4(a, b, c, d, bits) { { { [10] = 0xff, 0xff, a, b, c, d } }, 96 + (bits) }
/* clang-format on */

static const struct range all_v4 = V4(0, 0, 0, 0, 0);
static const struct range global_v6 = { { { 0x20 } }, 3 };
static const struct range nat64 = { { { 0x00, 0x64, 0xff, 0x9b } }, 96 };
static const struct range six_to_four = { { { 0x20, 0x02 } }, 16 };

/* After IANA's special-purpose registries. IPv6 outside 2000::/3 is never public. */
static const struct range not_public[] = {
	V4(0, 0, 0, 0, 8),                      /* this network */
	V4(10, 0, 0, 0, 8),                     /* private */
	V4(100, 64, 0, 0, 10),                  /* carriers' NAT */
	V4(127, 0, 0, 0, 8),                    /* loopback */
	V4(168, 63, 129, 16, 32),               /* Azure's host agent */
	V4(169, 254, 0, 0, 16),                 /* link-local, with cloud metadata */
	V4(172, 16, 0, 0, 12),                  /* private */
	V4(192, 0, 0, 0, 24),                   /* protocol assignments */
	V4(192, 0, 2, 0, 24),                   /* documentation */
	V4(192, 88, 99, 0, 24),                 /* 6to4 relays */
	V4(192, 168, 0, 0, 16),                 /* private */
	V4(198, 18, 0, 0, 15),                  /* benchmarks, and our veth pair */
	V4(198, 51, 100, 0, 24),                /* documentation */
	V4(203, 0, 113, 0, 24),                 /* documentation */
	V4(224, 0, 0, 0, 3),                    /* multicast, reserved, broadcast */
	{ { { 0x20, 0x01 } }, 23 },             /* protocol assignments, with Teredo */
	{ { { 0x20, 0x01, 0x0d, 0xb8 } }, 32 }, /* documentation */
	{ { { 0x3f, 0xff } }, 20 },             /* documentation */
	{ { { 0xfc } }, 6 },                    /* unique local, link-local, multicast */
};

static struct address from_v4(const void *four)
{
	struct address address = all_v4.first;

	memcpy(address.bytes + 12, four, 4);
	return address;
}

bool address_parse(const char *text, size_t size, struct address *address)
{
	char copy[INET6_ADDRSTRLEN];

	if (size >= sizeof(copy) || memchr(text, '\0', size))
		return false;
	memcpy(copy, text, size);
	copy[size] = '\0';
	*address = all_v4.first;
	return inet_pton(AF_INET, copy, address->bytes + 12) == 1 ||
	       inet_pton(AF_INET6, copy, address->bytes) == 1;
}

bool address_is_v4(const struct address *address)
{
	return !memcmp(address, &all_v4.first, 12);
}

struct address address_of_socket(const struct sockaddr *socket, uint16_t *port)
{
	const struct sockaddr_in *v4 = (const void *)socket;
	const struct sockaddr_in6 *v6 = (const void *)socket;
	struct address address;

	if (port)
		*port = ntohs(v4->sin_port);
	if (socket->sa_family == AF_INET)
		return from_v4(&v4->sin_addr);
	memcpy(&address, &v6->sin6_addr, sizeof(address));
	return address;
}

socklen_t address_to_socket(const struct address *address, uint16_t port,
			    union socket_address *socket)
{
	if (address_is_v4(address)) {
		socket->v4 = (struct sockaddr_in){ .sin_family = AF_INET, .sin_port = htons(port) };
		memcpy(&socket->v4.sin_addr, address->bytes + 12, 4);
		return sizeof(socket->v4);
	}
	socket->v6 = (struct sockaddr_in6){ .sin6_family = AF_INET6, .sin6_port = htons(port) };
	memcpy(&socket->v6.sin6_addr, address, sizeof(*address));
	return sizeof(socket->v6);
}

struct short_text address_format(const struct address *address)
{
	struct short_text out = { "[" };

	if (address_is_v4(address)) {
		inet_ntop(AF_INET, address->bytes + 12, out.text, INET_ADDRSTRLEN);
	} else {
		inet_ntop(AF_INET6, address, out.text + 1, INET6_ADDRSTRLEN);
		out.text[strlen(out.text)] = ']';
	}
	return out;
}

struct address address_unwrap(const struct address *address)
{
	if (range_holds(&nat64, address))
		return from_v4(address->bytes + 12);
	return range_holds(&six_to_four, address) ? from_v4(address->bytes + 2) : *address;
}

bool address_is_public(const struct address *address)
{
	struct range one = { address_unwrap(address), 128 };

	return (address_is_v4(&one.first) || range_holds(&global_v6, &one.first)) &&
	       !range_is_private(&one);
}

bool address_is_link_local(const struct address *address)
{
	static const struct range ranges[] = { V4(169, 254, 0, 0, 16),
					       V4(168, 63, 129, 16, 32),
					       V4(100, 100, 100, 200, 32),
					       { { { 0xfe, 0x80 } }, 10 },
					       { { { 0xfd, 0x00, 0x0e, 0xc2 } }, 32 } };
	struct address inner = address_unwrap(address);

	for_each_row(range, ranges)
		if (range_holds(range, &inner))
			return true;
	return false;
}

struct range range_around(const struct address *address, unsigned prefix)
{
	struct range range = { .prefix = prefix };

	memcpy(&range.first, address, prefix / 8);
	if (prefix % 8)
		range.first.bytes[prefix / 8] =
			address->bytes[prefix / 8] & (uint8_t)(0xff00 >> prefix % 8);
	return range;
}

bool range_parse(const char *text, size_t size, struct range *range)
{
	const char *slash = memchr(text, '/', size);
	size_t length = slash ? (size_t)(slash - text) : size;
	uint64_t width = memchr(text, ':', length) ? 128 : 32, bits = width;
	struct address address;

	if (!address_parse(text, length, &address) ||
	    (slash && !text_to_count(slash + 1, size - length - 1, width, &bits)))
		return false;
	*range = range_around(&address, (unsigned)(128 - width + bits));
	return true;
}

/* An IPv6 range as wide as ::/0 does not take in IPv4 by way of its mapped form. */
bool range_holds(const struct range *range, const struct address *address)
{
	struct range around = range_around(address, range->prefix);

	return !memcmp(&around.first, &range->first, sizeof(around.first)) &&
	       address_is_v4(address) == address_is_v4(&range->first);
}

bool range_is_private(const struct range *range)
{
	for_each_row(block, not_public)
		if (range->prefix >= block->prefix && range_holds(block, &range->first))
			return true;
	return false;
}

static bool is_number(const char *label)
{
	const char *hex = text_after(label, "0x");

	return hex ? text_has_only(hex, HEX_DIGITS) : text_has_only(label, DIGITS);
}

bool hostname_parse(const char *text, size_t size, char name[HOSTNAME_ROOM])
{
	size_t label = 0;

	if (size > 0 && text[size - 1] == '.')
		size--;
	if (size >= HOSTNAME_ROOM)
		return false;
	for (size_t at = 0; at < size; at++) {
		char c = (char)(text[at] >= 'A' && text[at] <= 'Z' ? text[at] + ('a' - 'A')
								   : text[at]);
		bool letter = (c >= 'a' && c <= 'z') || (c >= '0' && c <= '9') || c == '_';

		name[at] = c;
		if (c == '.' && at > label)
			label = at + 1;
		else if (!(letter || (c == '-' && at > label)) || at - label >= 63)
			return false;
	}
	name[size] = '\0';
	return !is_number(name + label);
}
